"""Compares the CUDA kernels of two wheels: python -m benchmarks.kernels FIRST.whl SECOND.whl.

It reads each kernel's registers, stack and spills from the machine code's own records, and needs
LLVM's llvm-cxxfilt, 18 or later, since GNU's cannot read all of clang's names. The wheels must have
been compiled with -compress-mode, as ggml's are, or uncompressed.
"""

import collections
import io
import re
import statistics
import struct
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

_FATBIN = b"\x50\xed\x55\xba\x01\x00\x10\x00"
#: An entry's kind, the sizes of its header and its payload, and its architecture.
_ENTRY, _MACHINE_CODE = struct.Struct("<H2xIQ12xI"), 2
#: The attributes in `.nv.info` sections, and the annotation of an instruction that spills or fills.
_FRAME_SIZE, _REGISTERS, _ANNOTATIONS, _SPILL = 0x11, 0x2F, 0x55, 1
_IS_KERNEL, _WITH_LENGTH = 0x10, 4
_OUTLIERS = 8


class Usage(NamedTuple):
    """What one kernel takes of a GPU."""

    registers: int
    stack_bytes: int
    spill_instructions: int


#: By architecture and name. Files may each have a static kernel of the same name.
Kernels = dict[tuple[int, str], list[Usage]]


def kernels_in(wheel: Path) -> Kernels:
    """Return every kernel that a wheel has machine code for."""
    with zipfile.ZipFile(wheel) as archive:
        libraries = [name for name in archive.namelist() if re.search(r"\.(so|dll|pyd)\b", name)]
        found = [
            (architecture, *kernel)
            for name in libraries
            for architecture, cubin in _cubins(archive.read(name))
            for kernel in _kernels(cubin)
        ]
    names = "\n".join(name for _, name, _ in found)
    readable = subprocess.check_output(["llvm-cxxfilt"], input=names, text=True).splitlines()
    kernels = collections.defaultdict(list)
    for (architecture, _, usage), name in zip(found, readable, strict=True):
        kernels[architecture, _comparable(name)].append(usage)
    return {key: sorted(usages) for key, usages in kernels.items()}


def _comparable(name: str) -> str:
    """Remove what only the compiler or the system decides, such as which type has 64 bits."""
    namespaces = r"\b(CUB_\d|THRUST_\d|_V_\d|_INTERNAL_)\w*::"
    name = re.sub(namespaces, "", name.replace("long long", "long"))
    return re.sub(r"(?<=\d)(u?)ll\b", r"\1l", name)


def _cubins(content: bytes) -> Iterator[tuple[int, bytes]]:
    for match in re.finditer(re.escape(_FATBIN), content):
        position = match.end() + 8
        end = position + struct.unpack_from("<Q", content, match.end())[0]
        while position < end <= len(content):
            kind, header, size, architecture = _ENTRY.unpack_from(content, position)
            payload = content[position + header : (position := position + header + size)]
            if kind == _MACHINE_CODE and payload.startswith(b"\x7fELF"):
                yield architecture, payload
            elif kind == _MACHINE_CODE:
                yield architecture, zstandard.ZstdDecompressor().decompressobj().decompress(payload)


def _kernels(cubin: bytes) -> Iterator[tuple[str, Usage]]:
    sections = {section.name: section for section in ELFFile(io.BytesIO(cubin)).iter_sections()}
    table = sections[".symtab"]
    assert isinstance(table, SymbolTableSection)
    values = {
        (kind, struct.unpack_from("<I", data)[0]): struct.unpack_from("<4xI", data)[0]
        for kind, data in _attributes(
            sections[".nv.info"].data() if ".nv.info" in sections else b""
        )
        if kind in {_FRAME_SIZE, _REGISTERS}
    }
    raw = table.data()
    for index in (index for kind, index in values if kind == _REGISTERS):
        if raw[index * table["sh_entsize"] + 5] & _IS_KERNEL:
            name = table.get_symbol(index).name
            own = _attributes(sections[f".nv.info.{name}"].data())
            notes = b"".join(data for kind, data in own if kind == _ANNOTATIONS)
            spills = sum(kind == _SPILL for (kind,) in struct.iter_unpack("<I4x", notes))
            yield name, Usage(values[_REGISTERS, index], values[_FRAME_SIZE, index], spills)


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(data):
        form, kind, length = struct.unpack_from("<BBH", data, position)
        length *= form == _WITH_LENGTH
        yield kind, data[position + 4 : (position := position + 4 + length)]


def report(first: Kernels, second: Kernels) -> Iterator[str]:
    """Yield the lines of the comparison."""
    for title, own, other in (("first", first, second), ("second", second, first)):
        alone = sorted(own.keys() - other.keys())
        architectures = sorted({f"sm_{number}" for number, _ in own})
        yield f"{title}: {len(own)} kernels for {', '.join(architectures)}; {len(alone)} only here"
        yield from (f"    {name[:200]}" for _, name in alone[:_OUTLIERS])
    pairs = {
        key[1]: (first[key][-1], second[key][-1]) for key in sorted(first.keys() & second.keys())
    }
    for index, field in enumerate(Usage._fields):
        sides = [[pair[side][index] for pair in pairs.values()] for side in (0, 1)]
        changes = {name: new[index] - old[index] for name, (old, new) in pairs.items()}
        yield ""
        for title, values in zip(("first", "second"), sides, strict=True):
            median, some = statistics.median(values), sum(map(bool, values))
            yield f"{field}, {title}: median {median:g}, total {sum(values)}, in {some} kernels"
        more, fewer = (sum(change * sign > 0 for change in changes.values()) for sign in (1, -1))
        yield f"the second has more in {more} kernels, and fewer in {fewer}"
        for name in sorted(changes, key=changes.__getitem__, reverse=True)[: min(more, _OUTLIERS)]:
            old, new = (usage[index] for usage in pairs[name])
            yield f"    {old:>5} -> {new:<5} {name.partition('>(')[0][:110]}"


if __name__ == "__main__":
    print(*report(*(kernels_in(Path(name)) for name in sys.argv[1:])), sep="\n")
