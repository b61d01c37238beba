"""Measures a store's files. A toolchain has very many and never changes, so it is read once."""

import itertools
import os
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpuwheel.engines.inventory import OF_ENVIRONMENT, OF_PACKAGE
from gpuwheel.engines.store import Store, write_atomically

#: The store's folder for what is remembered here.
REMEMBERED = "sizes"
#: The size of each file, by its device and inode. Hard links to one file share that key.
Sizes = dict[tuple[int, int], int]
#: The file that is written last in each kind of folder that then stays as it is.
_LAST_FILES = {"environments": OF_ENVIRONMENT, "packages": OF_PACKAGE}


def sizes_of(path: Path) -> Sizes:
    """Return the size of a file or a link, or of each one below a folder."""
    is_folder = path.is_dir() and not path.is_symlink()
    statuses = _below(str(path)) if is_folder else [path.lstat()]
    return {(status.st_dev, status.st_ino): status.st_size for status in statuses}


def remembered_sizes_of(store: Store, path: Path) -> Sizes:
    """Return the same as `sizes_of`, but read an installed environment or a package only once."""
    last = _LAST_FILES.get(path.parent.name)
    if not (last and (path / last).is_file()):
        return sizes_of(path)
    # A folder that is installed again, copied or restored gets another stamp.
    status, file = path.stat(), store.root / REMEMBERED / path.name
    stamp = array("Q", [status.st_dev, status.st_ino, status.st_ctime_ns])
    with suppress(OSError, ValueError):
        numbers = array("Q", file.read_bytes())
        if numbers[:3] == stamp and numbers[3:4] == array("Q", [len(numbers[4:])]):
            return dict(
                zip(zip(numbers[4::3], numbers[5::3], strict=True), numbers[6::3], strict=True)
            )
    sizes = sizes_of(path)
    with suppress(OSError, OverflowError):  # Windows has inodes of 128 bits.
        rows = array("Q", itertools.chain.from_iterable((*key, sizes[key]) for key in sizes))
        write_atomically(file, bytes(stamp + array("Q", [len(rows)]) + rows))
    return sizes


def _below(folder: str) -> Iterator[os.stat_result]:
    # Strings are used, because making a Path takes longer than the system call that uses it.
    pending = [folder]
    for parent in pending:
        with suppress(FileNotFoundError), os.scandir(parent) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    with suppress(FileNotFoundError):  # A running build may have removed it.
                        yield os.lstat(entry.path)
