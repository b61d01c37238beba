"""Caches the hashes of a folder's files by their `stat`, so unchanged files are not read again."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.store import Entry, Manifest, Store

# A file's hash is cached only once the file is this many nanoseconds old. Some file systems round
# times to two seconds, and a file may change twice in that time.
_SETTLED = 3 * 10**9


def add_folder(store: Store, folder: Path, paths: Iterable[str], *, mend: bool = False) -> Manifest:
    """Store the listed files of one of the user's folders.

    The copy of an unchanged file is looked for only after the cache was pruned, or with `mend`.
    """
    key, settled = digest_of("stamps", str(folder.absolute())), time.time_ns() - _SETTLED
    memo, pruned = store.recall(key) or {}, store.last_pruned()
    known: dict[str, list[Any]] = memo.get("files", {})
    is_trusted = not mend and memo.get("pruned") == pruned
    manifest, fresh, prefix = {}, dict[str, list[Any]](), f"{folder}/"
    for path in paths:
        status = os.lstat(prefix + path)
        # A program can set a file's mtime back, but not its ctime.
        signature = [status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_mode]
        row = known.get(path)
        if row and row[:4] == signature and row[6] == status.st_size:
            manifest[path] = entry = Entry._make(row[4:])
            if is_trusted or store.has(entry):
                continue
        manifest[path] = entry = store.add_path(folder / path)
        if max(status.st_mtime_ns, status.st_ctime_ns) < settled and row != [*signature, *entry]:
            fresh[path] = [*signature, *entry]
    if fresh or (known and memo.get("pruned") != pruned):
        # The rows of other files are kept, because a build reads the same folder twice: once for
        # the source, and once for the smoke test's files.
        rows = {
            path: row
            for path, row in known.items()
            if path in manifest or (os.path.lexists(prefix + path) and store.has(Entry(*row[4:])))
        }
        store.remember(key, {"files": rows | fresh, "pruned": pruned})
    return manifest
