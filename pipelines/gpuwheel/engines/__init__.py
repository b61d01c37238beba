"""Engines hold trees of files and run steps. They know nothing about wheels."""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from gpuwheel.base.credentials import redact
from gpuwheel.engines.protocol import CacheAdmin, Engine
from gpuwheel.errors import UsageError, suggest

__all__ = ["ENGINES", "Engine", "hosts_of", "open_cache", "open_engine"]

ENGINES = ("local", "host", "dagger")


def hosts_of(name: str, given: Iterable[str]) -> list[str]:
    """Return the addresses of Dagger engines, which the user may have put commas between."""
    hosts = []
    for word in (word for text in given for word in re.split(r"[\s,;]+", text) if word):
        scheme, _, place = word.partition("://")
        if not (place and re.fullmatch(r"(?ai)[a-z][a-z+-]*", scheme)):
            raise UsageError(
                f"'{redact(word)}' is not the address of an engine.",
                "Write it as Dagger does, such as tcp://HOST:PORT or unix:///PATH.",
            )
        hosts.append(f"{scheme.lower()}://{place}")
    if hosts and name.strip().lower() != "dagger":
        raise UsageError("Only a Dagger engine has an address.", "Add --engine dagger.")
    return list(dict.fromkeys(hosts))


@asynccontextmanager
async def open_engine(name: str, cache: Path, host: str | None = None) -> AsyncIterator[Engine]:
    """Open the engine called `name`, with its store in the folder `cache`.

    `host` is the address of a Dagger engine, in place of the one that Dagger's variables name.
    """
    match name.strip().lower():
        case "local":
            from gpuwheel.engines.local import LocalEngine

            yield LocalEngine(cache)
        case "host":
            from gpuwheel.engines.host import HostEngine

            yield HostEngine(cache)
        case "dagger":
            from gpuwheel.engines.dagger.connection import connect
            from gpuwheel.engines.dagger.engine import DaggerEngine

            async with connect(host) as session:
                yield DaggerEngine(session, cache)
        case _:
            raise UsageError(f"There is no engine '{name}'.", suggest(name, ENGINES))


@asynccontextmanager
async def open_cache(name: str, cache: Path) -> AsyncIterator[CacheAdmin]:
    """Open the cache of the engine called `name`, to measure, prune, export or import it."""
    # `host` uses the same store as `local`. It is not opened itself, because it rejects cache paths
    # that are a problem only for compilers.
    async with open_engine("local" if name.strip().lower() == "host" else name, cache) as engine:
        yield engine.cache_admin()
