"""Says how to get a library that a wheel leaves to the user's machine."""

import collections
import re
from collections.abc import Iterable
from typing import NamedTuple

from gpuwheel.backends.cuda import package_on_pypi
from gpuwheel.checks.libraries import runtime_backend, stem

ANY_SYSTEM = "any system"
#: Each family of Linux distributions, with the command that installs its packages.
INSTALLERS = {
    "Debian or Ubuntu": "sudo apt install",
    "Fedora or RHEL": "sudo dnf install",
    "Arch": "sudo pacman -S",
}
#: By a library's stem: what it is, and its packages in the order of `INSTALLERS`.
_PACKAGES = {
    "libvulkan": (
        "Vulkan's loader, and Mesa's drivers for AMD and Intel",
        *("libvulkan1 mesa-vulkan-drivers", "vulkan-loader mesa-vulkan-drivers"),
        "vulkan-icd-loader vulkan-radeon vulkan-intel",
    ),
    "libze_loader": (
        "Intel's Level Zero driver",
        *("libze1 libze-intel-gpu1", "oneapi-level-zero intel-level-zero"),
        "level-zero-loader intel-compute-runtime",
    ),
    "libopencl": ("OpenCL's loader", "ocl-icd-libopencl1", "ocl-icd", "ocl-icd"),
    "libgomp": ("gcc's OpenMP runtime", "libgomp1", "libgomp", "gcc-libs"),
    "libstdc++": ("gcc's C++ runtime", "libstdc++6", "libstdc++", "gcc-libs"),
}
#: ROCm's major version is this much higher than the number in a library's name.
_ROCM_AHEAD = {"libamdhip64": 0, "libhipblas": 4, "librocblas": 2}
_ROCM_PACKAGES = {"libamdhip64": "hip-runtime-amd", "libhsa-runtime64": "hsa-rocr"}
_ROCM_PACKAGES |= {"libhiprtc": "hip-runtime-amd", "libamd_comgr": "comgr"}
_ROCM_PACKAGES |= {"libmiopen": "miopen-hip"}
_INTEL = {r"lib(sycl|ur_loader)": "intel-sycl-rt", "libmkl_sycl_blas": "onemkl-sycl-blas"}
_INTEL |= {r"lib(svml|imf|intlc|irc|irng)": "intel-cmplr-lib-rt", r"libmkl_\w+": "mkl"}
NVIDIA_DRIVER = (
    "Install NVIDIA's driver from https://www.nvidia.com/drivers, or on Ubuntu with 'sudo"
    " ubuntu-drivers install', and restart. A container gets it from 'docker run --gpus all'."
)


class Provider(NamedTuple):
    """Where some libraries come from."""

    #: A sentence that says what to install.
    advice: str
    #: By system, or by `ANY_SYSTEM`, what to type.
    commands: tuple[tuple[str, str], ...] = ()
    #: For packages from PyPI, the folders that they put the libraries in, from site-packages.
    folders: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()


def providers_of(libraries: Iterable[str]) -> list[Provider]:
    """Return how to get the libraries. Those of one vendor's runtime are installed together."""
    groups = collections.defaultdict[str, list[str]](list)
    for name in sorted(libraries):
        backend = runtime_backend(name)
        groups[backend if backend in {"cuda", "rocm"} else name].append(name)
    vendors = {"cuda": _cuda, "rocm": _rocm}
    return [
        (vendors[key](names) if key in vendors else _other(key))._replace(libraries=tuple(names))
        for key, names in groups.items()
    ]


def _cuda(names: list[str]) -> Provider:
    versions = re.findall(r"(?i)(?:cudart|cublas(?:lt)?|nvrtc)(?:\.so\.|64_)(1\d)", " ".join(names))
    major = max(versions, default="12")
    packages = dict(filter(None, (package_on_pypi(name, major) for name in names)))
    toolkit = f"NVIDIA's CUDA Toolkit {major}"
    if not packages or int(major) < 12:
        return Provider(f"Install {toolkit}, which has {', '.join(names)}.")
    command = " ".join(["pip install", *(f'"{requirement}"' for requirement in packages)])
    folders = tuple(dict.fromkeys(packages.values()))
    advice = f"Install {toolkit}, or its libraries from PyPI."
    return Provider(advice, ((ANY_SYSTEM, command),), folders)


def _rocm(names: list[str]) -> Provider:
    majors = [
        f" {int(number[1]) + _ROCM_AHEAD[stem(name)]}"
        for name in names
        if stem(name) in _ROCM_AHEAD and (number := re.search(r"\.so\.(\d+)$", name))
    ]
    packages = (_ROCM_PACKAGES.get(stem(name), stem(name).removeprefix("lib")) for name in names)
    wanted = " ".join(dict.fromkeys(packages))
    return Provider(
        f"Install ROCm{max(majors, default='')}, after adding AMD's repository for that version"
        " as https://rocm.docs.amd.com describes.",
        tuple((system, f"{start} {wanted}") for system, start in list(INSTALLERS.items())[:2]),
    )


def _other(name: str) -> Provider:
    plain = stem(name)
    if plain in {"libcuda", "nvcuda", "libnvidia-ml", "nvml"}:
        return Provider(NVIDIA_DRIVER)
    if plain in {"vulkan-1", "opencl", "ze_loader"}:
        return Provider(f"Install your GPU's newest driver from its maker, which has {name}.")
    if re.match(r"(msvcp|vcomp|vcruntime|concrt)140", plain):
        command = "winget install Microsoft.VCRedist.2015+.x64"
        return Provider("Install Microsoft's C++ runtime.", ((ANY_SYSTEM, command),))
    if plain == "libvulkan" and name.endswith(".dylib"):
        command = "brew install vulkan-loader molten-vk"
        return Provider("Install Vulkan's loader and MoltenVK.", ((ANY_SYSTEM, command),))
    if plain in _PACKAGES:
        what, *packages = _PACKAGES[plain]
        pairs = zip(INSTALLERS.items(), packages, strict=True)
        commands = tuple((system, f"{start} {own}") for (system, start), own in pairs)
        return Provider(f"Install {what}.", commands)
    for pattern, package in _INTEL.items():
        if re.fullmatch(pattern, plain):
            advice = f"Install Intel's oneAPI runtime, in the version that has {name}."
            return Provider(advice, ((ANY_SYSTEM, f"pip install {package}"),), ("../..",))
    return Provider(f"Install your system's package that has {name}.")
