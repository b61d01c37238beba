"""Takes an order up to one stage, and returns that stage's container or files."""

from pathlib import Path

import dagger

from gpuwheel import UsageError
from gpuwheel.checks.wheel_paths import wheels_in
from gpuwheel.commands import run_until
from gpuwheel.commands.shell import ENTER, before_running
from gpuwheel.commands.step_names import stage_named
from gpuwheel_ci.order import Order
from gpuwheel_ci.places import DIST
from gpuwheel_ci.work.job import start
from gpuwheel_ci.work.toolchains import labelled

_GIVEN, _DEPS = Path("wheels"), Path("deps")


async def container(order: Order, stage: str, name: str | None) -> dagger.Container:
    """Return the container of one of a stage's steps, as that step would start."""
    async with start(order) as job:
        stage, plan = stage_named(stage), await job.plan()
        step = await before_running(job.context, plan, stage, name)
        made = await job.engine.container(step, ENTER)
        if stage == "toolchain":
            made = await labelled(made, step, plan.targets[-1])
        return job.container(made)


async def product(
    order: Order,
    stage: str,
    wheels: dagger.Directory | None = None,
    deps: dagger.Directory | None = None,
) -> dagger.Directory:
    """Return what `deps`, `wheel` or `repair` makes, from what earlier stages have returned."""
    async with start(order) as job:
        paths = await given_wheels(wheels) if wheels else []
        if len(paths) > 1:
            raise UsageError(f"Repair takes one wheel, and got {len(paths)}.", "Call it for each.")
        wheel = paths[0] if paths else None
        folder = Path(await deps.export(str(_DEPS))) if deps else None
        tree = await run_until.product(job.context, await job.plan(), stage, wheel, folder)
        DIST.mkdir()
        await job.engine.export(tree, DIST)
        return await job.directory(DIST)


async def given_wheels(wheels: dagger.Directory) -> list[Path]:
    """Write the wheels of a directory into this container, and return their paths."""
    await wheels.filter(include=["*.whl"]).export(str(_GIVEN))
    return wheels_in(_GIVEN)
