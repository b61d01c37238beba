"""Writes the smallest DLLs for x86-64: one section, no entry point, and no address to relocate."""

import struct
from collections.abc import Mapping

#: The address of the one section.
SECTION = 0x1000
_HEADERS = 0x200
_EXPORTS = struct.Struct("<12xIIIIIII")
_CODE, _DATA = 0x60000020, 0xC0000040


def export_table(name: str, functions: Mapping[str, int | str], start: int) -> bytes:
    """Return the table for the address `start`. A function is an address, or another DLL's."""
    names, count = sorted(functions), len(functions)
    addresses = start + _EXPORTS.size
    pointers, ordinals, first_text = (addresses + size * count for size in (4, 8, 10))
    texts = bytearray()

    def placed(text: str) -> int:
        texts.extend(content := text.encode() + b"\0")
        return first_text + len(texts) - len(content)

    head = _EXPORTS.pack(placed(name), 1, count, count, addresses, pointers, ordinals)
    targets = [own if isinstance(own := functions[key], int) else placed(own) for key in names]
    numbers = [*targets, *map(placed, names), *range(count)]
    return head + struct.pack(f"<{2 * count}I{count}H", *numbers) + texts


def dll(content: bytes, exports: tuple[int, int], imports: tuple[int, int] = (0, 0)) -> bytes:
    """Return a DLL whose section has these tables, each given as its address and size.

    The loader writes into a table of imports, so a DLL that has one can hold no code.
    """
    used, has_imports = len(content), any(imports)
    body = content.ljust(used + -used % _HEADERS, b"\0")
    optional = struct.pack(
        "<H2xI12xIQII6H4xII4xHH4Q4x5I112x",
        *(0x20B, 0 if has_imports else len(body), SECTION, 0x180000000, SECTION, _HEADERS),
        *(6, 0, 0, 0, 6, 0, SECTION + used + -used % SECTION, _HEADERS, 3, 0x100),
        *(1 << 20, SECTION, 1 << 20, SECTION, 16, *exports, *imports),
    )
    head = struct.pack("<2s58xI4sHH12xHH", b"MZ", 64, b"PE\0\0", 0x8664, 1, len(optional), 0x2022)
    title, kind = (b".data", _DATA) if has_imports else (b".text", _CODE)
    section = struct.pack("<8sIIII12xI", title, used, SECTION, len(body), _HEADERS, kind)
    return (head + optional + section).ljust(_HEADERS, b"\0") + body
