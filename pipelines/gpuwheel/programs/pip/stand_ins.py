"""Wheels with only metadata, which pip resolves against in place of those that a run has built.

A real wheel would make the resolver's step run again after every edit.
"""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict


class StandIn(TypedDict):
    #: The normalised name. A package with a suffix has a stand-in under each of its two names.
    name: str
    version: str
    requires: list[str]


def file_name(stand_in: StandIn) -> str:
    """Return the name of a stand-in's wheel."""
    return f"{_stem(stand_in)}-py3-none-any.whl"


def write_constraints(stand_ins: Sequence[StandIn], folder: Path, more: Sequence[str] = ()) -> Path:
    """Write the wheels, and return a constraints file that names them, and has `more` lines.

    pip takes a constraint's file only if something needs that package, and then asks no index.
    """
    lines = [f"{line}\n" for line in more]
    for stand_in in stand_ins:
        info, wheel = f"{_stem(stand_in)}.dist-info", folder / file_name(stand_in)
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{info}/METADATA", "".join(_metadata(stand_in)))
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
            archive.writestr(f"{info}/RECORD", "")
        lines.append(f"{stand_in['name']} @ {wheel.as_uri()}\n")
    (constraints := folder / "constraints.txt").write_text("".join(lines), "utf-8")
    return constraints


def needs_exact(causes: Sequence[str], stand_ins: Sequence[StandIn]) -> bool:
    """Tell whether a cause of pip's conflict asks for a stand-in's dev or local version."""
    asked = (
        re.search(r" depends on ([\w.-]+)[^;]*[=<>][^;]*(?:\+|dev)", cause) for cause in causes
    )
    names = {_normalised(match[1]) for match in asked if match}
    return any(stand_in["name"] in names for stand_in in stand_ins)


def explained(causes: Sequence[str], stand_ins: Sequence[StandIn]) -> Iterator[str]:
    """Yield the causes of pip's conflict, with each constraint named for what it stands for."""
    versions = {stand_in["name"]: stand_in["version"] for stand_in in stand_ins}
    for cause in causes:
        match = re.match(r"The user requested \(constraint\) ([\w.-]+)", cause)
        if match and match[1] in versions:
            verb = "has" if match[1] == "torch" else "built"
            yield f"This run {verb} {match[1]} {versions[match[1]]}"
        elif match:
            yield f"{cause.rpartition(' ')[2]} is pinned, until `gpuwheel lock` is run again"
        else:
            yield cause


def _metadata(stand_in: StandIn) -> Iterator[str]:
    yield f"Metadata-Version: 2.1\nName: {stand_in['name']}\nVersion: {stand_in['version']}\n"
    yield from (f"Requires-Dist: {requirement}\n" for requirement in stand_in["requires"])
    extras = re.findall(r"""\bextra *== *["']([\w.-]+)""", " ".join(stand_in["requires"]))
    yield from (f"Provides-Extra: {extra}\n" for extra in dict.fromkeys(extras))


def _stem(stand_in: StandIn) -> str:
    return f"{stand_in['name'].replace('-', '_')}-{stand_in['version']}"


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
