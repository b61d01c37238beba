"""What CUDA's backend and its runtime are like when they are built on Linux for another system."""

import dataclasses
import re

from gpuwheel.backends import Backend, find_backend
from gpuwheel.backends.base import Runtime

#: The packages from PyPI, as they lie in the SDK. CUDA 13 has one folder for all of them.
_PACKAGES = ("cuda_runtime", "cublas", "cuda_nvrtc", "cu13")
WINDOWS_DRIVER = ("nvcuda.dll", "nvml.dll")


def cross_cuda(triple: str, *folders: str, **changes: tuple[str, ...]) -> Backend:
    """Return the backend for a target whose libraries are in these folders of each package."""
    cuda = find_backend("cuda")
    return dataclasses.replace(
        cuda,
        cross_triple=triple,
        compile_env={**cuda.compile_env, "GPUWHEEL_TRIPLE": triple},
        library_folders=tuple(f"site/nvidia/{name}/{own}" for name in _PACKAGES for own in folders),
        **changes,  # type: ignore[arg-type]
    )


def on_windows(runtime: Runtime) -> Runtime:
    """Translate a runtime's names from Linux.

    For example, libcublas.so.12 in nvidia/cublas/lib is cublas64_12.dll in nvidia/cublas/bin.
    """
    (names,) = re.findall(r"\(.*\)", runtime.libraries)
    folder = runtime.folder and runtime.folder.removesuffix("/lib") + "/bin"
    return Runtime(rf"(?i:{names}(64)?_[\d_]+\.dll)", runtime.requirement, folder)
