"""Carries archives between the shared cache and the engine's volumes.

The client does that, so that no container has the store's credentials.
"""

import tempfile
from pathlib import Path

import dagger
from anyio.to_thread import run_sync

from gpuwheel.base.concurrency import Once
from gpuwheel.base.shared_cache import SharedCacheSettings
from gpuwheel.engines.caches.remote import RemoteStore
from gpuwheel.engines.caches.shared_names import DAMAGED, compiles, entries_name, result_name
from gpuwheel.engines.dagger.admin import DaggerAdmin
from gpuwheel.engines.dagger.agent import places
from gpuwheel.engines.dagger.agent.messages import stored_key
from gpuwheel.engines.dagger.session import plumbing
from gpuwheel.engines.damage import LOG
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Step
from gpuwheel.errors import UsageError


class SharedVolumes:
    """Its transfers block, so they run in a thread, which a cancelled build does not wait for."""

    def __init__(self, settings: SharedCacheSettings, admin: DaggerAdmin, engine: Engine) -> None:
        self._remote, self._admin, self._engine = RemoteStore(settings), admin, engine
        self._present: Once[set[str]] = Once()

    async def prepare(self, step: Step) -> bool:
        """Fetch a step's result, or else what it last compiled. Tell whether it may send any."""
        with plumbing():
            key, present = stored_key(step), await self._present.get("", self._admin.results)
            if not (key in present or await self._fetch(result_name(key))) and compiles(step):
                await self._fetch(await entries_name(self._engine, step))
        return self._remote.can_write

    async def send(self, step: Step, done: dagger.Container) -> None:
        """Store the archives that a step's agent has just written."""
        files = {result_name(stored_key(step)): places.SHARED_RESULT}
        with plumbing(), tempfile.TemporaryDirectory() as folder:
            if compiles(step) and await done.exists(places.SHARED_ENTRIES):
                files[await entries_name(self._engine, step)] = places.SHARED_ENTRIES
            for name, place in files.items():
                await done.file(place).export(str(file := Path(folder, name)))
                await run_sync(self._remote.upload, name, file, abandon_on_cancel=True)

    async def _fetch(self, name: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, name)
            if not await run_sync(self._remote.download, name, file, abandon_on_cancel=True):
                return False
            try:
                await self._admin.load(file, name)
            except UsageError:
                LOG.warning(DAMAGED, name)
                return False
        return True
