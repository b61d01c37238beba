"""Reads PE, the binary format of Windows."""

import io
import mmap
import re
from collections.abc import Iterable
from typing import Any

import pefile

from gpuwheel.checks.binary import MAX_TABLE_BYTES, PYTHON_SYMBOL, Binary, CorruptError, signs_in
from gpuwheel.checks.content import Content

_MACHINES = {0x14C: "win32", 0x8664: "amd64", 0xAA64: "arm64"}
_DLL, _EXECUTES, _EXPORTS, _IMPORTS = 0x2000, 0x20000000, 0, 1
_PYTHON_DLL = re.compile(rb"(?i)python3\w*\.dll")


def read(content: Content) -> Binary:
    """Read a DLL or a program."""
    try:
        if isinstance(content.file, io.BytesIO):
            return _read(content.file.getvalue(), content)
        with mmap.mmap(content.file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return _read(mapped, content)
    # On bad input, pefile raises other exceptions besides PEFormatError.
    except Exception as error:
        raise CorruptError(str(error).strip("'") or type(error).__name__) from None


def _read(data: bytes | mmap.mmap, content: Content) -> Binary:
    pe = pefile.PE(data=data, fast_load=True)
    pe.parse_data_directories([_IMPORTS])
    imports = getattr(pe, "DIRECTORY_ENTRY_IMPORT", ())
    header, sections = pe.OPTIONAL_HEADER, pe.sections
    exports = header.DATA_DIRECTORY[_EXPORTS]
    names = b"\0".join(symbol.name or b"" for library in imports for symbol in library.imports)
    if exports.Size:
        start = pe.get_offset_from_rva(exports.VirtualAddress)
        names += content.read(start, min(exports.Size, MAX_TABLE_BYTES))
    machine = _MACHINES.get(pe.FILE_HEADER.Machine, hex(pe.FILE_HEADER.Machine))
    code = [
        (section.PointerToRawData, section.SizeOfRawData)
        for section in sections
        if section.Characteristics & _EXECUTES
    ]
    truncated = any(
        section.PointerToRawData + section.SizeOfRawData > content.size for section in sections
    )
    version = header.MajorLinkerVersion, header.MinorLinkerVersion
    return Binary(
        system="windows",
        machines=(machine,),
        is_library=bool(pe.FILE_HEADER.Characteristics & _DLL),
        needed=tuple(library.dll.decode("latin-1") for library in imports),
        linker=version if version[0] == 14 else None,
        has_code=bool(code),
        code=tuple(code) if machine == "amd64" else (),
        mapped=tuple(
            (section.PointerToRawData, section.SizeOfRawData, section.VirtualAddress)
            for section in sections
        ),
        # A section name of more than eight letters is stored as "/" and an offset. Only DWARF's
        # sections have such names.
        debug_bytes=sum(
            section.SizeOfRawData
            for section in sections
            if section.Name.startswith(b"/") and section.IMAGE_SCN_MEM_DISCARDABLE
        ),
        symbol_bytes=pe.FILE_HEADER.NumberOfSymbols * 18,
        signs=signs_in(names),
        imports=_imports(imports),
        damage="a section ends past the end of the file" if truncated else None,
    )


def _imports(libraries: Iterable[Any]) -> frozenset[str]:
    """Return the imported names, without those that only look like CPython's."""
    return frozenset(
        name
        for library in libraries
        for name in (symbol.name.decode("latin-1") for symbol in library.imports if symbol.name)
        if _PYTHON_DLL.fullmatch(library.dll) or not PYTHON_SYMBOL.fullmatch(name)
    )
