"""Shares step results and compiled files with other machines, through a remote store.

Every file there is a cache archive. One holds a step's result, under that step's key. Another holds
the compiler caches' entries that a step last used, for its next run with another source.
Only this process talks to the store, so no step has its credentials or needs the network.
"""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

from anyio.to_thread import run_sync

from gpuwheel.base.shared_cache import SharedCacheSettings
from gpuwheel.engines.caches.archive import add_archive, export_entries, export_result
from gpuwheel.engines.caches.remote import RemoteStore
from gpuwheel.engines.caches.shared_names import (
    DAMAGED,
    KEPT,
    compiles,
    entries_name,
    keeping_entries,
    result_name,
)
from gpuwheel.engines.damage import LOG
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Step
from gpuwheel.errors import UsageError


class SharedCache:
    """Its transfers block, so they run in a thread, which a cancelled build does not wait for."""

    def __init__(self, settings: SharedCacheSettings, store: Store, engine: Engine) -> None:
        self._remote, self._store, self._engine = RemoteStore(settings), store, engine

    async def fetch_result(self, key: str) -> None:
        """Add a step's result to the store, if another machine has made it."""
        await run_sync(self._fetch, result_name(key), abandon_on_cancel=True)

    async def prepared(self, step: Step) -> Step:
        """Fetch what a step last compiled, and return the step as it must run to pass that on."""
        if not compiles(step):
            return step
        await run_sync(self._fetch, await entries_name(self._engine, step), abandon_on_cancel=True)
        return keeping_entries(step) if self._remote.can_write else step

    async def send(self, step: Step, key: str, tmp: Path) -> None:
        """Store the result of a step that has just run, and the entries that it left in `tmp`."""
        files = {result_name(key): functools.partial(export_result, self._store, key)}
        if (kept := tmp / KEPT).is_dir():
            files[await entries_name(self._engine, step)] = functools.partial(export_entries, kept)
        for name, write in files.items():
            await run_sync(self._send, name, write, abandon_on_cancel=True)

    def _fetch(self, name: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if self._remote.download(name, file := Path(folder, name)):
                try:
                    add_archive(self._store, file, name)
                except UsageError:
                    LOG.warning(DAMAGED, name)

    def _send(self, name: str, write: Callable[[Path], object]) -> None:
        if self._remote.can_write:
            with tempfile.TemporaryDirectory() as folder:
                write(file := Path(folder, name))
                self._remote.upload(name, file)
