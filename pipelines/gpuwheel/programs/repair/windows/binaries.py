"""Finds an unpacked wheel's DLLs and programs, and reads what they import."""

from collections.abc import Iterable
from pathlib import Path

_SUFFIXES = {".dll", ".exe", ".pyd"}


def find_binaries(root: Path) -> list[Path]:
    """Return every DLL, program and extension module below `root`, sorted by path."""
    return sorted(path for path in root.rglob("*") if path.suffix in _SUFFIXES and is_pe(path))


def is_pe(path: Path) -> bool:
    """Tell whether a file is in PE, the format of Windows' binaries."""
    with path.open("rb") as file:
        return file.read(2) == b"MZ"


def is_x86_64(path: Path) -> bool:
    """Tell whether a binary is for x86-64."""
    import pefile  # On Linux, the repair program has to put it on the path first.

    with pefile.PE(str(path), fast_load=True) as image:
        return bool(image.FILE_HEADER.Machine == pefile.MACHINE_TYPE["IMAGE_FILE_MACHINE_AMD64"])


def imports(path: Path) -> dict[str, list[str]]:
    """Return the functions that a binary imports, by the lower-case name of their DLL."""
    import pefile

    with pefile.PE(str(path), fast_load=True) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        return {
            entry.dll.decode().lower(): [
                function.name.decode() for function in entry.imports if function.name
            ]
            for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())
        }


def exports(path: Path) -> list[str]:
    """Return the names that a DLL exports."""
    import pefile

    # By default, pefile stops at 8,192 names, and cuts each after 512 bytes.
    pefile.MAX_SYMBOL_NAME_LENGTH = 1 << 16
    with pefile.PE(str(path), fast_load=True, max_symbol_exports=1 << 16) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_EXPORT"]])
        table = getattr(image, "DIRECTORY_ENTRY_EXPORT", None)
        return [symbol.name.decode() for symbol in (table.symbols if table else ()) if symbol.name]


def imported_by_any(binaries: Iterable[Path]) -> set[str]:
    """Return the lower-case names of the DLLs that these binaries import."""
    return {name for binary in binaries for name in imports(binary)}
