"""Works out which system library versions and which CPU level a wheel needs."""

import collections
import re

from gpuwheel.checks.instructions import LEVELS
from gpuwheel.checks.rule import Subject
from gpuwheel.checks.wheel import Wheel, is_ggml_variant

#: A binary that is named after an instruction set is loaded only if other code chooses it.
_VARIANT = re.compile(
    r"(?i)(?<![a-z])(avx|sse\d|ssse|fma\d?\b|amx|haswell|skylake|znver|x86[-_]64[-_]v\d|mc3)"
)
_FAMILIES = ("GLIBC_", "GLIBCXX_", "CXXABI_", "GCC_")


def system_versions(subject: Subject) -> dict[str, list[str]]:
    """Return the binaries that need each symbol version of a system library, oldest first."""
    binaries: dict[str, list[str]] = collections.defaultdict(list)
    for link in subject.links:
        versions = subject.wheel.binaries[link.needed_by].versions.get(link.name, ())
        for version in versions if link.location == "system" else ():
            if version.startswith(_FAMILIES) and link.needed_by not in binaries[version]:
                binaries[version].append(link.needed_by)
    return dict(sorted(binaries.items(), key=lambda item: dotted(item[0])))


def dotted(version: str) -> tuple[int, ...]:
    """Return (2, 28) for GLIBC_2.28, and an empty tuple for a version such as GLIBC_PRIVATE."""
    match = re.fullmatch(r"[A-Z]+_(\d{1,4}(?:\.\d{1,4})*)", version)
    return tuple(map(int, match[1].split("."))) if match else ()


def cpu_levels(wheel: Wheel) -> dict[str, str]:
    """Return the CPU level of each binary that must be able to run on every processor."""
    # ggml loads the best of its CPU backends that can run, so only the lowest level counts.
    variants = {path: own for path, own in _every_level(wheel).items() if is_ggml_variant(path)}
    lowest = sorted(variants, key=lambda path: LEVELS.index(variants[path]))[:1]
    return {
        path: level
        for path, level in _every_level(wheel).items()
        if path in lowest or not (path in variants or _VARIANT.search(path))
    }


def ggml_cpu_levels(wheel: Wheel) -> dict[str, str]:
    """Return the CPU level of each of ggml's CPU backends, by the file that holds it."""
    return {path: level for path in _every_level(wheel) if (level := wheel.members[path].ggml_cpu)}


def _every_level(wheel: Wheel) -> dict[str, str]:
    if wheel.system and wheel.machines.isdisjoint({"x86_64", "amd64", "intel", "universal"}):
        return {}  # A universal binary in a wheel for Arm has x86-64 code that never runs.
    return {path: level for path in wheel.binaries if (level := wheel.members[path].cpu)}
