"""NVIDIA's CUDA. It has no software device, so the floor test runs on NVIDIA's stub driver."""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from gpuwheel.backends.base import (
    Backend,
    Device,
    DriverError,
    GgmlBackend,
    Runtime,
    files_in,
    library_path,
    load_driver,
    visible_entry,
)

_DRIVER = "libcuda.so.1"
_DRIVER_HERE = "nvcuda.dll" if sys.platform == "win32" else _DRIVER
#: The kernel's module makes the second, even before the first exists. The third is a Jetson's.
_KERNEL_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvmap")
_VISIBLE = "CUDA_VISIBLE_DEVICES"
#: The attributes that hold a GPU's major and minor compute capability.
_COMPUTE_CAPABILITY = (75, 76)
_STUB_LIBRARY, _NO_DEVICE, _UNKNOWN = 34, 100, 999
_WORD = re.compile(r"(sm_?|compute_?)?(\d{1,2})\.?(\d)([af]?)(-real|-virtual|\+ptx)?")
#: nvcc's and CMake's words for every architecture, and for the first of each generation.
_GROUPS = ("all", "all-major")
#: Turing, Ampere, Ada, Hopper and Blackwell.
_CURRENT = ("75", "80", "86", "89", "90", "100", "120")
#: By conda package: its libraries, and its name on PyPI.
_RUNTIMES = {
    "cuda-cudart": ("cudart", "cuda-runtime"),
    "cuda-nvrtc": ("nvrtc|nvrtc-builtins", "cuda-nvrtc"),
    "libcublas": ("cublas|cublasLt", "cublas"),
    "libcufft": ("cufft|cufftw", "cufft"),
    "libcurand": ("curand", "curand"),
    "libcusolver": ("cusolver|cusolverMg", "cusolver"),
    "libcusparse": ("cusparse", "cusparse"),
    "libnvjitlink": ("nvJitLink", "nvjitlink"),
}


class Cuda(Backend):
    def has_driver(self) -> bool:
        in_kernel = any(Path(path).exists() for path in _KERNEL_FILES)
        # WSL has no device node, and offers the GPU through a library of its own.
        library = files_in([Path("/usr/lib/wsl/lib"), *library_path()], _DRIVER)
        return in_kernel or bool(library) or sys.platform != "linux"

    def devices(self) -> list[Device]:
        driver = load_driver(_DRIVER_HERE)

        def call(function: str, *arguments: object) -> None:
            if code := driver[function](*arguments):
                raise DriverError(f"{function} failed with {_described(driver, code)}")

        def integer(function: str, *arguments: int) -> int:
            call(function, ctypes.byref(value := ctypes.c_int()), *arguments)
            return value.value

        call("cuInit", 0)
        major, rest = divmod(integer("cuDriverGetVersion"), 1000)
        found, name = [], ctypes.create_string_buffer(256)
        for number in range(integer("cuDeviceGetCount")):
            handle = integer("cuDeviceGet", number)
            call("cuDeviceGetName", name, len(name), handle)
            digits = (integer("cuDeviceGetAttribute", key, handle) for key in _COMPUTE_CAPABILITY)
            found.append(
                Device(
                    name.value.decode(errors="replace"),
                    software=False,
                    number=number,
                    architecture=f"sm_{''.join(map(str, digits))}",
                    driver=(major, rest // 10),
                )
            )
        return found

    def selecting_env(self, device: Device) -> Mapping[str, str]:
        return {_VISIBLE: visible_entry(device.number, _VISIBLE)}

    def label(self, version: str | None) -> str:
        return f"cu{(version or '').replace('.', '')}"

    def suffix(self, version: str | None) -> str:
        return f"cuda{(version or '').partition('.')[0]}"

    def oldest_glibc(self, version: str | None) -> str:
        return "2.17" if tuple(map(int, (version or "0").split("."))) <= (12, 6) else "2.28"

    def architectures(self, word: str) -> Sequence[str]:
        if (group := word.replace("_", "-")) in _GROUPS:
            return [group]
        if not (match := _WORD.fullmatch(word)):
            return ()
        number, ending = "".join(match.group(2, 3, 4)), match[5]
        if ending == "-virtual" or (match[1] or "").startswith("compute"):
            return [f"compute_{number}"]
        return [f"sm_{number}", *([f"compute_{number}"] if ending == "+ptx" else [])]

    def cmake_architectures(self, word: str) -> Sequence[str]:
        match = _WORD.fullmatch(word)
        # To CMake, a number with neither -real nor -virtual means both.
        return self.architectures(f"{word}+ptx" if match and not (match[1] or match[5]) else word)

    def compiled_for(self, names: Sequence[str], supported: Collection[str]) -> Sequence[str]:
        every = sorted(int(name[3:]) for name in supported if re.fullmatch(r"sm_\d+", name))
        major = [number for number in every if number % 10 == 0 or number == every[0]]
        ptx = [f"compute_{number}" for number in major[-1:]]
        groups = {
            group: [*(f"sm_{number}" for number in numbers), *ptx]
            for group, numbers in zip(_GROUPS, (every, major), strict=True)
        }
        return [member for name in names for member in groups.get(name) or [name]]

    def default_architectures(
        self, version: str | None, supported: Collection[str], as_built: Callable[[str], str]
    ) -> Sequence[str]:
        numbers = [number for number in _CURRENT if f"sm_{number}" in supported]
        # PTX that the project ties to one chip would serve no later GPU.
        ptx = (f"compute_{number}" for number in numbers)
        portable = [name for name in ptx if as_built(name) == name]
        return [*(f"sm_{number}" for number in numbers), *portable[-1:]]

    def defines(self, architectures: Sequence[str], link: str | None) -> Mapping[str, str]:
        defines = {"CMAKE_CUDA_ARCHITECTURES": _for_cmake(architectures)}
        runtime = {"dynamic": "Shared", "static": "Static"}
        return defines | ({"CMAKE_CUDA_RUNTIME_LIBRARY": runtime[link]} if link else {})

    def architecture_env(self, architectures: Sequence[str]) -> Mapping[str, str]:
        for_torch: dict[str, str] = {}
        for kind, _, number in (name.partition("_") for name in architectures):
            dotted = re.sub(r"(\d[af]?)$", r".\1", number)
            for_torch[dotted] = for_torch.get(dotted, dotted) + (
                "+PTX" if kind == "compute" else ""
            )
        return {
            # CMake reads CUDAARCHS, and build scripts often read the define's name.
            **dict.fromkeys(("CUDAARCHS", "CMAKE_CUDA_ARCHITECTURES"), _for_cmake(architectures)),
            "TORCH_CUDA_ARCH_LIST": ";".join(for_torch.values()),
            # Many a setup.py compiles its kernels only if it has this or sees a GPU.
            "FORCE_CUDA": "1",
            "GPUWHEEL_CUDA_CODE": " ".join(architectures),
        }

    def runtimes(self, versions: Mapping[str, str]) -> Sequence[Runtime]:
        toolkit, found = versions["cuda-version"].split(".")[0], []
        for package, (libraries, name) in _RUNTIMES.items():
            if package in versions:
                major, minor = versions[package].split(".")[:2]
                project, folder = _on_pypi(name, toolkit)
                requirement = f"{project}>={major}.{minor},<{int(major) + 1}"
                found.append(Runtime(rf"lib({libraries})\.so[.\d]*", requirement, folder))
        return found

    def host_compiler(self, version: str) -> str | None:
        return "12" if tuple(map(int, version.split("."))) < (12, 4) else None


def package_on_pypi(library: str, toolkit: str) -> tuple[str, str] | None:
    """Return the requirement that has a library of CUDA 12 or later, and the library's folder."""
    for libraries, name in _RUNTIMES.values():
        if match := re.fullmatch(rf"(?i)(?:lib)?(?:{libraries})(?:\.so\.|64_)(\d\d).*", library):
            project, folder = _on_pypi(name, toolkit)
            return project if toolkit == "12" else f"{project}=={match[1]}.*", folder
    return None


def _on_pypi(name: str, toolkit: str) -> tuple[str, str]:
    # With CUDA 13, the packages lost their suffix and came to share one folder.
    if toolkit == "12":
        return f"nvidia-{name}-cu12", f"nvidia/{name.replace('-', '_')}/lib"
    return f"nvidia-{name}", f"nvidia/cu{toolkit}/lib"


def _described(driver: ctypes.CDLL, code: int) -> str:
    if code == _STUB_LIBRARY:  # The stub cannot even name an error.
        return f"error {code} (CUDA_ERROR_STUB_LIBRARY: {_DRIVER_HERE} is a stub, not the driver)"
    name, meaning = ctypes.c_char_p(), ctypes.c_char_p()
    driver.cuGetErrorName(code, ctypes.byref(name))
    driver.cuGetErrorString(code, ctypes.byref(meaning))
    words = b": ".join(filter(None, [name.value, meaning.value])).decode(errors="replace")
    text = f"error {code} ({words})" if words else f"error {code}"
    if code == _NO_DEVICE and _VISIBLE in os.environ:
        return f"{text}, and {_VISIBLE} is '{os.environ[_VISIBLE]}'"
    if code == _UNKNOWN and sys.platform == "linux" and not Path("/dev/nvidia-uvm").exists():
        return f"{text}, and there is no /dev/nvidia-uvm, which `nvidia-modprobe -u -c=0` creates"
    return text


def _for_cmake(architectures: Sequence[str]) -> str:
    kinds = {"sm": "real", "compute": "virtual"}
    parts = (name.partition("_") for name in architectures)
    return ";".join(f"{number}-{kinds[kind]}" for kind, _, number in parts)


_TARGET = "targets/x86_64-linux"
BACKEND = Cuda(
    name="cuda",
    lock="cuda",
    source_endings=(".cu",),
    aliases=("cu",),
    default_version="12.9",
    ggml=GgmlBackend(
        option="GGML_CUDA",
        target="ggml-cuda",
        folders=("ggml-cuda",),
        registry="CUDA",
        version_variable="CUDAToolkit_VERSION",
    ),
    commands=("nvcc", "architectures"),
    architecture_defines=("CMAKE_CUDA_ARCHITECTURES",),
    architecture_variables=("CUDAARCHS",),
    compile_env={
        "CUDACXX": "{compiler}/nvcc",
        "PYTORCH_NVCC": "{compiler}/nvcc",
        "CUDA_HOME": "{tmp}/cuda",
        "CUDA_PATH": "{tmp}/cuda",
        "GPUWHEEL_ACTIVATE": "{compiler}/cuda_home.py",
        "GPUWHEEL_NOTICES": "{tmp}/notices",
    },
    library_folders=(f"{_TARGET}/lib", "lib"),
    driver_libraries=(_DRIVER, "libnvidia-ml.so.1"),
    embedded_packages=("cuda-cudart", "cuda-cccl_linux-64"),
    hiding_env={_VISIBLE: "-1"},
    device_variables=("CUDA_DEVICE_ORDER", _VISIBLE),
    install_folders=("opt/cuda/lib64", "usr/local/cuda*/lib64"),
    policies=("pip", "system", "bundle"),
)
