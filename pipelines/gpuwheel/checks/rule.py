"""Defines what a rule is, what it looks at, and what it finds."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Literal, NamedTuple, NotRequired, TypedDict

from gpuwheel.checks.gpu_coverage import Coverage, coverage_of
from gpuwheel.checks.gpus import GpuModel
from gpuwheel.checks.linking import Link, link
from gpuwheel.checks.torch_abi import TorchSymbols
from gpuwheel.checks.wheel import Wheel

Severity = Literal["error", "warning"]


class Finding(TypedDict):
    """A violation together with its rule, as it is reported and recorded."""

    rule: str
    severity: Severity
    file: str
    message: str
    #: What a user would see, and what the maintainer can do.
    effect: NotRequired[str]
    fix: NotRequired[str]


class Violation(NamedTuple):
    """What a rule yields for each problem that it finds."""

    severity: Severity
    file: str
    message: str


class AskedBackend(TypedDict):
    """One of a target's GPU backends."""

    backend: str
    architectures: list[str]
    #: Regular expressions for the vendor's own libraries, whose code is not the project's.
    runtimes: list[str]


class Asked(TypedDict, total=False):
    """What a build asked for."""

    backends: list[AskedBackend]
    tag: str
    #: The CPU level, if one was chosen. `custom` allows any level.
    cpu: str | None
    link: str | None


@dataclass(frozen=True)
class Subject:
    """A wheel, and the expectations that the rules compare it with."""

    wheel: Wheel
    #: What the build asked for, or None outside a build.
    asked: Asked | None = None
    #: The libraries that the user is known to provide.
    outside: Collection[str] = ()
    #: The GPU models that the user asked about.
    gpus: Sequence[GpuModel] = ()
    max_size: int | None = None
    #: The builds of torch that it must load beside.
    torches: Sequence[TorchSymbols] = ()

    @functools.cached_property
    def links(self) -> list[Link]:
        """Where each library that a binary needs is found."""
        return link(self.wheel, self.outside, strict=self.asked is not None)

    @functools.cached_property
    def coverage(self) -> dict[GpuModel, Coverage]:
        """Whether the wheel has code for each of `gpus`."""
        return {gpu: coverage_of(self.wheel, gpu) for gpu in self.gpus}


Violations = Iterator[Violation]
Finder = Callable[[Subject], Violations]


@dataclass(frozen=True)
class Rule:
    """One kind of problem. The docstring of `find` describes it in the manual."""

    name: str
    effect: str
    fix: str
    find: Finder


def rule(name: str, *, effect: str, fix: str) -> Callable[[Finder], Rule]:
    """Return a decorator that turns a function into a rule."""
    return lambda find: Rule(name, effect, fix, find)


def error(file: str, message: str) -> Violation:
    """Return a violation that makes the wheel fail for some user."""
    return Violation("error", file, message)


def warning(file: str, message: str) -> Violation:
    """Return a violation that only has a cost, or that may be intended."""
    return Violation("warning", file, message)


def others(files: Sized, words: str) -> str:
    """Return a note such as " (as do 2 more)", for a message that names only one of `files`."""
    return f" ({words} {len(files) - 1} more)" if len(files) > 1 else ""


def megabytes(size: int) -> str:
    """Format a size for a message."""
    return f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size / 1e3:.1f} kB"
