"""Notices damage in the folders that the cache keeps whole: toolchains and unpacked packages.

An inventory lists each file's size, time and checksum. The checksum is a CRC-32, which is enough
against accidents, and is several times as fast as sha256 on a processor with no SHA instructions.
"""

import json
import os
import stat
import time
import zlib
from pathlib import Path

from gpuwheel.engines.damage import unless_unreadable
from gpuwheel.engines.store import list_folder, mark_used, write_atomically

#: Where an installed environment and an unpacked package keep their inventories.
OF_ENVIRONMENT, OF_PACKAGE = "conda-meta/inventory", "info/inventory"
_TRUSTED_SECONDS = 7 * 24 * 3600

#: A file's size, its time in nanoseconds, and its checksum.
_Row = list[int]


class Inventory:
    """The list of a folder's files, which is kept in that folder as the file `name`."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name, self._file = folder, name, folder / name

    def take(self, *, bytecode: bool = True) -> None:
        """List the folder as it is now, unless it has been listed already."""
        if self._file.parent.is_dir() and not self._file.exists():
            # Another process may be writing the same inventory, at first as a temporary file.
            paths = set(list_folder(self._folder)) - {self._name}
            skipped = (".partial",) if bytecode else (".partial", ".pyc")
            self._write({path: self._row(path) for path in paths if not path.endswith(skipped)})

    def is_due(self) -> bool:
        """Tell whether every file should be read again.

        Damage that leaves a file's size and time as they were comes from a crash, which a restart
        follows, or slowly from the disk itself.
        """
        import psutil  # psutil is slow to import, and a build that runs no step does not need it.

        since = max(psutil.boot_time(), time.time() - _TRUSTED_SECONDS)
        return self._file.exists() and self._file.stat().st_mtime < since

    def matches(self, *, read_all: bool) -> bool:
        """Tell whether the files are as listed. A folder that has no inventory passes.

        Without `read_all`, only the files whose size or time has changed are read.
        """
        try:
            listed: dict[str, _Row] = json.loads(self._file.read_bytes())
        except FileNotFoundError:
            return True
        except ValueError:
            return False
        with unless_unreadable():
            found = {
                path: self._row(path, None if read_all else row) for path, row in listed.items()
            }
            if any(found[path][2] != row[2] for path, row in listed.items()):
                return False
            if found != listed:
                self._write(found)
            elif read_all:
                mark_used(self._file)
            return True
        return False

    def _row(self, path: str, known: _Row | None = None) -> _Row:
        # Strings are used, because making a Path takes longer than the system call that uses it.
        status = os.lstat(file := f"{self._folder}/{path}")
        signature = [status.st_size, status.st_mtime_ns]
        if known and known[:2] == signature:
            return known
        if stat.S_ISLNK(status.st_mode):
            return [*signature, zlib.crc32(os.fsencode(os.readlink(file)))]  # noqa: PTH115
        checksum = 0
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
            while chunk := stream.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
        return [*signature, checksum]

    def _write(self, rows: dict[str, _Row]) -> None:
        write_atomically(self._file, json.dumps(rows).encode())
