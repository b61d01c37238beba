"""Groups an index's wheels into offers: one release for one backend, with what it needs."""

import collections
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuwheel.config.torch import RELEASE_WORD
from gpuwheel.installing.conditions import CPU_LEVELS, Condition, numbers
from gpuwheel.installing.labels import backend_title, specs_of, without_suffix
from gpuwheel.installing.listing import Listed

_MINORS = range(8, 20)
#: AVX-512 is so often missing that, while the processor is unknown, even older CUDA ranks higher.
_CPU_DOUBT = {"avx": 1, "avx2": 2, "avx512": 60}


@dataclass(frozen=True)
class Offer:
    """The wheels that differ only in their Python, and that one command therefore installs."""

    #: The name that users know, which is the same for all the backends.
    package: str
    wheels: tuple[Listed, ...]
    #: One wheel of each package that these require from the index, such as a plugin's base.
    partners: tuple[Listed, ...]
    conditions: tuple[Condition, ...]

    @property
    def first(self) -> Listed:
        """One of the wheels, for all that they share."""
        return self.wheels[0]

    @property
    def title(self) -> str:
        """Such as CUDA 12.6."""
        return backend_title(self.first.label)

    @property
    def release(self) -> str:
        """The version without a backend's label."""
        return self.first.version.public

    @property
    def has_failed(self) -> bool:
        """Whether the wheels, or one that they require, have failed a test."""
        return any(wheel.has_failed for wheel in (self.first, *self.partners))


def package_of(wheel: Listed) -> str:
    """Return the name that users know. A wheel has its backend in its version or in its name."""
    return wheel.project if wheel.version.local else without_suffix(wheel.project, wheel.label)


class Catalogue:
    """The offers of one index."""

    def __init__(self, wheels: Iterable[Listed]) -> None:
        self._packages = collections.defaultdict[str, list[Listed]](list)
        self._releases = collections.defaultdict[
            tuple[str, str, tuple[str, ...]], dict[Version, list[Listed]]
        ](dict)
        for wheel in wheels:
            self._packages[package_of(wheel)].append(wheel)
            releases = self._releases[wheel.project, wheel.label, wheel.systems]
            releases.setdefault(wheel.version, []).append(wheel)
        self._newest = functools.cache(self._find_newest)

    @property
    def packages(self) -> list[str]:
        """The packages' names, the shortest first, since that is usually the main one."""
        return sorted(self._packages, key=lambda name: (len(name), name))

    def offers(self, package: str) -> list[Offer]:
        """Return a package's offers: the newest first, and of equally good ones the preferred."""
        groups = collections.defaultdict[object, list[Listed]](list)
        for wheel in self._packages[package]:
            alike = wheel.systems, wheel.least, wheel.cpu, wheel.abilities, wheel.has_failed
            groups[wheel.project, wheel.version, wheel.label, *alike].append(wheel)
        offers = [self._offer(package, wheels) for wheels in groups.values()]
        return sorted(offers, key=_preference, reverse=True)

    def _offer(self, package: str, wheels: Sequence[Listed]) -> Offer:
        found = [wheels]
        for first, *_ in found:
            for requirement in first.requires:
                name = canonicalize_name(requirement.name)
                newest = self._newest(name, requirement.specifier, first.label, first.systems)
                # A plugin's base wheel is among the CPU's.
                if not newest and name == package:
                    newest = self._newest(name, requirement.specifier, "cpu", first.systems)
                if newest and all(others[0].project != name for others in found):
                    found.append(newest)
        pythons = [
            {python for wheel in own for python in _pythons(wheel.tags, wheel.requires_python)}
            for own in found
        ]
        conditions = dict.fromkeys(own for group in found for own in _conditions(group[0]))
        python = _python_condition(frozenset(set.intersection(*pythons)))
        partners = tuple(own[0] for own in found[1:])
        return Offer(package, tuple(wheels), partners, (python, *conditions))

    def _find_newest(
        self, project: str, specifier: SpecifierSet, label: str, systems: tuple[str, ...]
    ) -> list[Listed]:
        releases = {
            version: wheels
            for (name, own_label, own_systems), versions in self._releases.items()
            if (name, own_label) == (project, label) and set(own_systems) & set(systems)
            for version, wheels in versions.items()
        }
        fitting = list(specifier.filter(releases))
        newest = releases[max(fitting)] if fitting else []
        return [wheel for wheel in newest if not wheel.has_failed] or newest


def _preference(offer: Offer) -> tuple[object, ...]:
    wheel = offer.first
    torch = [numbers(release) for release in RELEASE_WORD.findall(wheel.label)]
    toolkits = [numbers(spec.version or "") for spec in specs_of(wheel.label)]
    level = CPU_LEVELS.index(wheel.cpu) if wheel.cpu in CPU_LEVELS else len(CPU_LEVELS)
    return Version(offer.release), torch, max(toolkits, default=[]), level, -len(wheel.label)


def _conditions(wheel: Listed) -> Iterator[Condition]:
    for text in wheel.least:
        name, _, version = text.partition(" ")
        yield Condition(name, f"{text} or later", least=version)
    if wheel.cpu in _CPU_DOUBT:
        enough = CPU_LEVELS[CPU_LEVELS.index(wheel.cpu) :]
        text = f"a processor with {wheel.cpu.upper().replace('512', '-512')}"
        yield Condition("cpu", text, enough, doubt=_CPU_DOUBT[wheel.cpu])
    if torch := _torch_condition(wheel):
        yield torch
        for name, toolkit in specs_of(wheel.label):
            if name in {"cuda", "rocm"}:
                major = (toolkit or "").partition(".")[0] if name == "cuda" else ""
                text = f"a torch for CUDA {major}" if major else "a torch for ROCm"
                yield Condition("torch_build", text, (f"{name}{major}",))


def _torch_condition(wheel: Listed) -> Condition | None:
    for release in RELEASE_WORD.findall(wheel.label):
        return Condition("torch", f"torch {release}", (release,))
    clauses = (
        clause
        for requirement in wheel.requires
        if requirement.name.lower() == "torch" and not requirement.marker
        for clause in requirement.specifier
    )
    for clause in sorted(clauses, key=lambda clause: clause.operator):
        release = ".".join(clause.version.split(".")[:2])
        if clause.operator == "==":
            return Condition("torch", f"torch {release}", (release,))
        if clause.operator == ">=":
            return Condition("torch", f"torch {release} or later", least=release)
    return None


@functools.cache
def _pythons(tags: frozenset[Tag], allowed: SpecifierSet) -> list[str]:
    found = []
    for minor in (minor for minor in _MINORS if f"3.{minor}.99" in allowed):
        for tag in tags:
            match = re.fullmatch(r"(py|cp|pp)3(\d*)", tag.interpreter)
            if not match or (built := int(match[2] or 0)) > minor:
                continue
            threaded = [f"3.{minor}t"] if minor >= 13 else []
            if match[1] == "py":
                found += [f"3.{minor}", *threaded, f"pypy3.{minor}"]
            elif tag.abi == "abi3":
                found.append(f"3.{minor}")
            elif built == minor and match[1] == "pp":
                found.append(f"pypy3.{minor}")
            elif built == minor:
                found += threaded if tag.abi.endswith("t") or tag.abi == "none" else []
                found += [] if tag.abi.endswith("t") else [f"3.{minor}"]
    return found


@functools.cache
def _python_condition(pythons: frozenset[str]) -> Condition:
    ordered = sorted(pythons, key=lambda name: (numbers(name), name))
    usual = [name for name in ordered if name[0].isdigit()] or ordered or ["of no known version"]
    if f"3.{_MINORS[-1]}" in pythons:
        text = f"{usual[0]} or later" + ("" if "t" in "".join(usual) else ", with its GIL")
    else:
        text = " or ".join(filter(None, [", ".join(usual[:-1]), usual[-1]]))
    return Condition("python", f"Python {text}", tuple(ordered))
