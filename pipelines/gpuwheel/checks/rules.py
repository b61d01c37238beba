"""The rules. Each yields the file and the message of every fault of its kind."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from typing import Literal, TypedDict

from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, canonicalize_version, parse_wheel_filename

from gpuwheel.checks.wheel import Wheel

Faults = Iterator[tuple[str, str]]


class Finding(TypedDict):
    rule: str
    severity: Literal["error", "warning"]
    file: str
    message: str


def check_wheel(wheel: Wheel, outside: Collection[str]) -> list[Finding]:
    """Apply every rule. `outside` names the libraries that the system or the driver provides."""
    rules: dict[str, Callable[[], Faults]] = {
        "identity": lambda: _identity(wheel),
        "record": lambda: _record(wheel),
        "missing-library": lambda: _missing_libraries(wheel, outside),
        "duplicate-library": lambda: _duplicate_libraries(wheel),
        "builder-path": lambda: _builder_paths(wheel),
    }
    return [
        {"rule": name, "severity": "error", "file": file, "message": message}
        for name, rule in rules.items()
        for file, message in rule()
    ]


def _identity(wheel: Wheel) -> Faults:
    if len(wheel.dist_info) != 1:
        yield wheel.file_name, f"it has {len(wheel.dist_info)} .dist-info folders instead of one"
        return
    name, version, _, tags = parse_wheel_filename(wheel.file_name)
    folder = wheel.dist_info[0]
    claims = {
        folder: folder.removesuffix(".dist-info").rpartition("-")[::2],
        f"{folder}/METADATA": (wheel.metadata.get("Name", ""), wheel.metadata.get("Version", "")),
    }
    for file, (its_name, its_version) in claims.items():
        same_version = canonicalize_version(its_version) == canonicalize_version(version)
        if canonicalize_name(its_name) != name or not same_version:
            yield file, f"it says {its_name} {its_version}, and the file name {name} {version}"
    listed = wheel.wheel.get_all("Tag", [])
    if {tag for line in listed for tag in parse_tag(line.strip())} != tags:
        yield f"{folder}/WHEEL", f"its tags ({', '.join(listed)}) are not the file name's"


def _record(wheel: Wheel) -> Faults:
    rows = {row[0]: row[1:] for row in wheel.record}
    for path in sorted(rows.keys() - wheel.members.keys()):
        yield path, "RECORD lists it, but the wheel does not hold it"
    for path, member in wheel.members.items():
        if re.fullmatch(r"[^/]+\.dist-info/RECORD(\.jws|\.p7s)?", path):
            continue
        if path not in rows:
            yield path, "RECORD does not list it"
        elif rows[path] != (member.hash, str(member.size)):
            yield path, "its hash or size is not the one in RECORD"


def _missing_libraries(wheel: Wheel, outside: Collection[str]) -> Faults:
    for path, member in wheel.members.items():
        if member.elf:
            origin = posixpath.dirname(path) or "."
            folders = [re.sub(r"\$\{?ORIGIN\}?", origin, each) for each in member.elf.search_path]
            for name in member.elf.needed:
                places = (posixpath.normpath(f"{folder}/{name}") for folder in folders)
                if name not in outside and not any(place in wheel.members for place in places):
                    yield path, f"it needs {name}, which is not on its RPATH or the system's own"


def _duplicate_libraries(wheel: Wheel) -> Faults:
    first: dict[str, str] = {}
    for path, member in wheel.members.items():
        is_library = member.elf and member.elf.has_code and member.elf.soname
        if is_library and (original := first.setdefault(member.hash, path)) != path:
            yield path, f"it is a second copy of {original}"


def _builder_paths(wheel: Wheel) -> Faults:
    for path, member in wheel.members.items():
        for entry in member.elf.search_path if member.elf else ():
            if not entry.startswith(("$ORIGIN", "${ORIGIN}")):
                yield path, f"its RPATH has '{entry}', which is no place in the wheel"
