"""Reads what the dynamic loader reads of an ELF file."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile


@dataclass(frozen=True)
class Elf:
    """An executable or a shared library."""

    soname: str | None
    needed: tuple[str, ...]
    #: RPATH or RUNPATH, whichever it has.
    search_path: tuple[str, ...]
    #: False for a library that only forwards to another.
    has_code: bool


def read_elf(file: IO[bytes]) -> Elf | None:
    """Return None for a file that is not ELF, or that the loader never sees, such as an object."""
    if file.read(4) != b"\x7fELF":
        return None
    elf = ELFFile(file)
    if elf["e_type"] not in {"ET_DYN", "ET_EXEC"} or elf["e_machine"] in {"EM_AMDGPU", "EM_CUDA"}:
        return None
    tags = [
        tag
        for segment in elf.iter_segments()
        if isinstance(segment, DynamicSegment)
        for tag in segment.iter_tags()
    ]

    def values(name: str) -> list[str]:
        return [getattr(tag, name) for tag in tags if tag["d_tag"] == f"DT_{name.upper()}"]

    paths = values("runpath") or values("rpath")
    return Elf(
        soname=next(iter(values("soname")), None),
        needed=tuple(values("needed")),
        search_path=tuple(entry for path in paths for entry in path.split(":")),
        has_code=elf.get_section_by_name(".text") is not None,
    )


def find_elves(folder: Path) -> dict[Path, Elf]:
    """Return every executable and shared library below `folder`, in order."""
    found = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            with path.open("rb") as file:
                if elf := read_elf(file):
                    found[path] = elf
    return found
