"""Gives a wheel's own DLLs names that no other wheel has.

Windows binds an import to any loaded DLL of that name, so two wheels with a ggml.dll would share
the first.
"""

import os
import struct
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from gpuwheel.programs.pe_writer import SECTION, dll, export_table
from gpuwheel.programs.repair.windows.binaries import exports, find_binaries, imports
from gpuwheel.programs.step import mount, run


def make_private(root: Path, suffix: str, bundled: Collection[Path]) -> None:
    """Rename each DLL that another imports. Its old name, which Python code may open, forwards."""
    needs = {path: imports(path) for path in find_binaries(root)}
    imported = {name for names in needs.values() for name in names}
    # A forwarder's text ends a DLL's name at a dot, so the new name has no other.
    renamed = {
        path: f"{path.stem.replace('.', '_')}_{suffix}.dll"
        for path in needs
        if path.suffix == ".dll" and path.name.lower() in imported and path not in bundled
    }
    names = {path.name.lower(): name for path, name in renamed.items()}
    for path, own in needs.items():
        if changes := [
            word for old in own if old in names for word in ("-change", old, names[old])
        ]:
            command = (sys.executable, "-m", "delvewheel", "replace-needed", *changes, str(path))
            run(*command, env={**os.environ, "PYTHONPATH": str(mount("toolchain") / "site")})
    for path, name in renamed.items():
        functions = exports(path)
        path.rename(path.with_name(name))
        if functions:
            path.write_bytes(forwarder(path.name, name, functions))


def forwarder(name: str, real: str, functions: Sequence[str]) -> bytes:
    """Return a DLL with no code, whose exports are those of `real`.

    It also imports one of them, so that Windows looks for `real` beside it as it is loaded.
    """
    stem = real.removesuffix(".dll")
    table = export_table(name, {function: f"{stem}.{function}" for function in functions}, SECTION)
    table += bytes(-len(table) % 8)
    start = SECTION + len(table)
    lookup, addresses, hint = start + 40, start + 56, start + 72
    wanted = b"\0\0" + functions[0].encode() + b"\0"
    descriptor = struct.pack("<I8xII20x", lookup, hint + len(wanted), addresses)
    thunks = struct.pack("<Q8x", hint) * 2
    body = table + descriptor + thunks + wanted + real.encode() + b"\0"
    return dll(body, (SECTION, len(table)), (start, len(descriptor)))
