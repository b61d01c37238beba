"""What a wheel needs of a machine, as data that the index's page can evaluate too.

A machine is a table of facts, each a short text. A fact that is not in the table is unknown.

| fact | values |
|---|---|
| `system` | `Linux x86_64`, `Linux (musl) aarch64`, `Windows x86_64`, `macOS arm64`, ... |
| `gpu` | an architecture, `apple`, `other` or `none` |
| `driver`, `vulkan` | NVIDIA's driver, and the Vulkan of the GPU's driver: a version, or `0` |
| `cuda`, `rocm` | the major version of the runtime that the system has, or `0` |
| `level_zero` | `1` or `0` |
| `glibc`, `musl`, `macOS`, `torch` | a version |
| `torch_build` | `cuda12`, `cuda13`, `rocm` or `cpu` |
| `python` | `3.12`, `3.14t` or `pypy3.11` |
| `cpu` | one of `CPU_LEVELS` |
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

Facts = Mapping[str, str]
CPU_LEVELS = ("basic", "avx", "avx2", "avx512")


class Condition(NamedTuple):
    """It holds if a fact is one of `among`, or else is a version from `least` on."""

    fact: str
    #: Words that follow "needs".
    text: str
    among: tuple[str, ...] = ()
    least: str = ""
    #: How much worse a wheel ranks while the fact is unknown.
    doubt: int = 0

    def fails(self, facts: Facts) -> bool:
        """Tell whether the fact is known, and is not good enough."""
        if (value := facts.get(self.fact)) is None:
            return False
        return numbers(value) < numbers(self.least) if self.least else value not in self.among


def known(facts: Mapping[str, str]) -> dict[str, str]:
    """Return the facts without those that have no value."""
    return {name: value for name, value in facts.items() if value}


def numbers(version: str) -> list[int]:
    """Return the numbers in a version."""
    return list(map(int, re.findall(r"\d{1,9}", version)))
