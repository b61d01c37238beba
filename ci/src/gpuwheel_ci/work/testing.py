"""Checks and smoke-tests wheels, here or through a test kit."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import dagger

import gpuwheel
from gpuwheel import UsageError
from gpuwheel.checks.wheel_paths import wheels_in
from gpuwheel.cli.summary import print_smoke_runs, print_wheel_tests
from gpuwheel.commands import run_until
from gpuwheel.commands.kit import write_kit
from gpuwheel.errors import suggest
from gpuwheel_ci.order import Order
from gpuwheel_ci.places import DIST, sent
from gpuwheel_ci.results import Result
from gpuwheel_ci.terminal import fail, say
from gpuwheel_ci.work.context import error_text, plain_errors
from gpuwheel_ci.work.display import rendered
from gpuwheel_ci.work.job import start
from gpuwheel_ci.work.stages import given_wheels

_KIT = Path("kit/test-kit.pyz")


async def examine(order: Order, stage: str, wheels: dagger.Directory | None) -> Result:
    """Take each wheel through `check` or `smoke`. Without wheels, one is built first."""
    async with start(order) as job:
        paths, plan = await given_wheels(wheels) if wheels else [], await job.plan()
        DIST.mkdir()
        if paths:
            found = await run_until.examine_set(job.context, plan, stage, paths)
        else:
            await job.engine.export(await run_until.product(job.context, plan, "repair"), DIST)
            paths, found = (
                wheels_in(DIST),
                [await run_until.examine(job.context, plan, stage, None)],
            )
        for path, (records, error) in zip(paths, found, strict=True):
            path.unlink() if error else shutil.move(path, DIST / path.name)
            for record in records:
                (DIST / f"{record.name}.{stage}.json").write_text(record.model_dump_json(indent=1))
        return await job.result(not any(own.error for own in found), _text(found))


async def report(order: Order, stage: str, wheel: dagger.File | None) -> str:
    """Return the same summary for one wheel, or fail. Its check needs no project."""
    async with start(order) as job:
        path = Path(await wheel.export(str(DIST / await wheel.name()))) if wheel else None
        if path and stage == "check":
            backends = order.options.get("backend", ())
            record = await run_until.check_prebuilt(job.context, path, backends)
            return _text([run_until.Examination([record], None)])
        found = await run_until.examine(job.context, await job.plan(), stage, path)
    if found.error:
        fail(_text([found]), "The wheel has not passed.")
    return _text([found])


async def kit(order: Order, dist: dagger.Directory, name: str | None) -> dagger.File:
    """Return the test kit of one of a folder's wheels."""
    async with start(order) as job:
        wheel = await _wheel_in(dist, name)
        made = await write_kit(job.context, wheel, _KIT, job.options, job.settings.file)
        say("".join(f"{note}\n" for note in made.notes))
        return (await sent(_KIT.parent)).file(_KIT.name)


async def add_result(
    dist: dagger.Directory, result: dagger.File, name: str | None
) -> dagger.Directory:
    """Return the folder with a kit's result in the record. A failure is recorded there too."""
    with plain_errors():
        wheel, file = await _wheel_in(dist, name), Path("result", await result.name())
        await result.export(str(file))
        run = await gpuwheel.add_result(wheel, file)
    say(rendered(lambda console: print_smoke_runs([run], console, console)))
    return await sent(DIST)


async def _wheel_in(dist: dagger.Directory, name: str | None) -> Path:
    await dist.export(str(DIST))
    wheels = {path.name: path.absolute() for path in wheels_in(DIST)}
    if name is None and len(wheels) > 1:
        raise UsageError(f"The folder has {len(wheels)} wheels.", "Name one with --wheel.")
    if (name := Path(name.strip()).name if name else next(iter(wheels))) not in wheels:
        raise UsageError(f"The folder has no {name}.", suggest(name, wheels))
    return wheels[name]


def _text(found: Sequence[run_until.Examination]) -> str:
    wheels = [wheel for own in found for wheel in own.wheels]
    errors = (error_text(own.error) for own in found if own.error)
    return "\n".join([rendered(lambda console: print_wheel_tests(wheels, console)), *errors])
