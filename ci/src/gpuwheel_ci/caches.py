"""The module's functions for the caches that gpuwheel keeps in the engine's volumes."""

from typing import Annotated

import dagger
from dagger import Doc

from gpuwheel_ci.access import Access
from gpuwheel_ci.decorators import never_cached


class Caches(Access):
    """A part of `Gpuwheel`."""

    @never_cached
    async def cache_info(self) -> str:
        """Show what gpuwheel's volumes hold."""
        from gpuwheel_ci.work import caches

        return await caches.measure(self)

    @never_cached
    async def cache_prune(
        self, max_size: Annotated[str, Doc("The size to come down to.")] = "20 GB"
    ) -> str:
        """Remove from those volumes what has gone unused the longest."""
        from gpuwheel_ci.work import caches

        return await caches.prune(self, max_size)

    @never_cached
    async def cache_export(
        self, max_size: Annotated[str, Doc("The most that it may have.")] = "2 GB"
    ) -> dagger.File:
        """The step results and the compiler cache. Add export --path=gpuwheel-cache.zip."""
        from gpuwheel_ci.work import caches

        return await caches.export(self, max_size)

    @never_cached
    async def cache_import(
        self, file: Annotated[dagger.File, Doc("What cache-export returned.")]
    ) -> str:
        """Add an exported file to the engine's caches."""
        from gpuwheel_ci.work import caches

        return await caches.take(self, file)
