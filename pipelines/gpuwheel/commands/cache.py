"""`gpuwheel cache`: measures, prunes, exports and imports an engine's cache."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from gpuwheel.base import machine
from gpuwheel.engines import open_cache
from gpuwheel.engines.caches.recognise import is_cache_archive
from gpuwheel.engines.protocol import CacheAdmin
from gpuwheel.engines.store import Store, require_writable
from gpuwheel.engines.values import Transfer, Usage
from gpuwheel.errors import UsageError

#: The default size limits. An export is small because GitHub gives a repository only 10 GB of
#: cache, which all its matrix jobs and branches share.
EXPORT_SIZE, PRUNED_SIZE = "2 GB", "20 GB"


async def cache_info(*, engine: str = "local") -> Usage:
    """Return how much the cache holds, by kind of content."""
    async with _admin(engine) as admin:
        return await admin.measure()


async def prune_cache(max_size: int | str = PRUNED_SIZE, *, engine: str = "local") -> Usage:
    """Remove the least recently used entries until the cache fits. No build may be running."""
    max_bytes = bytes_in(max_size)
    async with _admin(engine) as admin:
        return await admin.prune(max_bytes)


async def export_cache(
    file: Path, max_size: int | str = EXPORT_SIZE, *, engine: str = "local"
) -> Transfer:
    """Write the step results and the compiler cache to a file, the most recently used first."""
    max_bytes = bytes_in(max_size)
    if file.is_dir():
        raise UsageError(
            f"{file} is a folder.", "Name the file to write, such as gpuwheel-cache.zip."
        )
    if file.is_file() and file.stat().st_size and not is_cache_archive(file):
        raise UsageError(f"{file} is there already, and is no cache archive.", "Name another.")
    require_writable(file.parent, "folder", "Name a file elsewhere.")
    async with _admin(engine) as admin:
        return await admin.save(file, max_bytes)


async def import_cache(file: Path, *, engine: str = "local") -> Transfer:
    """Add an exported file to the cache. A damaged file is rejected, and changes nothing."""
    if not file.is_file():
        raise UsageError(f"{file} is no file.", "Name one that `gpuwheel cache export` wrote.")
    async with _admin(engine) as admin:
        return await admin.load(file, str(file))


def bytes_in(size: int | str) -> int:
    """Return the number of bytes in a size such as `2 GB`."""
    text = "".join(size.split()) if isinstance(size, str) else f"{size}B"
    # pydantic alone would read both 2 and 2,5GB as two bytes.
    if not re.fullmatch(r"(?i)0|\d{1,18}(\.\d+)?([kmgt](i?b)?|b)", text, re.ASCII):
        raise UsageError(f"'{size}' is not a size with its unit.", "Write 500MB, 2.5GB or 8GiB.")
    return int(TypeAdapter(ByteSize).validate_python(re.sub(r"(?i)(?<=[kmgt])$", "B", text)))


@asynccontextmanager
async def _admin(engine: str) -> AsyncIterator[CacheAdmin]:
    require_writable(cache := machine.cache_folder(), "cache", "Set GPUWHEEL_CACHE_DIR.")
    async with open_cache(engine, cache) as admin:
        Store(cache).tag()
        yield admin
