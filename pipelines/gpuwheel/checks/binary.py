"""What the rules know of a library or a program, whatever its format."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

System = Literal["linux", "windows", "macos"]

#: Byte signatures to look for in a binary's symbol names, by what finding one of them shows.
SIGNS = {
    "dispatch": (
        *(b"__cpu_model", b"__cpu_indicator_init", b"__intel_cpu_feature", b"cpuinfo_isa"),
        *(b"getauxval", b"get_cpu_capability", b"IsProcessorFeaturePresent", b"sysctlbyname"),
        # FFmpeg's and Arrow's libraries leave the question to a library beside them.
        *(b"get_cpu_flags", b"CpuInfo"),
    ),
    "ggml plugin": (b"ggml_backend_init\0",),
}
#: At most this much is read of a table of symbols, of their names, or of relocations.
MAX_TABLE_BYTES = 64 << 20
#: A name in the form of those of CPython's C interface.
PYTHON_SYMBOL = re.compile(r"_?Py[A-Z_]\w*")
_LONGEST_NAME = 256
_LENT = re.compile(
    rb"_?Py|(aoti_)?torch_|_Z(T[VIS])?N[KRO]*(8pybind11|3c10|4c10d|2at|5torch|6caffe2)"
)


class Symbols(NamedTuple):
    """The symbols of a binary that `Binary` keeps."""

    imports: frozenset[str]
    own_exports: frozenset[str]


class CorruptError(Exception):
    """A binary's headers cannot be read."""


@dataclass(frozen=True)
class Binary:
    """A library or a program."""

    system: System
    #: Its processors, named as in a wheel's tag. Only a Mach-O file can have several.
    machines: tuple[str, ...]
    is_library: bool
    soname: str | None = None
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()
    #: Whether `search_path` also serves the libraries that it loads, when they load others.
    passes_search_path: bool = False
    #: The symbol versions that it needs of each library.
    versions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The oldest macOS that it runs on, by processor.
    least_system: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    #: The version of the linker, if it was Microsoft's.
    linker: tuple[int, int] | None = None
    #: False for a library that only forwards to another.
    has_code: bool = True
    #: The start and length of each piece of x86-64 code.
    code: tuple[tuple[int, int], ...] = ()
    #: The start and length of each piece of the file that such code sees, and its address.
    mapped: tuple[tuple[int, int, int], ...] = ()
    #: The sizes of its debugging sections and its symbol table, which only a debugger reads.
    debug_bytes: int = 0
    symbol_bytes: int = 0
    #: The keys of `SIGNS` whose signatures it has.
    signs: frozenset[str] = frozenset()
    #: The symbols without which it cannot be loaded, as C names them. Long names are cut.
    imports: frozenset[str] = frozenset()
    #: The symbols that it defines itself, although they are named like CPython's or torch's.
    own_exports: frozenset[str] = frozenset()
    #: Why the loader would reject it.
    damage: str | None = None
    #: Why it gets an executable stack, if it does.
    executable_stack: str | None = None
    #: Whether a Linux kernel with pages of 64 KiB can load it.
    fits_large_pages: bool = True
    #: Whether it turns on flush-to-zero as it is loaded.
    flushes_to_zero: bool = False
    unsigned: bool = False
    #: The processors whose code was changed after it was signed.
    stale_signatures: tuple[str, ...] = ()


def system_of(head: bytes) -> System | None:
    """Return the system whose binaries start with these bytes, if there is one."""
    if head.startswith(b"\x7fELF"):
        return "linux"
    if head.startswith(b"MZ"):
        return "windows"
    # A Java class file has the same magic number as a universal binary, but a large number follows.
    universal = head.startswith(b"\xca\xfe\xba\xbe\0\0\0") and head[7:8] < b"\x10"
    return "macos" if universal or head.startswith(b"\xcf\xfa\xed\xfe") else None


def symbols_of(names: bytes, entries: Iterable[tuple[int, bool]]) -> Symbols:
    """Read symbols, each given as its name's offset in `names` and whether it is defined."""
    imports: set[str] = set()
    exports: set[str] = set()
    for start, is_defined in entries:
        if not is_defined or _LENT.match(names, start):
            name = names[start : start + _LONGEST_NAME].partition(b"\0")[0].decode("latin-1")
            (exports if is_defined else imports).add(name)
    return Symbols(frozenset(imports - {""}), frozenset(exports))


def signs_in(names: bytes) -> frozenset[str]:
    """Return the keys of `SIGNS` that have a signature in a table of symbol names."""
    return frozenset(
        sign
        for sign, signatures in SIGNS.items()
        if any(signature in names for signature in signatures)
    )
