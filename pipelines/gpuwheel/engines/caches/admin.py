"""The operations that `gpuwheel cache` needs from an engine's cache."""

from pathlib import Path

from anyio.to_thread import run_sync

from gpuwheel.engines.caches.archive import export_store, import_store
from gpuwheel.engines.caches.usage import in_use, measure, prune
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Transfer, Usage


class StoreAdmin:
    """Administers a store on this machine. The `others` are measured and pruned with it."""

    def __init__(self, store: Store, *others: Store) -> None:
        self._store, self._stores = store, (store, *others)

    async def measure(self) -> Usage:
        return await run_sync(measure, *self._stores)

    async def prune(self, max_bytes: int) -> Usage:
        return await run_sync(prune, self._stores, max_bytes)

    async def save(self, file: Path, max_bytes: int) -> Transfer:
        async with in_use(self._store):
            return await run_sync(export_store, self._store, file, max_bytes)

    async def load(self, file: Path, name: str) -> Transfer:
        async with in_use(self._store):
            return await run_sync(import_store, self._store, file, name)
