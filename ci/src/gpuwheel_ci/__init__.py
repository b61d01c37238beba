"""Build Python wheels with GPU code, and prove that they compute.

    dagger call build --source=. --backend=vulkan export --path=dist
    dagger call project --source=. with-backend --name=vulkan build summary

In a project that has this module as a toolchain, --source is not needed, and dagger check builds
and tests the wheels. Elsewhere, the default source is gpuwheel's own example.
"""

from gpuwheel_ci.main import Gpuwheel
from gpuwheel_ci.startup import shorten_start

__all__ = ["Gpuwheel"]

shorten_start()
