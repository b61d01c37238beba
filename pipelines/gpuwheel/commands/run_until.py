"""Runs a part of the pipeline: up to a step, through a stage, or on a prebuilt wheel."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpuwheel.commands.given_deps import made_by_deps, take_deps, with_deps
from gpuwheel.commands.one_target import require_stage, target_named, target_of
from gpuwheel.commands.step_names import step_named
from gpuwheel.engines.values import Step, Tree
from gpuwheel.errors import GpuwheelError, UsageError, suggest
from gpuwheel.kinds import kind_of
from gpuwheel.locks.pythons import installs
from gpuwheel.model.plan import Part, Plan
from gpuwheel.model.record import WheelRecord
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import LocalWheels, RepairedWheel
from gpuwheel.pipeline import STAGES, build_target, prepare_project, smoke_test
from gpuwheel.planning.prebuilt import PrebuiltWheel, take_wheel, target_to_check
from gpuwheel.runner.context import Context
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.check import check
from gpuwheel.stages.local_wheels import build_in_order
from gpuwheel.stages.program import run_program
from gpuwheel.stages.project import ProjectBuild
from gpuwheel.stages.repair import repair
from gpuwheel.stages.smoke import smoke
from gpuwheel.stages.toolchain import toolchain
from gpuwheel.stages.wheel import wheel


class Examination(NamedTuple):
    """What the check and the smoke tests have found, and the error if one of them has failed."""

    wheels: list[WheelRecord]
    error: GpuwheelError | None


class _ReachedError(Exception):
    """Ends the pipeline at a step that is not to run."""

    def __init__(self, step: Step) -> None:
        self.step = step


async def find_step(
    context: Context, plan: Plan, stage: str, name: str | None, package: str | None = None
) -> Step:
    """Run all that comes before a step, and return the step. Without a name, it is the main one."""
    target = target_named(plan, stage, package)
    wanted = step_named(name, stage, target)
    passed = []

    async def stop_at_it(current: str, step: Step) -> None:
        if current == stage:
            if step.name == wanted or (not wanted and _is_main(stage, step)):
                raise _ReachedError(step)
            passed.append(step.name)

    try:
        if stage == "toolchain":
            runner = Runner(context, target.backend, before_step=stop_at_it)
            await _toolchain_step(runner, plan.part(target), target)
        else:
            earlier = await _earlier_packages(context, plan, target)
            runner = Runner(context, target.backend, local_wheels=earlier, before_step=stop_at_it)
            await build_target(runner, plan.part(target), target)
    except _ReachedError as reached:
        return reached.step
    message = f"This build does not run the step '{wanted}' of the {stage} stage."
    raise UsageError(message, suggest(wanted, passed))


async def product(
    context: Context, plan: Plan, stage: str, path: Path | None = None, deps: Path | None = None
) -> Tree:
    """Run the pipeline through `deps`, `wheel` or `repair`, and return what that stage makes.

    The wheel at `path` and the files in the folder `deps` take the place of what those stages make.
    """
    given = await take_wheel(context.engine, path) if path else None
    given_deps = await take_deps(context.engine, deps) if deps else None
    target = target_of(plan, stage, given)
    if deps:
        require_stage(plan, target, "deps")
    if len(target.pythons) > 1:
        raise UsageError(f"The {stage} stage takes one Python at a time.", "Give one --python.")
    local_wheels = await _earlier_packages(context, plan, target)
    runner = Runner(context, target.backend, local_wheels=local_wheels, in_order=True)
    tools = await toolchain(runner, target)
    project, prepared = await prepare_project(runner, tools, plan.part(target), target)
    if stage == "deps" and (made := made_by_deps(project, prepared)):
        return made
    if given_deps:
        project, prepared = await with_deps(context.engine, project, prepared, given_deps)
    python = target.pythons[0]
    built = given.wheel.tree if given else await wheel(runner, project, prepared, python)
    if stage == "wheel":
        return built
    return (await repair(runner, project, prepared, built, python)).tree


async def examine(context: Context, plan: Plan, stage: str, path: Path | None) -> Examination:
    """Take the wheel at `path`, or else a new one, through `check` or `smoke`."""
    prebuilt = await take_wheel(context.engine, path) if path else None
    return await _examine(context, plan, stage, prebuilt, (), as_planned=False)


async def examine_set(
    context: Context, plan: Plan, stage: str, paths: Sequence[Path]
) -> list[Examination]:
    """Judge each wheel as a build of the plan would. One that needs another gets it from these."""
    given = [await take_wheel(context.engine, path) for path in paths]
    for prebuilt in given:
        target_of(plan, stage, prebuilt)  # A stranger among them is refused before any work.
    return [await _examine(context, plan, stage, own, given, as_planned=True) for own in given]


async def _examine(
    context: Context,
    plan: Plan,
    stage: str,
    prebuilt: PrebuiltWheel | None,
    beside: Sequence[PrebuiltWheel],
    *,
    as_planned: bool,
) -> Examination:
    target = target_of(plan, stage, prebuilt)

    async def stop_after_it(current: str, step: Step) -> None:
        if STAGES.index(current) > STAGES.index(stage):
            raise _ReachedError(step)

    part, needs_others = plan.part(target), not prebuilt or stage == "smoke"
    local_wheels = await _earlier_packages(context, plan, target, beside) if needs_others else {}
    runner = Runner(context, target.backend, local_wheels=local_wheels, before_step=stop_after_it)
    try:
        if prebuilt is None:
            await build_target(runner, part, target)
        else:
            target = target.model_copy(update={"pythons": _pythons_for(prebuilt, target)})
            tools, given = (
                await toolchain(runner, target),
                prebuilt.with_excluded(None, part.config),
            )
            asked = target if as_planned else None
            checked = await check(runner, tools, given, asked, part.config.check)
            if stage == "smoke":
                test = await smoke_test(runner, part, target)
                for python in target.pythons:
                    checked = await smoke(runner, tools, test, checked, python)
    except _ReachedError:
        pass
    except GpuwheelError as error:
        if isinstance(error, UsageError) or runner.current_stage not in {"check", "smoke"}:
            raise
        return Examination(runner.wheels, error)
    return Examination(runner.wheels, None)


async def check_prebuilt(context: Context, path: Path, backends: Sequence[str]) -> WheelRecord:
    """Check anybody's wheel, with no source. With `backends`, it must have their code."""
    prebuilt = await take_wheel(context.engine, path)
    target = target_to_check(context.engine, prebuilt, backends[:1] or ["cpu"])
    runner = Runner(context, target.backend)
    asked = target.model_copy(update={"tag": prebuilt.contents.platforms[0]}) if backends else None
    return (await check(runner, await toolchain(runner, target), prebuilt.wheel, asked)).record


def _is_main(stage: str, step: Step) -> bool:
    """Tell a stage's main step from those that fetch requirements or prepare a test for it."""
    return not step.network and (stage != "smoke" or "wheel" in step.mounts)


def _pythons_for(prebuilt: PrebuiltWheel, target: Target) -> tuple[str, ...]:
    """Return those of a target's Pythons that can install a wheel."""
    tags = prebuilt.wheel.record.tags
    if pythons := tuple(python for python in target.pythons if installs(python, tags)):
        return pythons
    raise UsageError(
        f"{prebuilt.name} is not for Python {' or '.join(target.pythons)}.",
        "Give the wheel's own with --python.",
    )


async def _earlier_packages(
    context: Context, plan: Plan, target: Target, given: Sequence[PrebuiltWheel] = ()
) -> LocalWheels:
    """Return the wheels of the packages before a target. Those that are not given are built."""

    async def build(earlier: Target, local_wheels: LocalWheels) -> list[RepairedWheel]:
        if wheels := [own.wheel for own in given if own.package == earlier.distribution]:
            return wheels
        runner = Runner(context, plan.label(earlier), local_wheels=local_wheels)
        return (await build_target(runner, plan.part(earlier), earlier)).wheels

    return await build_in_order(plan.targets[: plan.targets.index(target)], build)


async def _toolchain_step(runner: Runner, part: Part, target: Target) -> None:
    """The toolchain stage has no step to look into, so make one with the compilers and source."""
    tools, files = await toolchain(runner, target), await part.with_sources(runner.engine)
    project = ProjectBuild(tools, target, part, files, True, kind_of(target).needs_cpu_flags)
    with runner.stage("toolchain"):
        await run_program(
            runner,
            tools,
            "toolchain",
            "gpuwheel.programs.toolchain_shell",
            project.build_environment(backend=True),
            mounts={
                "src": files,
                **tools.python_mounts(target.pythons[0]),
                **tools.compile_mounts(sdk=True),
            },
            env=project.compile_env(sdk=True) | project.told(backend=True),
            root=tools.build_root,
            writable=("src",),
            scratch=("build",),
            caches=("ccache",),
            workdir="src",
        )
