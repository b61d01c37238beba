"""Reads which symbols a binary takes from torch, and which symbols a torch has."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gpuwheel.checks.formats.elf import exports_of

#: A symbol in one of torch's C++ namespaces, as the Itanium ABI and MSVC mangle it.
CXX = re.compile(
    r"_Z(T[VIS])?N[KRO]*(8pybind116detail11type_casterIN)?(3c10|4c10d|2at|5torch|6caffe2)"
    r"|\?.*?@(c10d?|at|torch|caffe2)@@"
)
#: A function of the stable ABI.
STABLE = re.compile(r"(aoti_)?torch_\w+")
_FIRST_STABLE = (2, 9)
_GUARD = re.compile(r"TORCH_FEATURE_VERSION\s*>=\s*TORCH_VERSION_(\d+)_(\d+)_")


class TorchSymbols(NamedTuple):
    """What one build of torch offers to an extension."""

    version: str
    #: The symbols of each of its libraries, by the library's name.
    libraries: Mapping[str, frozenset[str]]


def is_from_torch(symbol: str) -> bool:
    """Tell whether a symbol is named as only torch's are."""
    return bool(CXX.match(symbol) or STABLE.fullmatch(symbol))


def read_symbols(version: str, folder: Path) -> TorchSymbols:
    """Read the libraries in torch's `lib` folder."""
    libraries = {}
    for path in sorted(folder.glob("lib*.so")):
        with path.open("rb") as file:
            libraries[path.name] = frozenset(filter(is_from_torch, exports_of(file)))
    return TorchSymbols(version, libraries)


def oldest_release(symbols: Iterable[str], headers: Iterable[str]) -> str:
    """Return the first release with all these stable functions, by the guards in its headers."""
    since: dict[str, tuple[int, int]] = {}
    for header in headers:
        guards = [_FIRST_STABLE]
        for line in header.splitlines():
            if re.match(r"\s*#\s*if", line):
                found = [(int(major), int(minor)) for major, minor in _GUARD.findall(line)]
                guards.append(max([guards[-1], *found]))
            elif re.match(r"\s*#\s*endif", line) and guards[1:]:
                guards.pop()
            elif not line.lstrip().startswith(("//", "*", "/*")):
                for name in re.findall(r"\b((?:aoti_)?torch_\w+)\s*\(", line):
                    since[name] = min(guards[-1], since.get(name, guards[-1]))
    major, minor = max([_FIRST_STABLE, *(since[name] for name in symbols if name in since)])
    return f"{major}.{minor}"
