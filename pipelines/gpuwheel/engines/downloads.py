"""The files that a store has downloaded, each fetched once."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio

from gpuwheel import network
from gpuwheel.concurrency import gather
from gpuwheel.engines.locking import exclusive
from gpuwheel.engines.protocol import Locate, Monitor
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import File, Package
from gpuwheel.frozen import digest_of


class Downloads:
    """Keeps each file under its name and hash, in a folder of its own."""

    def __init__(self, store: Store) -> None:
        self._root = store.root
        self._connections = anyio.Semaphore(6)

    async def file(self, file: File, locate: Locate, progress: Callable[[int, int], None]) -> Path:
        """Return the path of a file, downloading it if it is not here."""
        path = self._root / "downloads" / digest_of(file.name, file.sha256)[:32] / file.name
        if not path.exists():
            from gpuwheel.engines.download import download  # A cached build needs no httpx.

            async with self._connections:
                await download(file, await locate(), path, progress)
        return path

    async def packages(self, packages: Sequence[Package], monitor: Monitor) -> dict[Package, Path]:
        """Return the path of each package, downloading them side by side."""
        total, arrived = sum(package.size for package in packages), dict.fromkeys(packages, 0)

        def progress(package: Package, done: int, _: int) -> None:
            arrived[package] = done
            monitor.downloaded(sum(arrived.values()), total)

        async def get(package: Package) -> Path:
            async def locate() -> str:
                return f"{network.channel_url(package.channel)}/{package.name}"

            # Environments that are installed side by side have packages in common.
            async with exclusive(self._root / "locks" / package.sha256):
                path = await self.file(package, locate, functools.partial(progress, package))
            arrived[package] = package.size
            return path

        return dict(zip(packages, await gather(map(get, packages)), strict=True))
