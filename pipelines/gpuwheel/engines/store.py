"""The content-addressed store on disk.

A file's content is a blob in `blobs/`, named by its hash. A manifest maps the paths of a tree to
blobs. Manifests and other cached values are JSON files in `results/`, named by their key.

Everything is added by a rename, so a process that is killed leaves nothing half-written where a
later one would look. A crash or a disk can still damage a file afterwards. So a blob is hashed
before its bytes are used, and a cached value is compared with its file in `checksums/`.
"""

import hashlib
import io
import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from gpuwheel.engines.damage import LostResultError, report_damage, unless_unreadable
from gpuwheel.errors import UsageError

#: The time of every file that a step sees: 1980-01-01, the earliest that a zip can hold.
EPOCH = 315532800
_CHUNK = 1 << 20


class Entry(NamedTuple):
    """A file, identified by its sha256, or a link, identified by its target."""

    kind: Literal["file", "script", "link"]
    value: str
    size: int = 0


Manifest = dict[str, Entry]


class Store:
    """Holds file contents by their hash, and cached results by their key."""

    def __init__(self, cache: Path) -> None:
        self.root = cache.absolute() / "v1"
        self._blobs = str(self.root / "blobs")
        #: The inode and time of each blob that this process has hashed or written.
        self._checked: dict[Entry, tuple[int, int]] = {}

    def tag(self) -> None:
        """Mark the store as a cache, so that backups and the listing of a source both skip it."""
        write_atomically(
            self.root / "CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55\n"
        )

    def note_pruning(self) -> None:
        """Record that blobs are about to be removed."""
        write_atomically(self.root / "pruned", os.urandom(8).hex().encode())

    def last_pruned(self) -> str:
        """Return a word that changes each time that blobs are removed on purpose."""
        with unless_unreadable():
            return (self.root / "pruned").read_bytes().hex()
        return ""

    def blob(self, entry: Entry) -> Path:
        """Return the file that holds an entry's content.

        Hard links share their mode, so an executable gets a blob of its own, whose name ends in
        `x`.
        """
        return Path(self._blob(entry))

    def has(self, entry: Entry) -> bool:
        """Tell whether an entry's blob is here and has the right size, without reading it."""
        try:
            return entry.kind == "link" or os.stat(self._blob(entry)).st_size == entry.size  # noqa: PTH116
        except FileNotFoundError:
            return False

    def lacking(self, files: Manifest) -> Manifest:
        """Return the files whose blobs are missing or damaged, and remove the damaged ones."""
        states = {entry: self._examine(entry) for entry in set(files.values())}
        if damaged := [path for path, entry in files.items() if states[entry] == "damaged"]:
            report_damage(*damaged)
        return {path: entry for path, entry in files.items() if states[entry] != "intact"}

    def require(self, files: Manifest) -> None:
        """Raise LostResultError unless the blob of every file is intact."""
        if lost := self.lacking(files):
            raise LostResultError(lost, (entry.value for entry in lost.values()))

    def add_stream(self, stream: IO[bytes], *, executable: bool, name: str = "a file") -> Entry:
        """Store the rest of a stream as a blob. `name` is for the report of a damaged one."""
        digest, size = hashlib.sha256(), 0
        with temporary_file(self.root / "incoming") as (file, path):
            while chunk := stream.read(_CHUNK):
                digest.update(chunk)
                size += file.write(chunk)
            file.close()
            entry = Entry("script" if executable else "file", digest.hexdigest(), size)
            if self.lacking({name: entry}):
                path.chmod(0o555 if executable else 0o444)
                os.utime(path, (EPOCH, EPOCH))
                self.blob(entry).parent.mkdir(parents=True, exist_ok=True)
                identity = _identity(path.stat())
                path.replace(self.blob(entry))
                self._checked[entry] = identity
        return entry

    def add_bytes(self, content: bytes, *, executable: bool = False, name: str = "a file") -> Entry:
        """Store a file's content."""
        kind: Literal["file", "script"] = "script" if executable else "file"
        entry = Entry(kind, hashlib.sha256(content).hexdigest(), len(content))
        if not self.lacking({name: entry}):
            return entry
        return self.add_stream(io.BytesIO(content), executable=executable)

    def add_path(self, path: Path) -> Entry:
        """Store a file or a link."""
        if not self.lacking({path.name: (entry := entry_of(path))}):
            return entry
        with path.open("rb") as file:
            return self.add_stream(file, executable=entry.kind == "script")

    def add_folder(self, folder: Path, paths: Iterable[str]) -> Manifest:
        """Store the listed files and links of a folder."""
        return {path: self.add_path(folder / path) for path in paths}

    def lay_out(self, manifest: Manifest, folder: Path, *, share: bool) -> None:
        """Write a tree into a new folder. With `share`, the files are hard links to the blobs."""
        self.require(manifest)
        folder.mkdir(parents=True)
        for parent in {path.rpartition("/")[0] for path in manifest}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for path, entry in manifest.items():
            if entry.kind == "link":
                (folder / path).symlink_to(entry.value)
            elif share:
                (folder / path).hardlink_to(self.blob(entry))
            else:
                self._copy(entry, folder / path)
                os.utime(folder / path, (EPOCH, EPOCH))

    def export(self, manifest: Manifest, folder: Path) -> None:
        """Write a manifest over what a folder already holds."""
        self.require(changed := outdated(manifest, folder))
        for path, entry in changed.items():
            with temporary_file((folder / path).parent) as (file, partial):
                file.close()  # Windows cannot rename an open file.
                if entry.kind == "link":
                    partial.unlink()
                    partial.symlink_to(entry.value)
                else:
                    self._copy(entry, partial)
                partial.replace(folder / path)

    def recall(self, key: str, *, use: bool = True) -> Any:
        """Return the value stored under `key`, or None. With `use`, mark it as recently used."""
        path = self.root / "results" / key
        if use:
            mark_used(path)
        with unless_unreadable():
            content = path.read_bytes()
            with suppress(ValueError):
                if self._fits_checksum(key, content):
                    return json.loads(content)
            report_damage("a list of results")
            with suppress(OSError):
                path.unlink()
        return None

    def remember(self, key: str, value: object) -> None:
        """Keep JSON-like data under `key`."""
        path, content = self.root / "results" / key, json.dumps(value).encode()
        # The two files cannot be replaced at once, so the old value's checksum stays valid too.
        earlier = self._checksums(key)[:1]
        write_atomically(self.root / "checksums" / key, b" ".join([_checksum(content), *earlier]))
        write_atomically(path, content)

    def recall_manifest(self, key: str, *, use: bool = True) -> Manifest | None:
        """Return the manifest remembered under `key`, if all its files are still here."""
        if (rows := self.recall(key, use=use)) is None:
            return None
        manifest = decode_manifest(rows)
        return manifest if all(map(self.has, manifest.values())) else None

    def recall_intact(self, key: str, *, use: bool = True) -> Manifest | None:
        """Return the same as `recall_manifest`, but read the files to see that none is damaged."""
        manifest = self.recall_manifest(key, use=use)
        return None if manifest is None or self.lacking(manifest) else manifest

    def derive(self, key: str, make: Callable[[], Manifest]) -> Manifest:
        """Return the manifest remembered under `key`, making it if there is none."""
        if (manifest := self.recall_manifest(key)) is None:
            self.remember(key, manifest := make())
        return manifest

    def _examine(self, entry: Entry) -> Literal["intact", "missing", "damaged"]:
        if entry.kind == "link":
            return "intact"
        try:
            identity = _identity(os.stat(self._blob(entry)))  # noqa: PTH116
        except FileNotFoundError:
            return "missing"
        if self._checked.get(entry) == identity or has_sha256(self.blob(entry), entry.value):
            self._checked[entry] = identity
            return "intact"
        with suppress(FileNotFoundError):
            if _identity(self.blob(entry).stat()) != identity:
                return self._examine(entry)  # Another build has just replaced it.
            remove_file(self.blob(entry))
        return "damaged"

    def _checksums(self, key: str) -> list[bytes]:
        with unless_unreadable():
            return (self.root / "checksums" / key).read_bytes().split()
        return []

    def _fits_checksum(self, key: str, content: bytes) -> bool:
        # The first release wrote no checksums.
        return not (checksums := self._checksums(key)) or _checksum(content) in checksums

    def _blob(self, entry: Entry) -> str:
        # This returns a string, because making a Path takes longer than the system call that uses
        # it.
        suffix = "x" if entry.kind == "script" else ""
        return f"{self._blobs}/{entry.value[:2]}/{entry.value}{suffix}"

    def _copy(self, entry: Entry, destination: Path) -> None:
        shutil.copyfile(self.blob(entry), destination)
        destination.chmod(0o755 if entry.kind == "script" else 0o644)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_mtime_ns


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def has_sha256(path: Path, sha256: str) -> bool:
    """Tell whether a file is there, can be read, and has this hash."""
    with unless_unreadable(), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
    return False


def outdated(manifest: Manifest, folder: Path) -> Manifest:
    """Return the files that a folder does not have yet. Reading a wheel is quicker than writing."""

    def is_there(path: Path, entry: Entry) -> bool:
        with suppress(OSError):
            # The size is compared first, so that a pipe is never read.
            return 0 < path.lstat().st_size == entry.size and entry_of(path) == entry
        return False

    return {path: entry for path, entry in manifest.items() if not is_there(folder / path, entry)}


def decode_manifest(rows: Mapping[str, list[Any]]) -> Manifest:
    """Return a manifest that was read from JSON, where each entry is a plain list."""
    return {path: Entry(*row) for path, row in rows.items()}


def mark_used(path: Path) -> None:
    """Mark a file or folder as recently used, unless it is missing or belongs to another user."""
    with suppress(OSError):
        os.utime(path)


def entry_of(path: Path) -> Entry:
    """Hash a file, or read a link."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return Entry("link", str(path.readlink()))
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Entry("script" if status.st_mode & stat.S_IXUSR else "file", digest, status.st_size)


@contextmanager
def temporary_file(folder: Path) -> Iterator[tuple[io.BufferedWriter, Path]]:
    """Open a hidden file in `folder`. It is deleted afterwards unless it has been renamed."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=".", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file, Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def require_writable(folder: Path, role: str, hint: str) -> None:
    """Make a folder and write to it, so that a long build cannot fail on that at its end."""
    try:
        with temporary_file(folder):
            pass
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"Cannot write to the {role} {folder}: {cause}.", hint) from None


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file, so that a reader sees the old content or the new."""
    with temporary_file(path.parent) as (file, partial):
        file.write(content)
        file.close()
        partial.chmod(0o644)
        partial.replace(path)


def list_folder(folder: Path) -> list[str]:
    """Return every regular file and link below `folder`."""
    found: list[str] = []
    pending = [""] if folder.is_dir() else []
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif entry.is_symlink() or entry.is_file():
                    found.append(prefix + entry.name)
    return found


def remove_file(path: Path) -> None:
    """Delete a read-only file, unless another process has just done so."""
    with suppress(FileNotFoundError):
        if sys.platform == "win32":
            path.chmod(0o700)
        path.unlink()


def remove_folder(folder: Path) -> None:
    """Delete a folder, even if a build has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, folders, files in os.walk(folder):
            # Only Windows needs the files themselves to be writable. Elsewhere they are left alone,
            # because a file shares its mode with its other hard links.
            names = [*folders, *files] if sys.platform == "win32" else folders
            for child in (Path(parent, name) for name in names):
                if not child.is_symlink():
                    child.chmod(0o700)
        shutil.rmtree(folder)
