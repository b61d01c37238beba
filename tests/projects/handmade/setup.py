"""Calls nvcc as many projects do: from CUDA_HOME, and with architectures of its own choice."""

import os
import subprocess

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

HOME = os.environ["CUDA_HOME"]
FLAGS = "-gencode arch=compute_80,code=sm_80 -arch=sm_90 --threads 4 -Xcompiler -fPIC"


class WithKernel(build_ext):
    def run(self):
        nvcc = [f"{HOME}/bin/nvcc", "-ccbin", os.environ["CC"], f"-I{HOME}/include"]
        subprocess.run([*nvcc, *FLAGS.split(), "-c", "kernel.cu", "-o", "kernel.o"], check=True)
        super().run()


extension = Extension(
    "handmade",
    ["module.c"],
    extra_objects=["kernel.o"],
    library_dirs=[f"{HOME}/lib64"],
    libraries=["cudart", "stdc++"],
    py_limited_api=True,
)
setup(packages=[], ext_modules=[extension], cmdclass={"build_ext": WithKernel})
