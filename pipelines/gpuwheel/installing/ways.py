"""Works out the ways in which a wheel can compute on a machine with a given GPU."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuwheel.checks.gpus import ONLY_WITH_ARM, GpuModel, model_of, running_on
from gpuwheel.installing.conditions import Condition
from gpuwheel.installing.labels import EXPERIMENTAL, TITLES
from gpuwheel.installing.listing import Abilities, Code

#: The values of the fact `gpu` that are no architecture.
UNKNOWN, NO_GPU, OTHER, APPLE = "", "none", "other", "apple"
_NAMES = {OTHER: "your GPU", APPLE: "Apple's GPU"}

#: The ranks, best first. A way from `ON_CPU` on is not known to use the GPU, and one with
#: `ON_REQUEST` is taken only for a backend that the user has named.
_CODE, _PTX, _VULKAN, _PARTLY, _UNSURE, ON_CPU, ON_REQUEST = 0, 100, 200, 300, 400, 1000, 2000
#: This puts kernels from clang after those from nvcc.
_EXPERIMENT = 50
#: A runtime that the user may not have installed ranks below Vulkan.
_RUNTIME_DOUBT = 250
#: NVIDIA's first driver for each of its recent GPUs.
_FIRST_DRIVERS = {"sm_89": 520, "sm_90": 520, "sm_100": 570, "sm_120": 570}
_FIRST_DRIVERS |= {"sm_103": 580, "sm_121": 580}
#: AMD's accelerators have no graphics engine, and no driver for Vulkan or for Windows.
_INSTINCT = re.compile(r"gfx9(08|0a|4.|50)")


class Way(NamedTuple):
    """One way in which a wheel may compute."""

    rank: int
    #: Words that follow the wheel's title: what it does, or with `is_blocked` why it cannot.
    text: str
    conditions: tuple[Condition, ...] = ()
    is_blocked: bool = False
    #: Whether the GPU is sure to be served, once the conditions hold.
    is_sure: bool = True

    @property
    def uses_gpu(self) -> bool:
        """Whether it computes on the GPU, once its conditions hold."""
        return self.rank < ON_CPU and not self.is_blocked


def gpu_name(gpu: str) -> str:
    """Return what a sentence calls a GPU."""
    return _NAMES.get(gpu) or model_of(gpu).family


def impossible(system: str, gpu: str) -> str | None:
    """Return why no machine has both this system and this GPU, if none has."""
    if gpu in {UNKNOWN, NO_GPU, OTHER}:
        return None
    if system == "macOS arm64" and gpu != APPLE:
        return "A Mac with Apple silicon uses only Apple's GPU."
    if gpu == APPLE:
        return None if system.startswith("macOS") else "Apple's GPU is supported only on macOS."
    if gpu in ONLY_WITH_ARM and not system.endswith(("aarch64", "arm64")):
        return f"{gpu_name(gpu)} comes only with an Arm processor."
    has_none = system.startswith("macOS") and gpu.startswith("sm_")
    if has_none or (_INSTINCT.fullmatch(gpu) and not system.startswith("Linux")):
        return f"{system.split()[0]} has no driver for {gpu_name(gpu)}."
    return None


@functools.cache
def ways_of(wheel: Abilities, gpu: str) -> tuple[Way, ...]:
    """Return the ways, best first. There is at least one, though it may be blocked."""
    if not (wheel.code or wheel.interfaces):
        return (Way(ON_CPU, "computes on the CPU"),)
    if gpu == UNKNOWN:
        if wheel.falls_back:
            text = "uses a GPU if it finds one that it has code for, and otherwise the CPU"
            return (Way(ON_CPU + 1, text, is_sure=False),)
        text = "works only with a GPU that it has code for"
        return (Way(ON_REQUEST, text, is_sure=False),)
    ways = [] if gpu == NO_GPU else list(_on_gpu(wheel, gpu))
    if wheel.falls_back:
        ways.append(Way(ON_CPU + 1, "will fall back to the CPU"))
    lack = "needs a GPU" if gpu == NO_GPU else f"has no code for {gpu_name(gpu)}"
    return tuple(sorted(ways)) or (Way(ON_REQUEST, lack, is_blocked=True),)


def _on_gpu(wheel: Abilities, gpu: str) -> Iterator[Way]:
    name, model = gpu_name(gpu), None if gpu in _NAMES else model_of(gpu)
    for code in wheel.code:
        if code.backend == "metal":
            yield Way(_CODE, f"has Metal kernels for {name}")
        elif code.backend == "vulkan" and _INSTINCT.fullmatch(gpu):
            yield Way(_VULKAN, f"cannot use {name}, which has no Vulkan driver", is_blocked=True)
        elif code.backend == "vulkan":
            least = _first(r"Vulkan (\d\.\d)", code.driver) or "1.0"
            driver = Condition("vulkan", f"a GPU driver with Vulkan {least}", least=least)
            yield Way(_VULKAN, f"has shaders that the driver of {name} compiles", (driver,))
        elif model and code.backend == model.backend:
            way = _with_vendors_code(wheel, code, model)
            if wheel.is_experimental and not way.is_blocked:
                text = f"{way.text}, but is {EXPERIMENTAL}"
                way = way._replace(rank=way.rank + _EXPERIMENT, text=text, is_sure=False)
            yield way
    # A wheel with one vendor's kernels is that vendor's build, whatever else it is linked to.
    if wheel.interfaces and not any(code.architectures for code in wheel.code):
        text = f"uses {' and '.join(wheel.interfaces)}, which the driver of {name} may offer"
        yield Way(_UNSURE, text, is_sure=False)


def _with_vendors_code(wheel: Abilities, code: Code, gpu: GpuModel) -> Way:
    running = running_on(gpu, code.architectures)
    by_ptx = bool(running) and running[0].startswith("compute_")
    conditions = tuple(_runtime(wheel, code, gpu, by_ptx))
    if code.architectures and not running:
        return Way(_CODE, f"has no code for {gpu.family}", is_blocked=True)
    if gpu.architecture in wheel.partly:
        text = f"has code for {gpu.family} in only some of the libraries that it uses"
        return Way(_PARTLY, text, conditions, is_sure=False)
    if by_ptx:
        text = f"has PTX for {gpu.family}, which the driver compiles at first use"
        return Way(_PTX, text, conditions)
    if running:
        return Way(_CODE, f"has code for {gpu.family}", conditions)
    if code.compiles_at_run_time:
        return Way(_PTX, f"compiles its kernels for {gpu.family} at run time", conditions)
    text = f"calls {TITLES[code.backend]}, but its files do not show whether it uses {gpu.family}"
    return Way(_UNSURE, text, conditions, is_sure=False)


def _runtime(wheel: Abilities, code: Code, gpu: GpuModel, by_ptx: bool) -> Iterator[Condition]:
    needs = " ".join(wheel.needs)
    if code.backend == "cuda":
        named = [_first(r"NVIDIA (\d+)", code.driver), _FIRST_DRIVERS.get(gpu.architecture, 1)]
        named += [_first(r"(\d+) for the PTX", code.driver)] if by_ptx else []
        least = max(int(number or 1) for number in named)
        text = f"NVIDIA's driver {least} or later" if least > 1 else "NVIDIA's driver"
        # While the driver is unknown, the wheel for the older driver is the safer one.
        yield Condition("driver", text, least=str(least), doubt=max(1, (least - 500) // 5))
        if major := _first(r"(?i)(?:cudart|cublas)(?:\.so\.|64_)(\d+)", needs):
            text = f"CUDA {major}'s libraries on the system"
            yield Condition("cuda", text, (major,), doubt=_RUNTIME_DOUBT)
    elif code.backend == "rocm" and (major := _first(r"amdhip64\D+(\d)", needs)):
        yield Condition("rocm", f"ROCm {major} on the system", (major,), doubt=_RUNTIME_DOUBT)
    elif code.backend == "sycl":
        text = "Intel's Level Zero driver"
        yield Condition("level_zero", text, ("1",), doubt=_RUNTIME_DOUBT)


def _first(pattern: str, text: str) -> str | None:
    return match[1] if (match := re.search(pattern, text)) else None
