"""What the `local` and `host` engines share: the step cache, and the folders that a step gets."""

import functools
import os
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from gpuwheel.base.concurrency import gather
from gpuwheel.base.immutable import digest_of
from gpuwheel.base.shared_cache import shared_cache_settings
from gpuwheel.engines.caches.steps import is_portable, remember_step, sees_machine
from gpuwheel.engines.damage import report_damage, unless_unreadable
from gpuwheel.engines.file_locks import exclusive, free_slot
from gpuwheel.engines.inventory import OF_ENVIRONMENT, Inventory
from gpuwheel.engines.process import Command, attach, stream
from gpuwheel.engines.protocol import (
    SHELL,
    SILENT,
    CacheAdmin,
    Capabilities,
    Monitor,
    Outcome,
    StepCache,
)
from gpuwheel.engines.store import Manifest, list_folder, mark_used, remove_folder
from gpuwheel.engines.trees import StoredTrees
from gpuwheel.engines.values import OUT, TMP, Environment, Step, Tree
from gpuwheel.engines.variables import without_secrets

if TYPE_CHECKING:
    from gpuwheel.engines.caches.shared import SharedCache

KEPT_FAILURES = 3
_MARKER = "conda-meta/complete"


@dataclass(frozen=True)
class Workspace:
    """A step's working folder on this machine, and the real folder behind each mount point."""

    folder: Path
    mount_points: Mapping[str, Path]


class EmbeddedEngine(StoredTrees, ABC):
    """An engine that runs steps as children of this process."""

    name: str
    capabilities: Capabilities
    #: Whether the engine can make a mount read-only. If so, its files can be hard links into the
    #: store.
    _protects_mounts: bool

    def __init__(self, cache: Path) -> None:
        super().__init__(cache)
        self._cores = anyio.Lock()

    @functools.cached_property
    def _shared(self) -> "SharedCache | None":
        if not (settings := shared_cache_settings()):
            return None
        from gpuwheel.engines.caches.shared import SharedCache  # Its library is slow to import.

        return SharedCache(settings, self.store, self)

    @abstractmethod
    def _prefix(self, environment: Environment, folder: Path) -> str:
        """Return the path at which steps will see an environment installed in `folder`."""

    @abstractmethod
    async def _command(self, step: Step, argv: Sequence[str], workspace: Workspace) -> Command:
        """Return the process that runs `argv` with the step's root, mounts and variables."""

    def step_cache(self) -> StepCache:
        return self

    def cache_admin(self) -> CacheAdmin:
        from gpuwheel.engines.caches.admin import StoreAdmin  # A build never needs it.

        return StoreAdmin(self.store)

    async def install(self, environment: Environment, monitor: Monitor = SILENT) -> Outcome:
        folder = self.folder_of(environment)
        async with exclusive(self.store.root / "locks" / folder.name, monitor):
            if not (cached := self._is_complete(environment)):
                await self._install(environment, monitor)
            mark_used(folder)
        return Outcome(tree=self._hold_environment(environment), cached=cached)

    async def run(self, step: Step, monitor: Monitor = SILENT) -> Outcome:
        key = self.key_of(step)

        def recall() -> Manifest | None:
            return None if sees_machine(step) else self.store.recall_manifest(key)

        if (manifest := recall()) is None:
            async with exclusive(self.store.root / "locks" / key, monitor):
                if is_portable(step) and self._shared and recall() is None:
                    await self._shared.fetch_result(key)
                if (manifest := recall()) is None:
                    if step.parallel and self._cores.locked():
                        monitor.waiting("another step has the cores")
                    async with self._cores if step.parallel else nullcontext():
                        return await self._execute(step, key, monitor)
        return Outcome(tree=self._hold(manifest), cached=True)

    def installed(self, environment: Environment) -> Tree | None:
        """Return an environment if it is completely installed."""
        return self._hold_environment(environment) if self._is_complete(environment) else None

    def folder_of(self, environment: Environment) -> Path:
        """Return where an environment is installed."""
        name = f"{self.name}-{environment.mount}-{environment.key[:16]}"
        return self.store.root / "environments" / name

    def key_of(self, step: Step) -> str:
        """Return the key of a step's result in the store."""
        # The first release had a third part, and its cached results must keep their keys.
        return digest_of(self.name, step.key, None)

    def result_of(self, key: str) -> Tree | None:
        """Return a step's result if it is cached. Looking does not count as using it."""
        manifest = self.store.recall_manifest(key, use=False)
        return None if manifest is None else self._hold(manifest)

    async def shell(self, step: Step, argv: Sequence[str] = SHELL) -> int:
        terminal = step.model_copy(update={"env": {"TERM": "xterm", **step.env}})
        async with self._workspace(step) as workspace:
            return await attach(await self._command(terminal, argv, workspace))

    def _is_complete(self, environment: Environment) -> bool:
        folder = self.folder_of(environment)
        with unless_unreadable():
            return (folder / _MARKER).read_bytes() == self._prefix(environment, folder).encode()
        return False

    async def _install(self, environment: Environment, monitor: Monitor) -> None:
        # An environment has its prefix written into its files, so it is installed in place. A
        # marker file says that the installation is complete. The marker holds the prefix, in case
        # the cache has been moved since.
        from gpuwheel.engines.caches.sizes import remembered_sizes_of
        from gpuwheel.engines.conda import install_packages

        folder = self.folder_of(environment)
        marker, prefix = folder / _MARKER, self._prefix(environment, folder)
        marker.unlink(missing_ok=True)
        archives = await self._downloads.packages(environment.packages, monitor)
        await run_sync(remove_folder, folder)
        await install_packages(archives, folder, prefix, self.store.root / "packages")
        marker.parent.mkdir(parents=True, exist_ok=True)
        await run_sync(self._take_inventory, folder)
        marker.write_text(prefix, "utf-8")
        await run_sync(remembered_sizes_of, self.store, folder)  # Its files are still in memory.

    def _take_inventory(self, folder: Path) -> None:
        # Where a step can write to its mounts, Python replaces the bytecode that is out of date.
        Inventory(folder, OF_ENVIRONMENT).take(bytecode=self._protects_mounts)

    def _hold_environment(self, environment: Environment) -> Tree:
        folder = self.folder_of(environment)
        inventory = Inventory(folder, OF_ENVIRONMENT)

        async def mend() -> None:
            async with exclusive(self.store.root / "locks" / folder.name):
                if not await run_sync(lambda: inventory.matches(read_all=inventory.is_due())):
                    report_damage(f"the locked {environment.mount}")
                    await self._install(environment, SILENT)
                await run_sync(self._take_inventory, folder)  # The first release took none.

        return self._hold_folder(environment.key, folder, mend)

    async def _execute(self, step: Step, key: str, monitor: Monitor) -> Outcome:
        def report(line: str) -> None:
            monitor.line(without_secrets(line, step))

        shared = self._shared if is_portable(step) else None
        ready = await shared.prepared(step) if shared else step
        start = time.monotonic()
        async with self._workspace(step) as workspace:
            exit_code = await stream(await self._command(ready, step.argv, workspace), report)
            out = workspace.mount_points[OUT]
            manifest = await run_sync(self.store.add_folder, out, list_folder(out))
            if exit_code == 0:
                if is_portable(step):
                    remember_step(self.store, key, manifest, time.monotonic() - start)
                else:
                    # A device test's result is kept only for the forecasts of `gpuwheel plan`.
                    self.store.remember(key, manifest)
                if shared:
                    await shared.send(step, key, workspace.mount_points[TMP])
                return Outcome(tree=self._hold(manifest), cached=False)
            kept = await run_sync(self._keep_failure, workspace)
        remains = {
            name: self._hold_folder(digest_of(kept.name, name), kept / name)
            for name in (*step.writable, *step.scratch, TMP)
        }
        return Outcome(
            tree=self._hold(manifest), cached=False, exit_code=exit_code, remains=remains
        )

    @asynccontextmanager
    async def _workspace(self, step: Step) -> AsyncIterator[Workspace]:
        trees = (step.root, *step.mounts.values())
        await gather(self._require(tree) for tree in trees if isinstance(tree, Tree))
        # Steps with the same name get the same folder each time. That keeps the paths in the host
        # engine's compiler cache valid, and cleans up after a run that was killed.
        name = re.sub(r"\W+", "-", f"{self.name} {step.name}")
        with free_slot(self.store.root / "work", name) as folder:
            try:
                yield await run_sync(self._create_workspace, step, folder)
            finally:
                with anyio.CancelScope(shield=True):
                    await run_sync(remove_folder, folder)

    def _create_workspace(self, step: Step, folder: Path) -> Workspace:
        remove_folder(folder)
        mount_points = {name: folder / name for name in (*step.scratch, OUT, TMP)}
        mount_points |= {name: self.store.root / "volumes" / name for name in step.caches}
        for path in mount_points.values():
            path.mkdir(parents=True, exist_ok=True)
        for name, tree in step.mounts.items():
            mount_points[name] = self._lay_out(
                tree, folder / name, writable=name in step.writable, share=self._protects_mounts
            )
        return Workspace(folder, mount_points)

    def _keep_failure(self, workspace: Workspace) -> Path:
        failures = self.store.root / "failures"
        failures.mkdir(exist_ok=True)
        kept = workspace.folder.rename(failures / uuid.uuid4().hex)
        kept.touch()
        try:
            for old in sorted(failures.iterdir(), key=os.path.getmtime)[:-KEPT_FAILURES]:
                remove_folder(old)
        except FileNotFoundError:
            pass  # Another run is deleting the same folders.
        return kept
