"""Works out where each system's loader would find the libraries that a wheel's binaries need."""

import collections
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from gpuwheel.checks.binary import Binary
from gpuwheel.checks.companions import companions
from gpuwheel.checks.libraries import (
    OPENMP,
    TORCH,
    comes_with_driver,
    is_part_of_windows,
    may_provide,
    runtime_backend,
    stem,
)
from gpuwheel.checks.manylinux import policy_of
from gpuwheel.checks.wheel import Wheel

#: Where a needed library is. A `misplaced` one is in the wheel and an `unreachable` one is in a
#: dependency, both in a folder that the loader does not search.
Location = Literal[
    "wheel", "system", "driver", "dependency", "external", "misplaced", "unreachable", "missing"
]
ORIGIN = re.compile(r"\$\{?ORIGIN\}?|@loader_path")


@dataclass(frozen=True)
class Link:
    """One library that one binary needs, and where it is found."""

    needed_by: str
    name: str
    location: Location
    #: The file in the wheel, or the names of the dependencies.
    found: str | None = None


def link(wheel: Wheel, outside: Collection[str] = (), *, strict: bool = False) -> list[Link]:
    """Return a link for every library that each binary needs.

    `outside` names the libraries that the user is known to provide. Unless `strict` is set, Python
    code that opens libraries is trusted to open them in the right order.
    """
    return list(_Linker(wheel, outside, strict).links())


def links_by_binary(links: Iterable[Link]) -> dict[str, list[Link]]:
    """Return the links of each binary. One that needs nothing has an empty list."""
    needs = collections.defaultdict(list)
    for found in links:
        needs[found.needed_by].append(found)
    return needs


def loaded_with(path: str, needs: dict[str, list[Link]]) -> list[Link]:
    """Return the links of a binary, and those of every library of the wheel that it loads."""
    files = [path]
    for file in files:
        for link in needs[file]:
            if link.location == "wheel" and link.found and link.found not in files:
                files.append(link.found)
    return [link for file in files for link in needs[file]]


def installed(path: str) -> str:
    """Return where an installer puts a file, relative to site-packages."""
    path = re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", path)
    return re.sub(
        r"^[^/]+\.data/data/", "../../../", re.sub(r"^[^/]+\.data/scripts/", "../../../bin/", path)
    )


class _Linker:
    def __init__(self, wheel: Wheel, outside: Collection[str], strict: bool) -> None:
        self._wheel, self._outside, self._strict = wheel, outside, strict
        self._fold = str.lower if wheel.system == "windows" else str
        self._files = {self._fold(installed(path)): path for path in wheel.members}
        self._tops = {".", *(file.partition("/")[0] for file in self._files)} - {".."}
        self._by_name = {posixpath.basename(file): path for file, path in self._files.items()}
        self._system = set().union(*(policy_of(tag).libraries for tag in wheel.platforms))
        self._external = {
            stem(str(line).split()[0])
            for line in wheel.metadata.get_all("Requires-External", [])
            if str(line).strip()
        }
        self._folders = {
            path: self._search(path, binary) for path, binary in wheel.binaries.items()
        }
        self._companions = companions(wheel)
        self._inherit()

    def links(self) -> Iterator[Link]:
        for path, binary in self._wheel.binaries.items():
            for name in binary.needed:
                yield Link(path, name, *self._locate(path, binary, name))

    def _search(self, path: str, binary: Binary) -> set[str]:
        origin = posixpath.dirname(installed(path)) or "."
        if binary.system == "windows":
            return {origin}
        entries = (entry for entry in binary.search_path if ORIGIN.match(entry))
        return {posixpath.normpath(ORIGIN.sub(lambda _: origin, entry, 1)) for entry in entries}

    def _find(self, path: str, name: str) -> str | None:
        origin = posixpath.dirname(installed(path)) or "."
        if ORIGIN.match(name):
            candidates = [ORIGIN.sub(lambda _: origin, name, 1)]
        elif self._wheel.binaries[path].system == "macos" and not name.startswith("@rpath/"):
            candidates = []
        else:
            candidates = [
                f"{folder}/{name.removeprefix('@rpath/')}" for folder in sorted(self._folders[path])
            ]
        found = (
            self._files.get(self._fold(posixpath.normpath(candidate))) for candidate in candidates
        )
        return next(filter(None, found), None)

    def _inherit(self) -> None:
        """Add to each library's search path the folders that it inherits from its loaders."""
        binaries = self._wheel.binaries
        pending = collections.deque(binaries)
        while pending:
            binary = binaries[path := pending.popleft()]
            loaded = {
                library for name in binary.needed if (library := self._find(path, name)) in binaries
            }
            # Even if a binary does not pass its search path on, a library that it loads can use the
            # other libraries that it has loaded.
            beside = {posixpath.dirname(installed(str(library))) or "." for library in loaded}
            passed = self._folders[path] if binary.passes_search_path else beside
            for library in map(str, loaded):
                if not passed <= self._folders[library]:
                    self._folders[library] |= passed
                    pending.append(library)

    def _locate(self, path: str, binary: Binary, name: str) -> tuple[Location, str | None]:
        wheel = self._wheel
        if found := self._find(path, name):
            return "wheel", found
        if self._is_system_library(binary, name):
            return "system", None
        if comes_with_driver(name):
            return "driver", None
        loads = "loads libraries" in wheel.python_traits
        if found := self._by_name.get(self._fold(posixpath.basename(name))):
            # Once Python code has loaded a library by its path, the loader reuses it for any binary
            # that needs its name. Windows has no RPATH, so there even gpuwheel's own wheels rely on
            # that.
            trusted = binary.system == "windows" or not (self._strict or name.startswith("/"))
            return "wheel" if loads and trusted else "misplaced", found
        if stem(name) in self._external:
            return "external", None
        searches_outside = any(
            folder.partition("/")[0] not in self._tops for folder in self._folders[path]
        )
        if packages := [package for package in wheel.requirements if self._provides(package, name)]:
            # Importing a framework loads its own libraries and those of its dependencies.
            reached = (
                searches_outside
                or loads
                or any(re.match("torch|jax|tensorrt", package) for package in packages)
            )
            return "dependency" if reached else "unreachable", ", ".join(packages)
        tops = {
            folder.partition("/")[0].removesuffix(".libs").replace("_", "-").lower()
            for folder in self._folders[path]
        }
        if packages := sorted(tops.intersection(wheel.requirements)):
            return "dependency", ", ".join(packages)
        if name in self._outside:
            return "external", None
        if self._companions and self._companion_may_have(path, binary, name):
            return "dependency", ", ".join(self._companions)
        return "missing", None

    def _companion_may_have(self, path: str, binary: Binary, name: str) -> bool:
        """Tell whether the loader would find a library that a companion puts into the package."""
        # These come from their vendors, and a project that bundles one gives it another name.
        if runtime_backend(name) or OPENMP.fullmatch(stem(name)) or TORCH.fullmatch(stem(name)):
            return False
        if ORIGIN.match(name):
            return True
        is_searched = name.startswith("@rpath/") if binary.system == "macos" else "/" not in name
        return is_searched and any(not folder.startswith("..") for folder in self._folders[path])

    def _provides(self, package: str, name: str) -> bool:
        # A framework that only an extra requires cannot be the wheel's source of a vendor's
        # runtime.
        optional = not self._wheel.always_requires(package)
        if optional and re.match("torch|jax", package) and not TORCH.fullmatch(stem(name)):
            return False
        return may_provide(package, name)

    def _is_system_library(self, binary: Binary, name: str) -> bool:
        if binary.system == "windows":
            return is_part_of_windows(name)
        if binary.system == "macos":
            return name.startswith(("/usr/lib/", "/System/"))
        return name in self._system or bool(
            re.match(r"ld(-linux|-musl|64\.so)|libc\.(musl-|so$)", name)
        )
