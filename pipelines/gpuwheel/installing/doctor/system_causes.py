"""The causes that do not depend on the GPU: the installation, glibc, the processor and torch."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from gpuwheel.checks.instructions import LEVELS
from gpuwheel.checks.libraries import TORCH, stem
from gpuwheel.checks.rule import Subject
from gpuwheel.checks.rules.torch import torch_symbols
from gpuwheel.checks.system_needs import cpu_levels, dotted, system_versions
from gpuwheel.checks.torch_abi import read_symbols
from gpuwheel.config.torch import RELEASE_WORD, release_of
from gpuwheel.installing.conditions import Facts, numbers
from gpuwheel.installing.doctor.cause import Cause
from gpuwheel.installing.doctor.package import Package
from gpuwheel.installing.environment import Environment


def from_source(package: Package) -> str:
    """Return the command that compiles a package on this machine."""
    return f"pip install --force-reinstall --no-binary {package.name} {package.name}"


def installation_causes(package: Package) -> Iterator[Cause]:
    """Yield what is wrong between the package's distributions."""
    for pin in package.broken_pins:
        yield Cause(
            "installation",
            f"{pin.name} is not of the release that {package.name} requires.",
            "Install the two together.",
            (f'pip install "{pin.name}{pin.specifier}"',),
        )
    for other in package.clashes:
        yield Cause(
            "installation",
            f"{package.name} and {other} have installed the same files, over each other.",
            "Remove both, and then install only the one for your GPU.",
            (f"pip uninstall {package.name} {other}",),
        )


def machine_causes(package: Package, facts: Facts) -> Iterator[Cause]:
    """Yield a cause if the machine's glibc or processor is too old for one of the binaries."""
    versions = system_versions(Subject(package.wheel))
    glibc = [name for name in versions if name.startswith("GLIBC_") and dotted(name)]
    if glibc and "glibc" in facts and list(dotted(glibc[-1])) > numbers(facts["glibc"]):
        needed = glibc[-1].removeprefix("GLIBC_")
        yield Cause(
            "glibc",
            f"{versions[glibc[-1]][0]} needs glibc {needed}, and this system has {facts['glibc']}.",
            "Use a newer distribution or container, or compile the package here.",
            (from_source(package),),
        )
    levels = cpu_levels(package.wheel)
    path = max(levels, key=lambda path: LEVELS.index(levels[path]), default="")
    # The fact `basic` says only that the processor has no AVX.
    has = max(LEVELS.index(facts.get("cpu", LEVELS[-1])), LEVELS.index("sse4"))
    if path and LEVELS.index(levels[path]) > has:
        yield Cause(
            "processor",
            f"{path} uses {levels[path].upper()}, which this processor lacks. The process ends with"
            " 'Illegal instruction'.",
            "Install a build for older processors, or compile the package here.",
            (from_source(package),),
        )


def torch_causes(package: Package, environment: Environment) -> Iterator[Cause]:
    """Yield a cause if the package extends another torch than the environment has."""
    wheel = package.wheel
    own = {stem(path) for path in wheel.binaries}
    if not any(TORCH.fullmatch(stem(name)) and stem(name) not in own for name in wheel.needed):
        return
    pins = [
        f"torch{own.specifier}" for own in wheel.requirements.get("torch", ()) if not own.marker
    ]
    pins += [f"torch=={release}.*" for release in RELEASE_WORD.findall(wheel.file_name)]
    install = "pip install " + " ".join(f'"{pin}"' for pin in dict.fromkeys(pins or ["torch"]))
    if not (version := environment.torch):
        yield Cause("torch", "It extends torch, which is not installed.", "Install it.", (install,))
        return
    either = f"Install that torch, or a build of {package.name} for torch {release_of(version)}."
    for pin in pins:
        if not Requirement(pin).specifier.contains(version, prereleases=True):
            text = f"It is built for {pin}, and the environment has torch {version}."
            yield Cause("torch", text, either, (install,))
            return
    build = environment.facts["torch_build"]
    cuda = re.search(r"(?i)cudart(?:\.so\.|64_)(1\d)", " ".join(wheel.needed))
    wanted = f"cuda{cuda[1]}" if cuda else "rocm" if "amdhip64" in " ".join(wheel.needed) else build
    if wanted != build:
        yield Cause(
            "torch",
            f"It is built for a torch with {_title(wanted)}, and torch {version} has"
            f" {_title(build)}.",
            f"Install a torch for {_title(wanted)}, as https://pytorch.org/get-started shows, or a"
            f" build of {package.name} for this one.",
        )
        return
    libraries = (folder / "torch/lib" for folder in environment.folders)
    if wheel.system == "linux" and (folder := next(filter(Path.is_dir, libraries), None)):
        subject = Subject(wheel, torches=[read_symbols(version, folder)])
        for _, file, message in itertools.islice(torch_symbols.find(subject), 1):
            text = f"{file} is built for another torch: {message}."
            advice = f"Install a build for torch {release_of(version)}, or compile it against that."
            yield Cause(
                "torch", text, advice, (f"{from_source(package)} --no-deps --no-build-isolation",)
            )


def _title(build: str) -> str:
    return {"cpu": "no GPU code", "rocm": "ROCm"}.get(build, build.replace("cuda", "CUDA "))
