"""The locks of GPU toolkits for Windows and macOS, which are solved when they are first used."""

from gpuwheel.backends import find_backend
from gpuwheel.engines.store import Store
from gpuwheel.frozen import digest_of
from gpuwheel.locks import Lock, read_definition
from gpuwheel.platforms import DEFAULT_PLATFORM, find_platform
from gpuwheel.selection import Choice, Locks


async def find_lock(choice: Choice, locks: Locks, store: Store | None) -> Lock | None:
    """Return a choice's lock. One that has to be solved is kept in `store`, or else left empty."""
    linux, name = find_platform(DEFAULT_PLATFORM).subdir, find_backend(choice.backend).lock
    if not name or choice.name in locks.names or locks.subdir == linux:
        return locks.get(choice)
    # One version of a compiler has the same architectures on every system.
    known = Locks(linux).get(choice)
    lock = Lock(version=1, environments={}, architectures=known.architectures if known else ())
    if not (store and (tables := read_definition(name, choice.version or "", locks.subdir))):
        return lock
    if (solved := store.recall(key := digest_of("lock", locks.subdir, tables))) is None:
        from gpuwheel.solving import solve_definition  # Slow to import.

        solved = (await solve_definition(tables, subdir=locks.subdir)).model_dump()
        store.remember(key, solved)
    return Lock.model_validate(solved | {"architectures": lock.architectures})
