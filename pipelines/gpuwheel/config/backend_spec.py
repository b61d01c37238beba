"""Reads the backends that `--backend`, a `when` table or a wheel's version names."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from gpuwheel.backends import backend_names, find_backend
from gpuwheel.errors import UsageError, suggest

_SPEC = re.compile(r"([a-z]+)(?:[-_=:@]{0,2}v?(\d{1,5}(?:\.\d{1,4}){0,2}))?")
_LABEL = re.compile(r"(?<![^.])[a-z]+?(?:\d+(?:\.\d+)?)?(?=torch\d|\.|$)")


class BackendSpec(NamedTuple):
    """A backend, and its toolkit's version if it has one."""

    backend: str
    version: str | None

    @property
    def name(self) -> str:
        """The name of its target and of its lock, such as cuda12.6."""
        return f"{self.backend}{self.version or ''}"


#: The backends of one wheel. There are several where it holds several plugins.
WheelSpecs = tuple[BackendSpec, ...]


def read_backend(word: str, locks: Collection[str] = ()) -> BackendSpec | None:
    """Return the backend that a lower-case word names, or None if it names none.

    The version stays as precise as it was written: absent, major, or major and minor.
    """
    names = {alias: name for name in backend_names() for alias in find_backend(name).aliases}
    match = _SPEC.fullmatch(word)
    if not match or (name := names.get(match[1], match[1])) not in backend_names():
        return None
    version, default = match[2] or "", find_backend(name).default_version or ""
    # Wheels write CUDA 12.6 as cu126. A lock's name can show that the digits are a major version.
    is_major = any(lock.startswith(f"{name}{version}.") for lock in locks)
    if version.isdigit() and len(version) == len(default) - 1 and not is_major:
        version = f"{version[:-1]}.{version[-1]}"
    return BackendSpec(name, ".".join(version.split(".")[:2]) or None)


def choose(words: Sequence[str], locks: Collection[str]) -> list[WheelSpecs]:
    """Return the backends of each wheel. `cuda+vulkan` is one wheel with both."""
    wheels = []
    for word in (name for text in words for name in (backend_names() if text == "all" else [text])):
        specs = {_locked_spec(part, locks) for part in word.split("+")}
        # Every wheel has the CPU backend, so naming it beside another adds nothing.
        specs = {spec for spec in specs if find_backend(spec.backend).lock} or specs
        if len({spec.backend for spec in specs}) < len(specs):
            raise UsageError(
                f"'{word}' would put two versions of one backend in a wheel.",
                "Put a comma between them, for a wheel each.",
            )
        wheels.append(tuple(sorted(specs)))
    return list(dict.fromkeys(wheels))


def choose_one(words: Sequence[str], locks: Collection[str]) -> WheelSpecs:
    """Return the backends that `--backend` gives one finished wheel, which may be none."""
    if len(wheels := choose(words, locks)) > 1:
        raise UsageError("A wheel has one --backend.", "Join its backends with +: cuda+vulkan.")
    return wheels[0] if wheels else ()


def specs_in_version(version: str, locks: Collection[str]) -> WheelSpecs:
    """Return the backends that a wheel's version names after its `+`."""
    specs = []
    for label in _LABEL.findall(version.partition("+")[2]):
        with suppress(UsageError):
            specs.append(_locked_spec(label, locks))
    return tuple(specs)


def version_label(specs: Iterable[BackendSpec]) -> str:
    """Return what follows the `+` in the version of a wheel with these backends."""
    return ".".join(find_backend(spec.backend).label(spec.version) for spec in specs)


def _locked_spec(word: str, locks: Collection[str]) -> BackendSpec:
    """Complete a word's version: none means the default, and a major one its newest lock."""
    if not (spec := read_backend(word, locks)):
        raise UsageError(f"There is no backend '{word}'.", suggest(word, backend_names()))
    name, default = spec.backend, find_backend(spec.backend).default_version
    if not spec.version:
        return BackendSpec(name, default)
    if not default:
        raise UsageError(f"{name} is not chosen by version.", f"Write --backend {name}.")
    if "." in spec.version:
        return spec
    minors = [int(lock.partition(".")[2]) for lock in locks if lock.startswith(f"{spec.name}.")]
    return BackendSpec(name, f"{spec.version}.{max(minors, default=0)}")
