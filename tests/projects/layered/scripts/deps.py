"""Builds vendor/engine into thirdparty/."""

import os
import subprocess

shared = "ON" if os.environ["GPUWHEEL_LINK"] == "dynamic" else "OFF"
options = [f"-DBUILD_SHARED_LIBS={shared}", "-DCMAKE_BUILD_TYPE=Release"]
subprocess.run(["cmake", "-S", "vendor/engine", "-B", "build/engine", *options], check=True)
subprocess.run(["cmake", "--build", "build/engine"], check=True)
subprocess.run(["cmake", "--install", "build/engine", "--prefix", "thirdparty"], check=True)
