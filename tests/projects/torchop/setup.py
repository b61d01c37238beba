from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    packages=["torchop"],
    ext_modules=[CUDAExtension("torchop._native", ["binding.cpp", "negate.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
