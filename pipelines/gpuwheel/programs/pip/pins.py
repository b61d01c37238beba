"""Holds the wheels that pip has chosen against the files that a lock or a record pins."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from packaging.utils import parse_sdist_filename, parse_wheel_filename


class Pin(TypedDict):
    """A wheel or an sdist."""

    name: str
    sha256: str


def name_and_version(file: str) -> tuple[str, str]:
    """Return the release that a file belongs to, or raise ValueError."""
    name, version, *_ = (parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename)(
        file
    )
    return name, str(version)


def constraints(pins: Iterable[Pin]) -> list[str]:
    """Return a line for each pinned release."""
    return sorted({"==".join(name_and_version(pin["name"])) for pin in pins})


def by_hash(file: Pin, pins: Sequence[Pin]) -> str | None:
    """Return the requirement to fetch in a file's place, if its release is pinned to other files.

    An index may add a file to a release, and a wheel that pip builds from an sdist is a new file.
    """
    release = name_and_version(file["name"])
    hashes = [pin["sha256"] for pin in pins if name_and_version(pin["name"]) == release]
    if not hashes or file["sha256"] in hashes:
        return None
    return "==".join(release) + "".join(f" --hash=sha256:{sha256}" for sha256 in hashes)


def unpinned(files: Iterable[Pin], pins: Iterable[Pin]) -> list[str]:
    """Return the names of the packages that no pin covers."""
    pinned = {name_and_version(pin["name"])[0] for pin in pins}
    return sorted({name_and_version(file["name"])[0] for file in files} - pinned)
