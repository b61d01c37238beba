"""What is known of libraries by their names: whose they are, and which package has them."""

import fnmatch
import re
from collections.abc import Collection, Iterable

#: The vendor's driver, which only the user's machine can have.
DRIVER = re.compile(
    r"lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+|drm(_\w+)?|ze_intel_gpu|vulkan_\w+)|nvcuda|nvcuvid|nvml|nvapi64"
)
#: What finds the driver, and comes with it. macOS has none, so a wheel may bring its own there.
LOADER = re.compile(
    r"lib(vulkan|opencl|ze_loader|gl|egl|glx)|vulkan-1|opencl|ze_loader|amdhip64(_\d+)?"
)
#: Where Homebrew and the Vulkan SDK put that loader on a Mac, which has no search path of its own.
MACOS_DRIVER_FOLDERS = ("/opt/homebrew/lib", "/usr/local/lib")
OPENMP = re.compile(r"lib(gomp|iomp5|omp)(-1|md|140\.\w+)?|vcomp\d+")
#: Libraries that many wheels carry, each in a version of its own.
COMMON = re.compile(r"(lib)?(ggml|ggml-base|llama|whisper|stdc\+\+|gomp|omp|msvcp140|vcomp140)")
TORCH = re.compile(r"(lib)?(c10\w*|torch\w*|shm)")
#: By backend, its vendor's runtime libraries.
RUNTIMES = {
    "cuda": re.compile(
        r"(lib)?(cudart|cublas(lt)?|cufftw?|curand|cusolver(mg)?|cusparse(lt)?|cudnn\w*?|cupti|cufile"
        r"|cutensor|nccl|nvrtc|nvjitlink|nvjpeg|nvtoolsext|nvshmem_host|nvinfer\w*?|nvonnxparser|npp\w+?)"
        r"(64)?(_\d+)*"
    ),
    "rocm": re.compile(
        r"(lib)?(amdhip64|amd_comgr|hsa-runtime64|miopen|rccl|(hip|roc)(blas(lt)?|fft|rand|solver|sparse|rtc))"
    ),
    "sycl": re.compile(r"(lib)?(sycl\d*|ur_loader|mkl_sycl\w*)"),
}
#: By a library's name, the packages on PyPI that may bring it.
_PROVIDERS = {
    TORCH: "torch",
    RUNTIMES["cuda"]: r"cuda-toolkit|torch|jax.*",
    RUNTIMES["rocm"]: r"rocm.*|torch",
    RUNTIMES["sycl"]: r"(intel|onemkl|dpcpp|mkl).*|torch",
    re.compile(
        r"(lib)?(svml|imf|intlc|irc|irng|iomp5(md)?|tbb\w*|mkl_\w+|umf)"
    ): r"(intel|onemkl|dpcpp|mkl|tbb).*|torch",
    re.compile(r"libgomp"): "torch",
    re.compile(r"(lib)?cudart.*"): r"nvidia-cuda-runtime.*",
    re.compile(r"(lib)?cublas.*"): r"nvidia-(cudnn|cusolver).*",
    re.compile(r"(lib)?(cusparse|nvjitlink).*"): r"nvidia-(cufft|cusolver|cusparse).*",
    re.compile(r"(lib)?nv(infer|onnxparser).*"): r"tensorrt.*",
    re.compile(r"(lib)?nvtoolsext.*"): r"nvidia-nvtx.*",
}
_WINDOWS = re.compile(
    r"(api|ext)-ms-.*|python3\d*t?|vcruntime140(_1)?|ucrtbase|msvcrt|ntdll|kernelbase|(advapi|comctl|comdlg"
    r"|cfgmgr|crypt|gdi|imm|kernel|netapi|ole|oleaut|opengl|glu|secur|shell|user|wldap|wsock|ws2_)32"
    r"|avrt|bcrypt|bcryptprimitives|combase|d2d1|d3d\d+|d3dcompiler_47|dbghelp|dcomp|dnsapi|dwmapi|dwrite"
    r"|dxcore|dxgi|gdiplus|hid|imagehlp|iphlpapi|mf|mfplat|mfreadwrite|mpr|mswsock|ncrypt|normaliz|pdh"
    r"|powrprof|propsys|psapi|rpcrt4|setupapi|shcore|shlwapi|userenv|uxtheme|version|winhttp|wininet"
    r"|winmm|winspool\.drv|wintrust|wtsapi32"
)
_HASH = re.compile(r"([-.][0-9a-f]{8,32})+(?=\.)")


def stem(name: str) -> str:
    """Return a library's name in lower case, without its folder, hash, version and ending."""
    plain = _HASH.sub("", name.rpartition("/")[2].lower())
    return re.sub(r"\.so(\.[\w.]+)?$|(\.\d+)*\.dylib$|\.dll$", "", plain)


def is_renamed(name: str) -> bool:
    """Tell whether a repair tool has put a hash in a library's name."""
    return bool(_HASH.search(name.rpartition("/")[2]))


def is_part_of_windows(name: str) -> bool:
    """Tell whether Windows, or every Python for it, has a DLL."""
    return bool(_WINDOWS.fullmatch(stem(name)))


def is_the_drivers(name: str) -> bool:
    """Tell whether a library comes with a GPU's driver."""
    return not is_renamed(name) and any(each.fullmatch(stem(name)) for each in (DRIVER, LOADER))


def is_left_out(name: str, globs: Iterable[str], required: Collection[str]) -> bool:
    """Tell whether a wheel that requires these packages leaves a library to something else."""
    # torch's libraries only work as the ones that its own Python code has loaded.
    theirs = "torch" in required and bool(TORCH.fullmatch(stem(name)))
    return theirs or any(fnmatch.fnmatchcase(name, each) for each in globs)


def runtime_backend(name: str) -> str | None:
    """Return the backend whose vendor has a library."""
    return next((backend for backend, each in RUNTIMES.items() if each.fullmatch(stem(name))), None)


def may_provide(package: str, name: str) -> bool:
    """Tell whether a package, by its normalised name, is known or named to have a library."""
    plain = stem(name)
    # These libraries have CUDA's own major version, which a package's name may have too.
    has, needs = (
        re.search(r"-cu(\d\d)$", package),
        re.search(r"(?i)(cudart|cublas(lt)?|nvrtc)(\.so\.|64_)(1\d)", name),
    )
    if has and needs and has[1] != needs[4]:
        return False
    if any(
        each.fullmatch(plain) and re.fullmatch(packages, package)
        for each, packages in _PROVIDERS.items()
    ):
        return True
    core = re.sub(r"^(lib|py|nvidia-(cuda-)?)|-cu(da)?\d+x?$", "", package).replace("-", "_")
    return len(core) > 2 and plain.removeprefix("lib").replace("-", "_").startswith(core)
