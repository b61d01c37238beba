"""The pipeline: toolchain, configure, deps, wheel, repair, check, smoke."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import anyio
from packaging.tags import compatible_tags, cpython_tags

from gpuwheel.concurrency import gather
from gpuwheel.engines.protocol import Engine
from gpuwheel.errors import GpuwheelError, system_error
from gpuwheel.job import Job, Reporter, StepFailedError
from gpuwheel.output import write_record
from gpuwheel.planning import Plan, Target
from gpuwheel.record import BuildRecord, Failure
from gpuwheel.stages.check import check
from gpuwheel.stages.deps import deps
from gpuwheel.stages.repair import Wheel, repair
from gpuwheel.stages.smoke import SmokeTest, smoke
from gpuwheel.stages.toolchain import toolchain
from gpuwheel.stages.wheel import ProjectBuild, configure, wheel


async def build_target(job: Job, plan: Plan, target: Target) -> list[Wheel]:
    """Take one target through every stage, and return its tested wheels."""
    source, ggml = plan.source.tree, target.ggml
    test = SmokeTest(plan.config.smoke, plan.smoke_files, ggml.found if ggml else None)
    tools = await toolchain(job, target)
    project = ProjectBuild(tools, target, source, plan.project.build_requirements)
    backends = await deps(job, tools, source, ggml, await configure(job, project)) if ggml else None
    wheels: list[Wheel] = []
    for python in target.pythons:
        if not (finished := _wheel_for(python, target.tag, wheels)):
            built = await wheel(job, project, python, backends)
            finished = await repair(job, tools, target, source, built, backends)
            await check(job, tools, finished)
            wheels.append(finished)
        await smoke(job, tools, test, finished, python)
    return wheels


async def build_plan(
    engine: Engine, plan: Plan, *, output: Path, logs: Path, reporter: Reporter | None = None
) -> list[BuildRecord]:
    """Build every target side by side, and leave wheels and records in `output`.

    A target that fails is reported in its record, and does not stop the others.
    """

    async def attempt(target: Target) -> BuildRecord:
        job = Job(engine, target.backend, logs, reporter or Reporter())
        try:
            for finished in await build_target(job, plan, target):
                await engine.export(finished.tree, output)
        except GpuwheelError as error:
            record = _record(job, plan, target, "failed", _failure(job, error))
        except OSError as error:
            record = _record(job, plan, target, "failed", _failure(job, system_error(error)))
        except anyio.get_cancelled_exc_class():
            write_record(_record(job, plan, target, "interrupted"), output)
            raise
        else:
            record = _record(job, plan, target, "passed")
        write_record(record, output)
        return record

    return await gather(map(attempt, plan.targets))


def _wheel_for(python: str, platform: str, wheels: Sequence[Wheel]) -> Wheel | None:
    """Return a wheel that is already built and that this Python can install."""
    number = tuple(map(int, python.split(".")))
    abi = f"cp{python.replace('.', '')}"
    tags = [*cpython_tags(number, [abi], [platform]), *compatible_tags(number, abi, [platform])]
    usable = set(map(str, tags))
    return next((each for each in wheels if usable.intersection(each.record.tags)), None)


def _failure(job: Job, error: GpuwheelError) -> Failure:
    failure = Failure(
        stage=job.current_stage, message=error.message, hint=error.hint, exit_code=error.exit_code
    )
    if isinstance(error, StepFailedError):
        details = {"step": error.step.name, "excerpt": error.excerpt, "log": str(error.log)}
        return failure.model_copy(update=details)
    return failure


def _record(
    job: Job,
    plan: Plan,
    target: Target,
    status: Literal["passed", "failed", "interrupted"],
    failure: Failure | None = None,
) -> BuildRecord:
    return BuildRecord(
        gpuwheel=version("gpuwheel"),
        engine=job.engine.name,
        status=status,
        source=plan.source,
        config=plan.config,
        target=target,
        requirements=job.requirements,
        stages=tuple(job.stages),
        wheels=tuple(job.wheels.values()),
        failure=failure,
    )
