"""Writes a project's locks."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

import dagger

from gpuwheel import Config
from gpuwheel.commands.lock import write_locks
from gpuwheel.engines.lockfile import OWN_FOLDER
from gpuwheel.planning.options import with_options
from gpuwheel_ci.access import Access
from gpuwheel_ci.order import Order
from gpuwheel_ci.places import sent
from gpuwheel_ci.work.checkouts import install_git
from gpuwheel_ci.work.context import open_context, open_engine
from gpuwheel_ci.work.display import Spans
from gpuwheel_ci.work.job import start


async def lock_project(order: Order, packages: Sequence[str] | None) -> dagger.Changeset:
    """Return what `gpuwheel lock` would change in the source."""
    async with start(order) as job:
        await install_git()
        builders, folder = job.engine.capabilities.platforms, job.settings.folder or job.base
        config = with_options(job.settings.config or Config(), job.options, builders)
        plan = functools.partial(job.plan, buildable_only=False)
        await write_locks(job.context, config, packages, folder, plan)
        place = str((folder / OWN_FOLDER).relative_to(job.base.resolve()))
        locks = await sent(shutil.copytree(folder / OWN_FOLDER, Path("new-locks")))
    before = order.source.filter(include=[place])
    return before.with_directory(place, locks).changes(before)


async def lock_toolchains(
    access: Access, backends: Sequence[str], packages: Sequence[str]
) -> dagger.Directory:
    """Return the locks of some backends, which belong to no project yet."""
    async with open_context(access, open_engine(), Spans()) as context:
        await write_locks(context, Config.from_options(backends), packages, Path.cwd())
    return await sent(Path(OWN_FOLDER))
