"""The module's functions for the caches that gpuwheel keeps in the engine's volumes."""

from abc import ABC, abstractmethod
from typing import Annotated

import dagger
from dagger import Doc, function

from gpuwheel.cli.caches import print_transfer, print_usage
from gpuwheel.commands.cache import EXPORT_SIZE, PRUNED_SIZE, bytes_in
from gpuwheel.engines.dagger.admin import DaggerAdmin
from gpuwheel_ci.context import open_engine, plain_errors
from gpuwheel_ci.display import rendered, say


class Caches(ABC):
    """A part of `Gpuwheel`."""

    @function
    async def cache_info(self) -> str:
        """Show what gpuwheel's volumes hold."""
        with plain_errors():
            usage = await (await self._admin()).measure()
        return rendered(lambda console: print_usage(usage, console))

    @function
    async def cache_prune(
        self, max_size: Annotated[str, Doc("The size to come down to.")] = PRUNED_SIZE
    ) -> str:
        """Remove from those volumes what has gone unused the longest."""
        with plain_errors():
            usage = await (await self._admin()).prune(bytes_in(max_size))
        return rendered(lambda console: print_usage(usage, console))

    @function
    async def cache_export(
        self, max_size: Annotated[str, Doc("The most that it may have.")] = EXPORT_SIZE
    ) -> dagger.File:
        """The step results and the compiler cache. Add `export --path=gpuwheel-cache.zip`."""
        with plain_errors():
            done, file = await (await self._admin()).archive(bytes_in(max_size))
        say(rendered(lambda console: print_transfer("Exported", done, console)))
        return file

    @function
    async def cache_import(
        self, file: Annotated[dagger.File, Doc("What `cache-export` returned.")]
    ) -> str:
        """Add an exported file to the engine's caches."""
        with plain_errors():
            done = await (await self._admin()).take(file, await file.name())
        return rendered(lambda console: print_transfer("Imported", done, console))

    @abstractmethod
    async def _use_mirrors(self) -> None:
        """Set the variables that gpuwheel reads its mirrors from."""

    async def _admin(self) -> DaggerAdmin:
        await self._use_mirrors()
        return open_engine().cache_admin()
