"""Exports a store's step results and compiler caches to one zip file, and imports them again.

Each file's content is a member named by its sha256. The last member, `CONTENTS`, is a JSON list of
the results and the compiler caches' files, and refers to the other members by those names.
"""

import errno
import hashlib
import math
import os
import posixpath
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field

from gpuwheel.base.immutable import Frozen
from gpuwheel.engines.archives import MAX_DEPTH
from gpuwheel.engines.caches.steps import PortableResult, portable_results, remember_step
from gpuwheel.engines.download_cache import SNAPSHOTS
from gpuwheel.engines.store import EPOCH, Entry, Store, list_folder, temporary_file
from gpuwheel.engines.values import Sha256, Transfer
from gpuwheel.errors import GpuwheelError, UsageError

T = TypeVar("T")
CONTENTS = "gpuwheel-cache.json"
MAX_CONTENTS_BYTES = 512 << 20
#: An imported result that took this long to make is exported again, even if no build on this
#: machine has used it.
_COSTLY_SECONDS = 60
#: The bytes that the archive needs for each file, apart from its content.
_OVERHEAD = 500
# zipfile raises RuntimeError for encryption or an unknown method.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


def _inside(path: str) -> str:
    names = path.encode().split(b"/")
    if {b"", b".", b".."} & set(names) or "\0" in path:
        raise ValueError("a path leaves its folder")
    if len(names) > MAX_DEPTH or len(path.encode()) > 2048 or max(map(len, names)) > 255:
        raise ValueError("a path is too long")
    return path


def _without_clashes(files: dict[str, T]) -> dict[str, T]:
    for path in files:
        while path := posixpath.dirname(path):
            if path in files:
                raise ValueError("a path is both a folder and a file")
    return files


_Path = Annotated[str, AfterValidator(_inside)]
_Time = Annotated[float, Field(ge=0, le=1e10)]


class _Result(Frozen):
    seconds: _Time
    used: _Time
    files: Annotated[dict[_Path, Entry], AfterValidator(_without_clashes)]


#: An exportable entry: its last use, its key or path, and the result if it is one.
_Candidate = tuple[float, str, _Result | None]


class _File(Frozen):
    sha256: Sha256
    size: int
    used: _Time


class _Contents(Frozen):
    cache_archive_version: Literal[1]
    results: dict[Sha256, _Result]
    #: The compiler caches' files, by their paths below the store's `volumes` folder.
    files: Annotated[dict[_Path, _File], AfterValidator(_without_clashes)]


def export_store(store: Store, destination: Path, max_bytes: int) -> Transfer:
    """Write an archive of up to `max_bytes`, the most recently used entries first.

    The file appears only when it is complete. A result with a damaged file is left out.
    """
    return _export(store, _in_order(store), destination, max_bytes)


def export_result(store: Store, key: str, destination: Path) -> Transfer:
    """Write an archive of one step's result."""
    return _export(store, _results(store, portable_results(store, key)), destination, math.inf)


def _export(
    store: Store, candidates: Iterable[_Candidate], destination: Path, max_bytes: float
) -> Transfer:
    results, files, left_out = dict[str, _Result](), dict[str, _File](), 0
    with _new_archive(destination) as (archive, stream):
        written, listed = set[str](), 0
        for used, name, result in candidates:
            entries = _regular_files(result) if result else []
            new = {entry.value: entry for entry in entries if entry.value not in written}
            with suppress(FileNotFoundError):  # ccache may be deleting old files meanwhile.
                path = store.root / "volumes" / name
                size = sum(entry.size for entry in new.values()) if result else path.stat().st_size
                names = sum(map(len, result.files)) if result else len(name)
                listing = names + _OVERHEAD * (1 + len(result.files if result else ()))
                if stream.tell() + listed + listing + size * 1.01 > max_bytes:
                    left_out += 1
                    continue
                if result and store.lacking(result.files):
                    continue
                listed += listing
                if result:
                    for entry in new.values():
                        archive.write(store.blob(entry), entry.value)
                    written.update(new)
                    results[name] = result
                else:
                    files[name] = _add_file(archive, path, used, written)
        _add_contents(archive, results, files)
    size = destination.stat().st_size
    return Transfer(results=len(results), files=len(files), size=size, left_out=left_out)


def export_entries(folder: Path, destination: Path) -> Transfer:
    """Write an archive of the entries that a step's compilers have copied to `GPUWHEEL_KEEP`."""
    written, now, files = set[str](), time.time(), {}
    with _new_archive(destination) as (archive, _):
        for name in sorted(list_folder(folder)):
            # ccache copies an entry to objects/ab/REST, and keeps it at a/b/REST in its own folder.
            own = re.sub(r"^objects/(\w)(\w)/", r"\1/\2/", name)
            files[f"ccache/{own}"] = _add_file(archive, folder / name, now, written)
        _add_contents(archive, {}, files)
    return Transfer(results=0, files=len(files), size=destination.stat().st_size)


def import_store(store: Store, source: Path, name: str) -> Transfer:
    """Add an archive before a build, so that a later export knows what that build has used."""
    transfer = add_archive(store, source, name)
    (store.root / "imported").touch()
    return transfer


def add_archive(store: Store, source: Path, name: str) -> Transfer:
    """Add an archive to a store. Nothing is added until every byte has been checked."""
    (incoming := store.root / "incoming").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=incoming) as folder:
        try:
            with zipfile.ZipFile(source) as archive:
                contents = _unpack(archive, Path(folder))
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in {None, errno.EINVAL}:
                raise  # The local disk has failed. A wrong offset in the archive gives EINVAL.
            raise UsageError(
                f"{name} is damaged, or is no cache archive that this gpuwheel knows.",
                "The cache is as it was. Build without it, and export a new one.",
            ) from None
        _add_to_store(store, contents, Path(folder))
    counts = {"results": len(contents.results), "files": len(contents.files)}
    return Transfer(**counts, size=source.stat().st_size)


@contextmanager
def _new_archive(destination: Path) -> Iterator[tuple[zipfile.ZipFile, IO[bytes]]]:
    with temporary_file(destination.parent) as (stream, partial):
        with zipfile.ZipFile(
            stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            yield archive, stream
        stream.close()
        partial.chmod(0o644)
        partial.replace(destination)


def _add_contents(
    archive: zipfile.ZipFile, results: dict[str, _Result], files: dict[str, _File]
) -> None:
    contents = _Contents(cache_archive_version=1, results=results, files=files)
    archive.writestr(CONTENTS, contents.model_dump_json())


def _in_order(store: Store) -> list[_Candidate]:
    """Return the exportable entries, the most recently used first."""
    marker = store.root / "imported"
    imported = marker.stat().st_mtime if marker.exists() else 0

    def rank(candidate: _Candidate) -> tuple[bool, float]:
        # A build uses its toolchain first, so by time alone these files would be left out first.
        used, name, _ = candidate
        return name.startswith(f"{SNAPSHOTS}/") and used >= imported, used

    return sorted(_candidates(store, imported), key=rank, reverse=True)


def _results(store: Store, results: Iterable[PortableResult]) -> Iterator[_Candidate]:
    for portable in results:
        if (files := store.recall_manifest(portable.key, use=False)) is not None:
            with suppress(ValueError):  # An import would reject this result's paths.
                result = _Result(seconds=portable.seconds, used=portable.used, files=files)
                yield portable.used, portable.key, result


def _candidates(store: Store, imported: float) -> Iterator[_Candidate]:
    every = portable_results(store)
    yield from _results(
        store, (own for own in every if own.used >= imported or own.seconds >= _COSTLY_SECONDS)
    )
    for name in list_folder(store.root / "volumes"):
        with suppress(FileNotFoundError):
            # Memoised results are skipped: computing one again is as quick as transferring it.
            # So are the hidden files of unfinished downloads.
            is_skipped = name.startswith(("memos/", f"{SNAPSHOTS}/."))
            if not ((path := store.root / "volumes" / name).is_symlink() or is_skipped):
                yield path.stat().st_mtime, name, None


def _regular_files(result: _Result) -> list[Entry]:
    return [entry for entry in result.files.values() if entry.kind != "link"]


def _add_file(archive: zipfile.ZipFile, path: Path, used: float, written: set[str]) -> _File:
    content = path.read_bytes()
    if (sha256 := hashlib.sha256(content).hexdigest()) not in written:
        written.add(sha256)
        # ccache has compressed nearly all of these already.
        archive.writestr(sha256, content, zipfile.ZIP_STORED)
    return _File(sha256=sha256, size=len(content), used=used)


def _unpack(archive: zipfile.ZipFile, folder: Path) -> _Contents:
    if archive.getinfo(CONTENTS).file_size > MAX_CONTENTS_BYTES:
        raise ValueError
    with archive.open(CONTENTS) as file:
        contents = _Contents.model_validate_json(file.read(MAX_CONTENTS_BYTES))
    wanted = {(cached.sha256, cached.size) for cached in contents.files.values()}
    for result in contents.results.values():
        wanted |= {(entry.value, entry.size) for entry in _regular_files(result)}
    for sha256, size in wanted:
        if archive.getinfo(sha256).file_size != size or not sha256.isalnum():
            raise ValueError
    if (needed := 2 * sum(size for _, size in wanted)) > shutil.disk_usage(folder).free:
        raise GpuwheelError(
            f"The import needs {needed / 1e9:.1f} GB, which the cache's disk does not have free.",
            "Make room, or export with a lower --max-size.",
        )
    for sha256, _ in wanted:
        with archive.open(sha256) as member, (folder / sha256).open("wb") as copy:
            if _copy(member, copy) != sha256:
                raise ValueError
    return contents


def _copy(source: IO[bytes], destination: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := source.read(1 << 20):
        digest.update(chunk)
        destination.write(chunk)
    return digest.hexdigest()


def _add_to_store(store: Store, contents: _Contents, folder: Path) -> None:
    """Add the unpacked files in `folder`. Intact results and newer files are left as they are."""
    now = time.time() - 1
    for key, result in contents.results.items():
        if store.recall_intact(key, use=False) is not None:
            continue
        for entry in set(store.lacking(result.files).values()):
            with (folder / entry.value).open("rb") as file:
                store.add_stream(file, executable=entry.kind == "script")
        remember_step(store, key, result.files, result.seconds)
        os.utime(store.root / "results" / key, (EPOCH, min(result.used, now)))
    for name, cached in contents.files.items():
        path = store.root / "volumes" / name
        # After an edit, a compiler's entry can have its old name and a new content.
        if not os.path.lexists(path) or path.lstat().st_mtime < min(cached.used, now):
            with temporary_file(path.parent) as (stream, partial):
                stream.close()
                shutil.copyfile(folder / cached.sha256, partial).chmod(0o644)
                os.utime(partial, (EPOCH, min(cached.used, now)))
                partial.replace(path)
