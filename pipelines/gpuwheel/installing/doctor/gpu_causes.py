"""The causes that lie between a package's GPU code and one of the machine's GPUs."""

import re
from collections.abc import Iterator

from gpuwheel.checks.device_fit import Part
from gpuwheel.checks.driver_versions import nvidia_driver, written
from gpuwheel.checks.gpus import model_of, running_on, why_none_runs
from gpuwheel.checks.rocblas import rocblas_of
from gpuwheel.installing.conditions import numbers
from gpuwheel.installing.doctor.cause import Cause
from gpuwheel.installing.doctor.package import Package
from gpuwheel.installing.hardware import Card, Hardware
from gpuwheel.installing.labels import TITLES
from gpuwheel.installing.providers import NVIDIA_DRIVER
from gpuwheel.installing.ways import APPLE, NO_GPU, OTHER

#: The GPUs that AMD's users run with the code of a close relative.
_RELATIVES = {"gfx103": ("gfx1030", "10.3.0"), "gfx110": ("gfx1100", "11.0.0")}


def vendors_backend(card: Card) -> str | None:
    """Return the backend that a GPU's own maker has for it."""
    if (gpu := card.facts["gpu"]) in {NO_GPU, OTHER}:
        return None
    return "metal" if gpu == APPLE else model_of(gpu).backend


def cpu_build(package: Package, hardware: Hardware) -> Cause:
    """Return the cause for a package that has no GPU code at all."""
    text = "This is a build for the CPU: it has no GPU code."
    return Cause("cpu-build", text, *_another_build(package, hardware.cards[0]))


def no_gpu(hardware: Hardware) -> Cause:
    """Return the cause for a machine on which no driver offers a GPU."""
    if not (problems := " ".join(hardware.problems)):
        advice = "Use a build for the CPU. A container or virtual machine must be given its GPU."
        return Cause("no-gpu", "This machine has no GPU that a driver offers.", advice)
    advice = "Install its driver, and see that you are in the groups render and video."
    return Cause(
        "driver", problems, NVIDIA_DRIVER if re.search("(?i)nvidia|cuda", problems) else advice
    )


def card_causes(package: Package, backend: str, part: Part, card: Card) -> Iterator[Cause]:
    """Yield the reasons why one binary's code for a backend cannot run on a GPU."""
    if backend == "vulkan":
        yield from _vulkan_causes(part, card)
        return
    if backend != vendors_backend(card):
        text = f"This build is for {TITLES[backend]}, which cannot use the {card.name}."
        yield Cause("no-code", text, *_another_build(package, card))
        return
    gpu = model_of(card.facts["gpu"])
    # rocminfo's name for a GPU has none of its modes, so code for any mode counts.
    code = {target.partition(":")[0]: need for target, need in part["code"].items()}
    if code and not (running := running_on(gpu, code)):
        text = f"The {card.name} is {gpu.architecture}, but the package {why_none_runs(gpu, code)}."
        advice, commands = _another_build(package, card)
        relative, version = _RELATIVES.get(gpu.architecture[:-1], ("", ""))
        if relative in code:
            advice += f" Or have ROCm take it for {relative}, which AMD does not support."
            commands += (f"export HSA_OVERRIDE_GFX_VERSION={version}",)
        yield Cause("no-code", text, advice, commands)
        return
    if backend == "rocm" and (own := rocblas_of(package.wheel)) and own.lacks(gpu.architecture):
        text = f"{own.name[0].upper()}{own.name[1:]} has no kernels for {gpu.architecture}."
        yield Cause("no-code", text, *_another_build(package, card))
    if backend == "cuda" and (has := card.facts.get("driver")):
        usable = [code[target] for target in running] if code else [part["driver"]]
        major, minor, cause = max(part["driver"], min(usable))
        if has == "0":
            yield Cause("driver", f"The {card.name} runs without NVIDIA's driver.", NVIDIA_DRIVER)
        elif int(has) < (least := nvidia_driver((major, minor))):
            text = f"NVIDIA's driver is {has}, but the package's {cause} needs {least} or later."
            yield Cause("driver", text, f"{NVIDIA_DRIVER} Or install a build for an older CUDA.")


def _vulkan_causes(part: Part, card: Card) -> Iterator[Cause]:
    has, (major, minor, cause) = (
        card.facts["vulkan"],
        min(part["code"].values(), default=(1, 0, "")),
    )
    if has == "0":
        advice = "Install the GPU's Vulkan driver, which for AMD and Intel is Mesa's on Linux."
        if vendors_backend(card) == "cuda":
            advice += " A container gets NVIDIA's with NVIDIA_DRIVER_CAPABILITIES=all."
        yield Cause("driver", f"No Vulkan driver offers the {card.name}.", advice)
    elif numbers(has) < [major, minor]:
        text = f"The {card.name} has Vulkan {has}, but the package's {cause} needs"
        yield Cause("driver", f"{text} {written((major, minor))}.", "Update the GPU's driver.")


def _another_build(package: Package, card: Card) -> tuple[str, tuple[str, ...]]:
    """Return advice and a command. The package's own extras are the best source of a GPU's code."""
    extras = list(map(str, package.wheel.metadata.get_all("Provides-Extra", [])))
    present = {name.removeprefix(f"{package.name}-") for name in package.versions}
    backends = [*filter(None, [vendors_backend(card)]), "vulkan"]
    for backend in backends:
        for extra in sorted(set(extras) - present):
            if re.fullmatch(rf"{backend}[-\d]*", extra):
                pin = f"{package.name}[{extra}]=={package.versions[package.name]}"
                return f"Add its {TITLES[backend]} backend.", (f'pip install "{pin}"',)
    titles = " or ".join(TITLES[backend] for backend in backends)
    what = "a GPU" if card.facts["gpu"] == NO_GPU else f"the {card.name}, with {titles}"
    return (
        f"Install a build for {what}. The package's documentation names them. If gpuwheel has made"
        " its index, this picks one:",
        (f"gpuwheel install {package.name} --index URL",),
    )
