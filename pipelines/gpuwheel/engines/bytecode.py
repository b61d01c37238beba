"""Gives an installed Python bytecode that it will use, since no step can write any there."""

import struct
import subprocess
from pathlib import Path

from gpuwheel.engines.store import write_atomically

#: After the magic number: flags, and the source's time and size.
_HEADER = struct.Struct("<4xIII")
_BY_TIME, _UNCHECKED = 0, 1


def settle_bytecode(prefix: Path, *, runs_here: bool) -> None:
    """Without this, each of a step's processes would compile all that it imports."""
    marks = [*prefix.glob("lib/python3*/os.py"), *prefix.glob("Lib/os.py")]
    for library in (libraries := {each.parent.resolve() for each in marks}):
        # Packages come with bytecode for the times that their files had, which unpacking loses.
        for path in library.rglob("__pycache__/*.pyc"):
            source = path.parent.with_name(f"{path.name.partition('.')[0]}.py")
            flags, _, size = _HEADER.unpack_from((code := path.read_bytes()).ljust(_HEADER.size))
            # A source of another size has had the prefix written into it.
            if flags == _BY_TIME and source.is_file() and source.stat().st_size == size:
                write_atomically(path, code[:4] + struct.pack("<I", _UNCHECKED) + code[8:])
    python = next(filter(Path.is_file, (prefix / "bin/python", prefix / "python.exe")), None)
    if python and libraries and runs_here:
        # Packages for any Python come with none.
        folders = [*(each / "site-packages" for each in libraries), *prefix.glob("site")]
        compiling = ["-I", "-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash"]
        subprocess.run([python, *compiling, *folders], stdin=subprocess.DEVNULL, check=False)
