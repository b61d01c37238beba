"""Reads Mach-O, the binary format of macOS."""

import dataclasses
import struct
from typing import Any

from macholib import mach_o
from macholib.MachO import MachO

from gpuwheel.checks.binary import (
    MAX_TABLE_BYTES,
    Binary,
    CorruptError,
    Symbols,
    signs_in,
    symbols_of,
)
from gpuwheel.checks.content import Content
from gpuwheel.checks.formats.macho_signature import signature_matches

_MACHINES = {0x1000007: "x86_64", 0x100000C: "arm64"}
_LOADED = {mach_o.MH_DYLIB, mach_o.MH_BUNDLE, mach_o.MH_EXECUTE}
_NEEDS = {mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB}
#: A symbol's name, its type and its description.
_SYMBOL = struct.Struct("<IBxH8x")
_DEBUGGING, _KIND, _EXTERNAL, _WEAK_IMPORT = 0xE0, 0x0E, 0x01, 0x40


class _Headers:
    """A file for macholib that caps each read, since macholib keeps every section's bytes."""

    def __init__(self, content: Content) -> None:
        self._content, self._position = content, 0

    def seek(self, offset: int, whence: int = 0) -> None:
        self._position = (0, self._position, self._content.size)[whence] + offset

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        data = self._content.read(self._position, min(size, 1 << 16))
        self._position += len(data)
        return data


def read(content: Content) -> Binary | None:
    """Return None for a file that the loader never sees, such as an object or an archive."""
    if (
        content.read(0, 1) == b"\xca"
        and content.read(int.from_bytes(content.read(16, 4)), 2) == b"!<"
    ):
        return None
    try:
        # macholib's constructor accepts only a path, so it is bypassed.
        macho = MachO.__new__(MachO)
        macho.filename, macho.headers, macho.allow_unknown_load_commands = "it", [], True
        macho.load(_Headers(content))
        slices = [
            _slice(header, content) for header in macho.headers if header.header.filetype in _LOADED
        ]
    # On bad input, macholib raises anything from OSError to struct.error.
    except Exception as error:
        raise CorruptError(str(error) or type(error).__name__) from None
    if not slices:
        return None
    return dataclasses.replace(
        slices[0],
        machines=tuple(binary.machines[0] for binary in slices),
        least_system={
            name: least for binary in slices for name, least in binary.least_system.items()
        },
        code=tuple(piece for binary in slices for piece in binary.code),
        mapped=tuple(piece for binary in slices for piece in binary.mapped),
        imports=frozenset().union(*(binary.imports for binary in slices)),
        unsigned=any(binary.unsigned for binary in slices),
        stale_signatures=tuple(name for binary in slices for name in binary.stale_signatures),
    )


def _slice(header: Any, content: Content) -> Binary:
    def commands(*kinds: int) -> list[tuple[Any, Any]]:
        return [(fields, data) for load, fields, data in header.commands if load.cmd in kinds]

    def texts(*kinds: int) -> tuple[str, ...]:
        return tuple(
            data.partition(b"\0")[0].decode(errors="replace") for _, data in commands(*kinds)
        )

    machine = _MACHINES.get(header.header.cputype, hex(header.header.cputype))
    least = [fields.minos for fields, _ in commands(mach_o.LC_BUILD_VERSION)]
    least += [fields.version for fields, _ in commands(mach_o.LC_VERSION_MIN_MACOSX)]
    segments = commands(mach_o.LC_SEGMENT_64)
    sections = [section for _, data in segments for section in data]
    code = [
        (header.offset + section.offset, section.size)
        for section in sections
        if section.sectname.startswith(b"__text\0")
    ]
    names = table = b""
    for fields, _ in commands(mach_o.LC_SYMTAB)[:1]:
        names = content.read(header.offset + fields.stroff, min(fields.strsize, MAX_TABLE_BYTES))
        length = min(fields.nsyms * _SYMBOL.size, MAX_TABLE_BYTES)
        table = content.read(header.offset + fields.symoff, length)
    symbols, signatures = _symbols(names, table), commands(mach_o.LC_CODE_SIGNATURE)[:1]
    is_stale = not all(
        signature_matches(content, header.offset, fields.dataoff) for fields, _ in signatures
    )
    truncated = any(
        header.offset + segment.fileoff + segment.filesize > content.size for segment, _ in segments
    )
    return Binary(
        system="macos",
        machines=(machine,),
        is_library=header.header.filetype != mach_o.MH_EXECUTE,
        soname=next((name.rpartition("/")[2] for name in texts(mach_o.LC_ID_DYLIB)), None),
        needed=texts(*_NEEDS),
        search_path=texts(mach_o.LC_RPATH),
        passes_search_path=True,
        least_system={machine: divmod(int(least[0]) >> 8, 256)} if least else {},
        code=tuple(code) if machine == "x86_64" else (),
        mapped=tuple(
            (header.offset + segment.fileoff, segment.filesize, segment.vmaddr)
            for segment, _ in segments
        ),
        debug_bytes=sum(
            section.size for section in sections if section.segname.startswith(b"__DWARF")
        ),
        signs=signs_in(names),
        imports=symbols.imports,
        own_exports=symbols.own_exports,
        damage="a segment ends past the end of the file" if truncated else None,
        unsigned=machine == "arm64" and not signatures,
        stale_signatures=(machine,) if is_stale else (),
    )


def _symbols(names: bytes, table: bytes) -> Symbols:
    entries = _SYMBOL.iter_unpack(table[: len(table) - len(table) % _SYMBOL.size])
    # Mach-O puts an underscore before each name.
    return symbols_of(
        names,
        (
            (name + 1, bool(kind & _KIND))
            for name, kind, description in entries
            if kind & (_DEBUGGING | _EXTERNAL) == _EXTERNAL
            and (kind & _KIND or not description & _WEAK_IMPORT)
        ),
    )
