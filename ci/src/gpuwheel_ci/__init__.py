"""Build Python wheels with GPU code, and prove that they compute.

    dagger call build --source=. --backend=vulkan export --path=dist

Without --source or --release, the project is the one that gpuwheel's own config names.
"""

from gpuwheel_ci.main import Gpuwheel

__all__ = ["Gpuwheel"]
