"""The order of the stages.

toolchain ─ sdist ─ deps ─ the kind's own stages ─ wheel ─ repair ─ check ─ smoke
                                                   └──────── for each Python ────┘
"""

from dataclasses import dataclass

from gpuwheel.engines.values import Tree
from gpuwheel.kinds import kind_of
from gpuwheel.model.plan import Part
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.check import check
from gpuwheel.stages.deps import deps
from gpuwheel.stages.local_wheels import base_wheel, wheel_for
from gpuwheel.stages.project import Prepared, ProjectBuild
from gpuwheel.stages.repair import repair
from gpuwheel.stages.sdist import sdist
from gpuwheel.stages.smoke import smoke
from gpuwheel.stages.smoke_test import SmokeTest, with_downloads
from gpuwheel.stages.source import versioned
from gpuwheel.stages.toolchain import toolchain
from gpuwheel.stages.tools import Toolchain
from gpuwheel.stages.wheel import wheel

STAGES = ("toolchain", "sdist", "configure", "deps", "wheel", "repair", "check", "smoke")


@dataclass(frozen=True)
class Built:
    """What a target delivers."""

    wheels: list[RepairedWheel]
    sdist: Tree | None


async def build_target(runner: Runner, part: Part, target: Target) -> Built:
    """Take one target through every stage."""
    if target.extends:  # A plugin whose base has failed is not worth its long compile.
        base_wheel(target.extends, runner.local_wheels, target.pythons[0])
    tools = await toolchain(runner, target)
    test = await smoke_test(runner, part, target)
    project, prepared = await prepare_project(runner, tools, part, target)
    wheels: dict[str, RepairedWheel] = {}
    for python in target.pythons:
        # An earlier Python's wheel may serve this one too, and then it is only tested again.
        if not (finished := wheel_for(python, wheels.values())):
            built = await wheel(runner, project, prepared, python)
            repaired = await repair(runner, project, prepared, built, python)
            finished = await check(runner, tools, repaired, target, part.config.check)
        wheels[finished.record.name] = await smoke(runner, tools, test, finished, python)
    return Built(list(wheels.values()), project.sdist)


async def prepare_project(
    runner: Runner, tools: Toolchain, part: Part, target: Target
) -> tuple[ProjectBuild, Prepared]:
    """Run the stages that all of a target's Pythons share."""
    kind, files = kind_of(target), await versioned(runner.engine, part, target.folder)
    project = ProjectBuild(tools, target, part, files, kind.needs_sdk, kind.needs_cpu_flags)
    if _has_sdist(part):
        project = await sdist(runner, project)
    if part.config.deps.command:
        project = await deps(runner, project)
    return project, await kind.prepare(runner, project)


async def smoke_test(runner: Runner, part: Part, target: Target) -> SmokeTest:
    """Return what a target's wheels are tested with, once its files have been downloaded."""
    config, probes = part.config, kind_of(target).probes(target)
    test = SmokeTest(
        target.package,
        config.smoke,
        part.smoke_files,
        probes,
        config.require_device,
        config.require_hardware,
        indexes=config.extra_index,
        extends_torch=bool(target.torch),
        base=target.extends,
    )
    return await with_downloads(runner, test)


def stages_of(part: Part, target: Target) -> list[str]:
    """Return the stages that a target goes through."""
    has = {"sdist": _has_sdist(part), "configure": False, "deps": bool(part.config.deps.command)}
    has |= dict.fromkeys(kind_of(target).stages, True)
    return [stage for stage in STAGES if has.get(stage, True)]


def _has_sdist(part: Part) -> bool:
    return part.config.sdist or part.config.from_sdist
