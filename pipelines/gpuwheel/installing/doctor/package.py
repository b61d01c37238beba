"""Reads an installed package, with the distributions that it was split into, as one wheel."""

import csv
import email
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from email.message import Message
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from gpuwheel.checks.metadata import importable
from gpuwheel.checks.wheel import Member, Wheel, read_file
from gpuwheel.errors import UsageError, suggest
from gpuwheel.installing.environment import Environment

#: The files that may hold code or load it. Headers and data can be far more.
_TELLING = re.compile(
    r"(?i)\.(py|so(\.[\d.]+)?|pyd|dll|dylib|spv|cubin|fatbin|ptx|hsaco|co|metal|metallib)$"
)
_PLATFORMS = {"Linux": "linux_{}", "Windows": "win_{}", "macOS": "macosx_11_0_{}"}


@dataclass(frozen=True)
class Package:
    """An installed package."""

    name: str
    #: The version of each of its distributions, its own first.
    versions: Mapping[str, str]
    wheel: Wheel
    #: Where each member is.
    files: Mapping[str, Path]
    imports: list[str]
    #: The pins between its distributions that do not hold.
    broken_pins: list[Requirement]
    #: The other distributions that have installed some of the same files.
    clashes: list[str]


def read_package(text: str, environment: Environment) -> Package:
    """Read the package that has this name, or that is imported by it."""
    installed, system = environment.distributions(), environment.facts["system"]
    name = _distribution_named(text, installed, environment)
    wheels = {name: _metadata(name, *installed[name], system)}
    broken = []
    for wheel in (pending := [wheels[name]]):
        for other, requirements in wheel.requirements.items():
            if other in installed and other not in wheels and _is_part(other, name, installed):
                wheels[other] = _metadata(other, *installed[other], system)
                pending.append(wheels[other])
                version = installed[other][0]
                if not any(own.specifier.contains(version, True) for own in requirements):
                    broken.append(requirements[0])
    files = dict(pair for own in wheels for pair in _files(installed[own][1]))
    clashes = [
        other
        for other, (_, folder) in installed.items()
        if other not in wheels
        and other.partition("-")[0] == name.partition("-")[0]
        and any(_TELLING.search(path) and path in files for path, _ in _files(folder))
    ]
    members = {path: _member(path, file) for path, file in files.items() if file.is_file()}
    return Package(
        name,
        {own: installed[own][0] for own in wheels},
        replace(wheels[name], members=members, metadata=_joined(pending, name)),
        files,
        importable(list(members)),
        broken,
        clashes,
    )


def _joined(parts: Sequence[Wheel], name: str) -> Message:
    """Return the whole's metadata. A part that is not installed does nothing for the package."""
    joined = Message()
    for extra in parts[0].metadata.get_all("Provides-Extra", []):
        joined["Provides-Extra"] = extra
    own = tuple({name, *(parse_wheel_filename(part.file_name)[0] for part in parts)})
    for part in parts:
        for library in part.metadata.get_all("Requires-External", []):
            joined["Requires-External"] = library
        for other, requirements in part.requirements.items():
            for requirement in () if other.startswith(own) else requirements:
                joined["Requires-Dist"] = str(requirement)
    return joined


def _distribution_named(
    text: str, installed: Mapping[str, tuple[str, Path]], environment: Environment
) -> str:
    if (name := canonicalize_name(text.strip().partition("[")[0])) in installed:
        return name
    module = name.replace("-", "_")
    for other, (_, folder) in sorted(installed.items()):
        if any(
            re.match(rf"{re.escape(module)}(/__init__)?\.", path.lower())
            for path, _ in _files(folder)
        ):
            return other
    related = [other for other in installed if other.startswith(f"{name}-")]
    if len(related) == 1:
        return related[0]
    guess = suggest(name, installed).partition("Choose from")[0]
    raise UsageError(
        f"{environment.python} has no package '{text.strip()}'.",
        f"{guess}To look into another environment, activate it or give it with --python.",
    )


def _is_part(other: str, name: str, installed: Mapping[str, tuple[str, Path]]) -> bool:
    """jaxlib and demo-vulkan are parts of jax and demo, but torch is no part of torch-cluster."""
    is_base = name.startswith(f"{other}-") and installed[other][0] == installed[name][0]
    return other.startswith(name) or is_base


def _metadata(name: str, version: str, folder: Path, system: str) -> Wheel:
    """Return a wheel with no members yet. Its tag is the machine's, since it is installed there."""
    machine = system.rpartition(" ")[2]
    machine = "amd64" if system == "Windows x86_64" else machine
    platform = _PLATFORMS.get(system.partition(" ")[0], "any").format(machine)
    text = _text(folder / "METADATA")
    file_name = f"{name.replace('-', '_')}-{version}-py3-none-{platform}.whl"
    return Wheel(file_name, {}, (folder.name,), email.message_from_string(text), Message(), ())


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    rows = csv.reader(_text(folder / "RECORD").splitlines())
    return ((row[0], folder.parent / row[0]) for row in rows if row)


def _member(path: str, file: Path) -> Member:
    return read_file(path, file) if _TELLING.search(path) else Member("", 0)


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
