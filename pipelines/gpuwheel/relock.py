"""Writes the locks that ship with gpuwheel: `python -m gpuwheel.relock NAME[.SUBDIR]...`."""

import sys

import anyio

from gpuwheel.api import open_context
from gpuwheel.backends import backend_names, find_backend
from gpuwheel.commands.lock import make_lock
from gpuwheel.config.backend_spec import choose
from gpuwheel.engines.lockfile import lock_path, read_definition
from gpuwheel.locks import torch
from gpuwheel.locks.solve import SUBDIR, solve_definition


def _versioned() -> list[str]:
    return [name for name in backend_names() if find_backend(name).default_version]


async def relock(name: str) -> None:
    """Write the lock of one definition, or of one backend at one version, such as `base.win-64`."""
    if name == "torch":
        torch.SHIPPED.write_text(await torch.shipped_text(), encoding="utf-8")
        return
    name, _, subdir = name.rpartition(".") if "-" in name else (name, "", SUBDIR)
    is_versioned = name.rstrip("0123456789.") in _versioned()
    if tables := None if is_versioned else read_definition(name, subdir=subdir):
        lock = await solve_definition(tables, subdir=subdir)
    else:
        ((spec,),) = choose([name], ())
        async with open_context("local") as context:
            lock = await make_lock(context, spec, (), keep_debs_and_wheels=False, subdir=subdir)
    lock_path(name, subdir).write_text(lock.text(), encoding="utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        anyio.run(relock, argument)
