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

from gpuwheel.base.immutable import digest_of
from gpuwheel.base.shared_cache import SharedCacheSettings
from gpuwheel.engines.caches.archive import add_archive, export_entries, export_result
from gpuwheel.engines.caches.remote import RemoteStore
from gpuwheel.engines.damage import LOG
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Step
from gpuwheel.errors import UsageError

#: The folder of a step's `tmp` to which its compilers copy the entries that they use.
_KEPT = "kept"


class SharedCache:
    """Its transfers block, so they run in a thread, which a cancelled build does not wait for."""

    def __init__(self, settings: SharedCacheSettings, store: Store, engine: Engine) -> None:
        self._remote, self._store, self._engine = RemoteStore(settings), store, engine

    async def fetch_result(self, key: str) -> None:
        """Add a step's result to the store, if another machine has made it."""
        await run_sync(self._fetch, _result_name(key), abandon_on_cancel=True)

    async def prepared(self, step: Step) -> Step:
        """Fetch what a step last compiled, and return the step as it must run to pass that on."""
        if not ("ccache" in step.caches and "src" in step.mounts):
            return step
        await run_sync(self._fetch, await self._entries_name(step), abandon_on_cancel=True)
        keep = {"GPUWHEEL_KEEP": f"{{tmp}}/{_KEPT}"} if self._remote.can_write else {}
        return step.model_copy(update={"env": step.env | keep})

    async def send(self, step: Step, key: str, tmp: Path) -> None:
        """Store the result of a step that has just run, and the entries that it left in `tmp`."""
        files = {_result_name(key): functools.partial(export_result, self._store, key)}
        if (kept := tmp / _KEPT).is_dir():
            files[await self._entries_name(step)] = functools.partial(export_entries, kept)
        for name, write in files.items():
            await run_sync(self._send, name, write, abandon_on_cancel=True)

    async def _entries_name(self, step: Step) -> str:
        """Return a name that outlasts edits, and tells projects and their options apart."""
        paths = await self._engine.paths(step.mounts["src"])
        folders = sorted({path.partition("/")[0] for path in paths if "/" in path})
        # A shard's step has more programs than the whole step, and the same request.
        request = await self._engine.read(step.mounts["program"], "request.json")
        facts = (self._engine.name, step.name, step.env, request.decode(), folders)
        return f"v1-compiled-{digest_of(*facts)}.zip"

    def _fetch(self, name: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if self._remote.download(name, file := Path(folder, name)):
                try:
                    add_archive(self._store, file, name)
                except UsageError:
                    LOG.warning("the shared cache's %s is damaged, and is not used", name)

    def _send(self, name: str, write: Callable[[Path], object]) -> None:
        if self._remote.can_write:
            with tempfile.TemporaryDirectory() as folder:
                write(file := Path(folder, name))
                self._remote.upload(name, file)


def _result_name(key: str) -> str:
    return f"v1-result-{key}.zip"
