"""Measures a store, and removes its least recently used entries."""

import collections
import itertools
import json
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from gpuwheel.engines.caches.sizes import REMEMBERED, Sizes, remembered_sizes_of, sizes_of
from gpuwheel.engines.download_cache import SNAPSHOTS
from gpuwheel.engines.file_locks import exclusive, free_slot
from gpuwheel.engines.store import Store, decode_manifest, list_folder, remove_folder
from gpuwheel.engines.values import Usage
from gpuwheel.errors import GpuwheelError

#: The kind of content in each of a store's folders, as users see it. A file that is in two folders
#: is counted for the one that comes first here.
_KINDS = {
    "environments": "toolchains",
    "packages": "toolchains",
    "downloads": "downloads",
    "checkouts": "downloads",
    "results": "step results",
    "blobs": "step results",
    "volumes": "compiler caches",
    "logs": "logs and failures",
    "failures": "logs and failures",
}
_LEFTOVERS = ("work", "incoming", "uploads", "locks")


@dataclass
class _Item:
    """Files that are kept or removed together."""

    store: Store
    path: Path
    kind: str
    used: float
    files: Sizes


@asynccontextmanager
async def in_use(store: Store) -> AsyncIterator[None]:
    """Stop `prune` from running on a store. Any number of builds can hold this at once."""
    with ExitStack() as held:
        async with exclusive(store.root / "users" / "gate"):
            held.enter_context(free_slot(store.root / "users", "user"))
        yield


def measure(*stores: Store) -> Usage:
    """Return the disk space that stores take. A file with several hard links counts once."""
    items: list[tuple[str, Sizes]] = []
    for store, (name, kind) in itertools.product(stores, _KINDS.items()):
        files: dict[str, Sizes] = collections.defaultdict(dict)
        for path in (store.root / name).glob("*"):
            with suppress(FileNotFoundError):  # A running build may have removed the file.
                own = _KINDS["downloads"] if path.name == SNAPSHOTS else kind
                files[own] |= remembered_sizes_of(store, path)
        items += files.items()
    return _usage(items)


def prune(stores: Sequence[Store], max_bytes: int) -> Usage:
    """Remove the least recently used entries until at most `max_bytes` are left in all."""
    with ExitStack() as gates:
        for store in stores:
            gates.enter_context(FileLock(store.root / "users" / "gate"))
            _require_unused(store)
        items, blobs = list[_Item](), dict[tuple[int, int], Path]()
        for store in stores:
            store.note_pruning()
            for name in _LEFTOVERS:
                remove_folder(store.root / name)
            own_items, own_blobs = _items(store)
            items += own_items
            blobs |= own_blobs
        before = _usage((item.kind, item.files) for item in items)
        users = collections.Counter(file for item in items for file in item.files)
        left, queue = before.total, collections.deque(sorted(items, key=lambda item: item.used))
        while queue and left > max_bytes:
            item = queue.popleft()
            _remove(item.store, item.path)
            users.subtract(item.files.keys())
            for file in (file for file in item.files if not users[file]):
                left -= item.files[file]
                if file in blobs:
                    blobs[file].unlink(missing_ok=True)
    after = _usage((item.kind, item.files) for item in queue)
    return after.model_copy(update={"freed": before.total - left})


def _require_unused(store: Store) -> None:
    try:
        for path in (store.root / "users").glob("user-*.lock"):
            with FileLock(path, blocking=False):
                pass
    except Timeout:
        raise GpuwheelError(
            "A build is using the cache, so nothing was removed.", "Run this when it has ended."
        ) from None


def _remove(store: Store, path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # The folder is renamed first, so that nobody finds it half deleted under its old name.
        (store.root / "incoming").mkdir(exist_ok=True)
        remove_folder(path.rename(store.root / "incoming" / uuid.uuid4().hex))
        (store.root / REMEMBERED / path.name).unlink(missing_ok=True)
        return
    path.unlink(missing_ok=True)
    if path.parent == store.root / "results":
        for folder in ("steps", "checksums"):
            (store.root / folder / path.name).unlink(missing_ok=True)


def _usage(items: Iterable[tuple[str, Sizes]]) -> Usage:
    seen, kinds = set[tuple[int, int]](), dict.fromkeys(_KINDS.values(), 0)
    for kind, files in items:
        kinds[kind] += sum(files.values()) - sum(files[file] for file in files.keys() & seen)
        seen.update(files)
    return Usage(kinds=kinds)


def _items(store: Store) -> tuple[list[_Item], dict[tuple[int, int], Path]]:
    """Return all that a store holds, and the path of each blob."""
    items, blobs, named = [], dict[tuple[int, int], Path](), set[tuple[int, int]]()
    for name, kind in _KINDS.items():
        for path in _children(store.root / name, by_file=name in {"blobs", "volumes"}):
            with suppress(FileNotFoundError):  # A running build may have removed the file.
                item = _Item(store, path, kind, path.lstat().st_mtime, sizes_of(path))
                if path.parent.parent.name == SNAPSHOTS:
                    item.kind = _KINDS["downloads"]
                if name == "blobs":
                    blobs |= dict.fromkeys(item.files, path)
                    # A blob that no result refers to is a copy of a source file. It is an item of
                    # its own, and blobs have the oldest possible time, so it is removed first.
                    items += [] if named.issuperset(item.files) else [item]
                    continue
                if name == "results":
                    item.files |= _blobs_of(store, path)
                    named.update(item.files)
                items.append(item)
    return items, blobs


def _children(folder: Path, *, by_file: bool) -> Iterator[Path]:
    yield from map(folder.joinpath, list_folder(folder)) if by_file else folder.glob("*")


def _blobs_of(store: Store, result: Path) -> Sizes:
    """Return the sizes of the blobs that a result refers to. Only a manifest refers to any."""
    found: Sizes = {}
    with suppress(AttributeError, TypeError, ValueError):
        for entry in decode_manifest(json.loads(result.read_bytes())).values():
            if entry.kind in {"file", "script"} and store.has(entry):
                found |= sizes_of(store.blob(entry))
    return found
