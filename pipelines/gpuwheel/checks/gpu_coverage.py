"""Works out which GPU models a wheel's device code covers, and the oldest driver that it needs."""

import posixpath
import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from gpuwheel.checks.architectures import number_of
from gpuwheel.checks.companions import companions
from gpuwheel.checks.device_code import DeviceCode
from gpuwheel.checks.driver_versions import (
    COMPRESSED_BUNDLE,
    GENERIC_TARGET,
    NO_NEED,
    ZSTD_FATBIN,
    Need,
    cuda_of_ptx,
    nvidia_driver,
    vulkan_of_spirv,
    written,
)
from gpuwheel.checks.gpus import ONLY_WITH_ARM, GpuModel, running_on, why_none_runs
from gpuwheel.checks.libraries import runtime_backend, stem
from gpuwheel.checks.rocblas import rocblas_of
from gpuwheel.checks.wheel import Member, Wheel

_CUDA_RUNTIME = re.compile(r"(?i)(?:cudart|cublas|nvrtc)(?:[-.][0-9a-f]{8,})?(?:\.so\.|64_)(1\d)")
#: `partly` means that only some of the wheel's work can run on the GPU, and `unknown` that the
#: wheel's files do not show whether any can.
Covered = Literal["yes", "partly", "no", "unknown"]
#: The interfaces that no backend builds for, and that the GPUs of every vendor may offer.
OTHER_INTERFACES = {"opencl": "OpenCL", "directml": "DirectML"}
_DRIVERS = {"libcuda": "cuda", "nvcuda": "cuda", "libze_loader": "sycl", "ze_loader": "sycl"}
_FRAMEWORK = re.compile(r"torch|jax(lib)?|tensorflow|triton|numba(-cuda)?|cupy(-.+)?|pyopencl|wgpu")


class Coverage(NamedTuple):
    """Whether a wheel has code for a GPU model, and why."""

    covered: Covered
    reason: str


def architectures_by_file(wheel: Wheel, backend: str) -> dict[str, set[str]]:
    """Return the architectures that each binary has code for.

    Files that hold only the code of one architecture are counted together, under the wheel's name.
    """
    found: dict[str, set[str]] = {}
    for path, member in wheel.with_code.items():
        if names := {code.architecture for code in member.device_code if code.backend == backend}:
            is_single = not member.binary or re.search(r"(sm_?|gfx)\d\d", path)
            found.setdefault(wheel.file_name if is_single else path, set()).update(names)
    return found


def architectures_in(wheel: Wheel, backend: str) -> set[str]:
    """Return every architecture of a backend that the wheel has code for."""
    return set().union(*architectures_by_file(wheel, backend).values())


def targets_in(wheel: Wheel, architectures: Collection[str]) -> set[str]:
    """Return the wheel's code for these architectures with its modes, such as gfx90a:xnack+."""
    return {
        code.target
        for member in wheel.with_code.values()
        for code in member.device_code
        if code.architecture in architectures
    }


def platform_misfit(wheel: Wheel, gpu: GpuModel) -> str | None:
    """Return why no machine that the wheel's tag admits has such a GPU, if none has."""
    if wheel.system == "macos" and wheel.machines == {"arm64"}:
        return "it is for Macs with Apple silicon, which use only Apple's GPUs"
    is_for_arm = not wheel.system or wheel.machines & {"aarch64", "arm64"}
    if gpu.architecture in ONLY_WITH_ARM and not is_for_arm:
        return "that GPU comes only with an Arm processor, which the wheel is not for"
    return None


def coverage_of(wheel: Wheel, gpu: GpuModel) -> Coverage:
    """Say whether the wheel has code for a GPU model, and why."""
    if misfit := platform_misfit(wheel, gpu):
        return Coverage("no", misfit)
    held = architectures_in(wheel, gpu.backend)
    if running := running_on(gpu, held):
        how = f"it has {running[0]} code"
        if running[0].startswith("compute_"):
            driver = ptx_driver(wheel, running)
            how = f"it has {running[0]} PTX, which driver {driver} or later compiles at first use"
        files = architectures_by_file(wheel, gpu.backend)
        if lacking := [path for path, names in files.items() if not running_on(gpu, names)]:
            others = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
            return Coverage("partly", f"{how}, but not in {lacking[0]}{others}")
        if all(":xnack+" in target for target in targets_in(wheel, running)):
            return Coverage("partly", f"{how}, but only for xnack+, which needs HSA_XNACK=1")
        if (rocblas := rocblas_of(wheel)) and rocblas.lacks(gpu.architecture):
            return Coverage("partly", f"{how}, but {rocblas.name} has no kernels for it")
        return Coverage("yes", how)
    if not held and gpu.backend in wheel.compiles - wheel.own_compilers:
        return Coverage("yes", f"it compiles its {gpu.backend} kernels at run time")
    if architectures_in(wheel, "vulkan") or (not held and "vulkan" in wheel.compiles):
        return Coverage("yes", "it has Vulkan shaders, which any card's driver compiles")
    if held:
        return Coverage("no", f"it {why_none_runs(gpu, held)}")
    if doubt := _doubt(wheel, gpu.backend):
        return Coverage("unknown", doubt)
    return Coverage("no", f"it has no {gpu.backend} code")


def _doubt(wheel: Wheel, backend: str) -> str | None:
    """Return why a wheel with no code for a backend may still use that vendor's GPUs."""
    if backend in wheel.own_compilers:
        return f"it compiles its {backend} kernels at run time, with a compiler of its own"
    for name in sorted(wheel.needed):
        if backend in {runtime_backend(name), _DRIVERS.get(stem(name))}:
            return f"it has no {backend} code of its own, but calls {posixpath.basename(name)}"
    if backend in wheel.may_compile:
        return f"it has no {backend} code, but may compile some at run time"
    # A wheel with one vendor's code is that vendor's build, whatever else it is linked to.
    has_code = any(member.device_code for member in wheel.with_code.values())
    if has_code or (wheel.compiles - wheel.own_compilers) & {"cuda", "rocm"}:
        return None
    for name, title in (OTHER_INTERFACES | {"vulkan": "Vulkan"}).items():
        if name in wheel.may_compile:
            uses = "uses" if name in wheel.compiles else "may use"
            return f"it {uses} {title}, so that depends on the card's driver"
    frameworks = [name for name in wheel.requirements if _FRAMEWORK.fullmatch(name)]
    if packages := [*companions(wheel), *filter(wheel.always_requires, frameworks)]:
        return f"it has no GPU code of its own, and {' or '.join(packages)} may have some"
    return None


def ptx_driver(wheel: Wheel, architectures: Collection[str] | None = None) -> int:
    """Return the oldest driver that compiles the wheel's PTX, or only that of `architectures`."""
    needs = (
        _ptx_need(code)
        for member in wheel.with_code.values()
        for code in member.device_code
        if not architectures or code.architecture in architectures
    )
    return nvidia_driver(max(needs, default=NO_NEED).version)


def cuda_drivers(wheel: Wheel) -> list[int]:
    """Return the oldest driver that runs each binary's machine code, where the binary shows it.

    There are several if the wheel has a build for each of several CUDA versions.
    """
    found = set()
    for member in wheel.with_code.values():
        packing = ZSTD_FATBIN if any(code.zstd for code in member.device_code) else NO_NEED
        found.add(nvidia_driver(max(runtime_need(member, "cuda"), packing).version))
    return sorted(found - {0})


def runtime_need(member: Member, backend: str) -> Need:
    """Return what a file needs of a backend's driver, whichever of its code a GPU uses."""
    needs, binary = [NO_NEED], member.binary
    if backend == "cuda":
        # A runtime and its machine code work with every driver of the same major version.
        majors = list(map(int, _CUDA_RUNTIME.findall(" ".join(binary.needed if binary else ()))))
        majors += filter(None, map(_toolkit_major, member.device_code))
        needs += [Need((major, 0), f"CUDA {major} code") for major in majors]
    elif backend == "rocm" and binary:
        versions = " ".join(name for names in binary.versions.values() for name in names)
        needs += [
            Need((int(found[1]), int(found[2])), f"use of the symbols of {found[0]}")
            for found in re.finditer(r"\bhip_(\d{1,2})\.(\d{1,2})\b", versions)
        ]
    return max(needs)


def code_need(code: DeviceCode) -> Need:
    """Return what one module needs of the driver that loads it."""
    if code.backend == "cuda":
        return max(_ptx_need(code), ZSTD_FATBIN if code.zstd else NO_NEED)
    if code.backend == "vulkan" and code.version:
        return Need(vulkan_of_spirv(code.version), f"SPIR-V {written(code.version)}")
    if code.architecture.endswith("-generic"):
        return GENERIC_TARGET
    return COMPRESSED_BUNDLE if code.backend == "rocm" and code.compressed else NO_NEED


def _ptx_need(code: DeviceCode) -> Need:
    if not (code.architecture.startswith("compute_") and code.version):
        return NO_NEED
    return Need(cuda_of_ptx(code.version), f"{code.architecture} PTX")


def _toolkit_major(code: DeviceCode) -> int:
    """Return the major version of the CUDA that compiled a module, or 0 if that does not show."""
    # CUDA 12 writes version 8 of the ABI only for Blackwell, and CUDA 13 writes it for every GPU.
    if code.architecture.startswith("sm_") and code.version == (1, 8):
        return 13 if number_of(code.architecture) < 100 else 12
    return _ptx_need(code).version[0]
