"""Writes the locks that ship with gpuwheel: `python -m gpuwheel.relock NAME...`."""

import sys

import anyio

from gpuwheel import machine
from gpuwheel.api import logs_folder
from gpuwheel.backends import backend_names, find_backend
from gpuwheel.engines import open_engine
from gpuwheel.job import Reporter
from gpuwheel.locking import make_lock, solve_definition
from gpuwheel.locks import lock_path
from gpuwheel.selection import choose
from gpuwheel.solving import CHANNEL, SUBDIR, VIRTUAL_PACKAGES, read_definition, solve

__all__ = ["CHANNEL", "SUBDIR", "VIRTUAL_PACKAGES", "relock", "solve"]


def _versioned() -> list[str]:
    return [name for name in backend_names() if find_backend(name).default_version]


async def relock(name: str) -> None:
    """Write the lock of one definition, or of one backend at one version."""
    if tables := None if name.rstrip("0123456789.") in _versioned() else read_definition(name):
        lock = await solve_definition(tables)
    else:
        ((choice,),) = choose([name], ())
        async with open_engine("local", machine.cache_folder()) as engine:
            lock = await make_lock(
                engine, choice, (), logs_folder(), Reporter(), keep_foreign=False
            )
    lock_path(name, SUBDIR).write_text(lock.text(), encoding="utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        anyio.run(relock, argument)
