"""The format of a test kit: its folders, and the file that says what to test."""

from typing import TypedDict

from gpuwheel.programs.smoke.request import Tests

#: What stands in front of the zip archive.
HEADER = b"#!/usr/bin/env python3\n# This is a test kit of gpuwheel's.\n"
MANIFEST, WHEEL, FILES, COUNTER, PROGRAM = "kit.json", "wheel", "files", "counter", "program"


class Needed(TypedDict):
    """A requirement of the wheel or of its tests."""

    #: As the user would install it.
    text: str
    name: str
    #: Each clause of its version, as an operator and a version.
    clauses: list[tuple[str, str]]
    #: The Pythons that need it.
    pythons: list[str]


class Manifest(TypedDict):
    """A kit holds the program that reads this, so this format needs no version."""

    wheel: str
    sha256: str
    #: `sys.platform` and the spellings of `platform.machine()` that can install the wheel, and the
    #: oldest glibc or macOS that can.
    system: str
    machines: list[str]
    oldest: list[int]
    pythons: list[str]
    #: For a plugin's wheel, the file of its base wheel for each of those Pythons.
    bases: dict[str, str]
    requirements: list[Needed]
    #: The folders, from site-packages, of the vendor's libraries that come from PyPI.
    runtime_folders: list[str]
    require_hardware: bool
    #: One for each of the wheel's backends.
    tests: list[Tests]
    notes: list[str]
