"""Administers the engine's volumes, and the cache that the functions keep for themselves."""

import dagger

from gpuwheel.cli.caches import print_transfer, print_usage
from gpuwheel.commands.cache import bytes_in
from gpuwheel.engines.caches.admin import StoreAdmin
from gpuwheel.engines.dagger.admin import DaggerAdmin
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Usage
from gpuwheel_ci.access import Access
from gpuwheel_ci.places import CACHE
from gpuwheel_ci.terminal import say
from gpuwheel_ci.work.context import open_engine, plain_errors
from gpuwheel_ci.work.display import rendered
from gpuwheel_ci.work.variables import apply


async def measure(access: Access) -> str:
    """Say what both hold."""
    with plain_errors():
        volumes = await (await _admin(access)).measure()
        return _table(volumes, await StoreAdmin(Store(CACHE)).measure())


async def prune(access: Access, max_size: str) -> str:
    """The functions' cache has only copies, so it gets the room that the volumes leave."""
    with plain_errors():
        max_bytes = bytes_in(max_size)
        volumes = await (await _admin(access)).prune(max_bytes)
        return _table(volumes, await StoreAdmin(Store(CACHE)).prune(max_bytes - volumes.total))


async def export(access: Access, max_size: str) -> dagger.File:
    """Return an archive of the volumes."""
    with plain_errors():
        done, file = await (await _admin(access)).archive(bytes_in(max_size))
    say(rendered(lambda console: print_transfer("Exported", done, console)))
    return file


async def take(access: Access, file: dagger.File) -> str:
    """Add an archive to the volumes."""
    with plain_errors():
        done = await (await _admin(access)).take(file, await file.name())
    return rendered(lambda console: print_transfer("Imported", done, console))


async def _admin(access: Access) -> DaggerAdmin:
    await apply(access)
    return open_engine().cache_admin()


def _table(volumes: Usage, own: Usage) -> str:
    both = Usage(
        kinds=volumes.kinds | {"client's copies": own.total}, freed=volumes.freed + own.freed
    )
    return rendered(lambda console: print_usage(both, console))
