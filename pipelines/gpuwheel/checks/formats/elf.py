"""Reads ELF, the format of Linux's libraries and programs.

`read` gives the rules all that they look at. `read_elf` reads only how a file is linked, which is
quicker, and is all that repair and the smoke test need.
"""

import io
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from gpuwheel.checks.binary import MAX_TABLE_BYTES, Binary, CorruptError, signs_in
from gpuwheel.checks.content import Content
from gpuwheel.checks.formats.elf_constructors import flushes_to_zero
from gpuwheel.checks.formats.elf_symbols import read_symbols

_MACHINES = {
    "EM_386": "i686",
    "EM_AARCH64": "aarch64",
    "EM_ARM": "armv7l",
    "EM_LOONGARCH": "loongarch64",
    "EM_PPC64": "ppc64le",
    "EM_RISCV": "riscv64",
    "EM_S390": "s390x",
    "EM_X86_64": "x86_64",
}
_GPU_MACHINES = {"EM_AMDGPU", "EM_CUDA"}
_SEGMENT_EXECUTES, _SECTION_EXECUTES, _PAGE, _LARGE_PAGE = 1, 4, 4096, 65536
#: On these processors, glibc takes a file with no PT_GNU_STACK to need an executable stack.
_STACK_EXECUTES_BY_DEFAULT = {"x86_64", "i686"}
#: At most this many segments, sections or dynamic tags are read.
_MAX_ENTRIES = 4096


@dataclass(frozen=True)
class Elf:
    """What the dynamic loader reads of an executable or a shared library."""

    soname: str | None
    needed: tuple[str, ...]
    #: Its RUNPATH, or its RPATH if it has no RUNPATH.
    search_path: tuple[str, ...]
    #: False for a library that only forwards to another.
    has_code: bool
    #: Its processor, named as in a wheel's tag.
    machine: str


def read_elf(file: IO[bytes]) -> Elf | None:
    """Return None for a file that is not ELF, or that the loader never sees, such as an object."""
    if file.read(4) != b"\x7fELF" or not _is_loadable(elf := ELFFile(file)):
        return None
    tags = _tags(_dynamic_segment(_segments(elf)))
    return _linkage(elf, tags, has_code=elf.get_section_by_name(".text") is not None)


def find_elves(folder: Path) -> dict[Path, Elf]:
    """Return every executable and shared library below `folder`, sorted by path."""
    found = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            with path.open("rb") as file:
                if elf := read_elf(file):
                    found[path] = elf
    return found


def read(content: Content) -> Binary | None:
    """Return None for a file that the loader never sees, such as an object or a GPU's code."""
    try:
        content.file.seek(0)
        return _read(ELFFile(content.file), content)
    # On bad input, pyelftools raises anything from AssertionError to OverflowError.
    except Exception as error:
        raise CorruptError(str(error) or type(error).__name__) from None


def exports_of(file: IO[bytes]) -> frozenset[str]:
    """Return a library's `own_exports`, without reading the rest of it."""
    elf, content = ELFFile(file), Content(file, file.seek(0, io.SEEK_END))
    sections = list(itertools.islice(elf.iter_sections(), _MAX_ENTRIES))
    return read_symbols(elf, sections, _symbol_names(sections, content), content).own_exports


def _is_loadable(elf: ELFFile) -> bool:
    return elf["e_type"] in {"ET_DYN", "ET_EXEC"} and elf["e_machine"] not in _GPU_MACHINES


def _segments(elf: ELFFile) -> list[Any]:
    return list(itertools.islice(elf.iter_segments(), _MAX_ENTRIES))


def _dynamic_segment(segments: list[Any]) -> DynamicSegment | None:
    return next((segment for segment in segments if isinstance(segment, DynamicSegment)), None)


def _tags(dynamic: DynamicSegment | None) -> list[Any]:
    return list(itertools.islice(dynamic.iter_tags(), _MAX_ENTRIES)) if dynamic else []


def _tag_values(tags: list[Any], name: str) -> list[str]:
    return [getattr(tag, name) for tag in tags if tag["d_tag"] == f"DT_{name.upper()}"]


def _linkage(elf: ELFFile, tags: list[Any], *, has_code: bool) -> Elf:
    paths = _tag_values(tags, "runpath") or _tag_values(tags, "rpath")
    return Elf(
        soname=next(iter(_tag_values(tags, "soname")), None),
        needed=tuple(_tag_values(tags, "needed")),
        search_path=tuple(entry for path in paths for entry in path.split(":")),
        has_code=has_code,
        machine=_MACHINES.get(elf["e_machine"], str(elf["e_machine"])),
    )


def _read(elf: ELFFile, content: Content) -> Binary | None:
    if not _is_loadable(elf):
        return None
    segments = _segments(elf)
    sections = list(itertools.islice(elf.iter_sections(), _MAX_ENTRIES))
    dynamic = _dynamic_segment(segments)
    if dynamic and not dynamic["p_filesz"]:
        return None  # The file holds only debugging information.
    tags = _tags(dynamic)

    def segments_of(kind: str) -> list[Any]:
        return [segment for segment in segments if segment["p_type"] == kind]

    def size(*prefixes: str) -> int:
        return sum(section["sh_size"] for section in sections if section.name.startswith(prefixes))

    code = [
        (section["sh_offset"], section["sh_size"])
        for section in sections
        if section["sh_flags"] & _SECTION_EXECUTES
    ]
    linkage = _linkage(elf, tags, has_code=any(section.name == ".text" for section in sections))
    machine = linkage.machine
    loads, names = segments_of("PT_LOAD"), _symbol_names(sections, content)
    is_library = elf["e_type"] == "ET_DYN" and not segments_of("PT_INTERP")
    symbols = read_symbols(elf, sections, names, content)
    return Binary(
        system="linux",
        machines=(machine,),
        is_library=is_library,
        soname=linkage.soname,
        needed=linkage.needed,
        search_path=linkage.search_path,
        passes_search_path=not _tag_values(tags, "runpath"),
        versions=_versions(sections),
        has_code=linkage.has_code,
        code=tuple(code) if machine == "x86_64" else (),
        mapped=tuple((load["p_offset"], load["p_filesz"], load["p_vaddr"]) for load in loads),
        debug_bytes=size(".debug_", ".zdebug_"),
        symbol_bytes=size(".symtab", ".strtab"),
        signs=signs_in(names),
        imports=symbols.imports,
        own_exports=symbols.own_exports,
        damage=_damage(loads, tags, content),
        executable_stack=_executable_stack(
            segments_of("PT_GNU_STACK"), bool(dynamic) and machine in _STACK_EXECUTES_BY_DEFAULT
        ),
        fits_large_pages=_fits_large_pages(loads, is_library=is_library),
        flushes_to_zero=flushes_to_zero(machine, loads, tags, content),
    )


def _executable_stack(stacks: list[Any], by_default: bool) -> str | None:
    if not stacks and by_default:
        return "it has no PT_GNU_STACK header, which glibc takes as asking for an executable stack"
    # glibc obeys the last of several.
    asks = stacks and stacks[-1]["p_flags"] & _SEGMENT_EXECUTES
    return "it asks for an executable stack" if asks else None


def _fits_large_pages(loads: list[Any], *, is_library: bool) -> bool:
    # Before 2.35, glibc also refuses a library that declares a smaller alignment than a page.
    return not any(
        (load["p_vaddr"] - load["p_offset"]) % _LARGE_PAGE
        or (is_library and load["p_align"] % _LARGE_PAGE)
        for load in loads
    )


def _symbol_names(sections: list[Any], content: Content) -> bytes:
    for section in sections:
        if section.name == ".dynstr":
            return content.read(section["sh_offset"], min(section["sh_size"], MAX_TABLE_BYTES))
    return b""


def _versions(sections: list[Any]) -> dict[str, tuple[str, ...]]:
    found = {}
    for section in sections:
        if isinstance(section, GNUVerNeedSection):
            for library, versions in itertools.islice(section.iter_versions(), 256):
                names = (str(version.name) for version in itertools.islice(versions, 256))
                found[str(library.name)] = tuple(names)
    return found


def _damage(loads: list[Any], tags: list[Any], content: Content) -> str | None:
    """Return why the loader would reject a file with these PT_LOAD segments, if it would."""
    if not loads:
        return "it has nothing to load"
    for load in loads:
        if (load["p_vaddr"] - load["p_offset"]) % _PAGE:
            return "a segment's address and offset are not aligned"
        if load["p_filesz"] and load["p_offset"] + load["p_filesz"] > content.size:
            return "a segment ends past the end of the file"
    for address in (tag["d_ptr"] for tag in tags if tag["d_tag"] in {"DT_STRTAB", "DT_SYMTAB"}):
        if not any(0 <= address - load["p_vaddr"] < load["p_filesz"] for load in loads):
            return "its table of symbols lies outside what is loaded"
    return None
