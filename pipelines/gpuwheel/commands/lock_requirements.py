"""The part of `gpuwheel lock` that pins the Python requirements of a plan's builds and tests."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpuwheel.base.network import index_url, with_variables
from gpuwheel.engines.lockfile import load_lock
from gpuwheel.engines.store import write_atomically
from gpuwheel.engines.values import File
from gpuwheel.locks.python import FILE, group_name, lock_text, parse_pins
from gpuwheel.locks.pythons import DEFAULT_PYTHON
from gpuwheel.model.plan import Part, Plan
from gpuwheel.model.target import Target
from gpuwheel.planning.target import bare_target
from gpuwheel.platforms.builders import can_build, own_platform
from gpuwheel.programs.pip.stand_ins import StandIn
from gpuwheel.runner.context import Context
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.local_wheels import project_name
from gpuwheel.stages.program import run_program
from gpuwheel.stages.toolchain import toolchain
from gpuwheel.stages.torch import torch_stand_in

if TYPE_CHECKING:
    from gpuwheel.programs.resolve import Request

_SYSTEMS = {"win": "pc-windows-msvc", "macosx": "apple-darwin"}


async def lock_requirements(context: Context, plan: Plan, project: Path) -> Path:
    """Write the lock. It keeps the groups of the builds that are not in this plan."""
    file, now = project / FILE, time.time()
    pins = dict(parse_pins(file.read_bytes(), str(file))) if file.is_file() else {}
    for target in plan.targets:
        siblings = {other.package for other in plan.targets if other.key == target.key}
        for purpose, python, requirements in _environments(plan.part(target), target):
            # The run's own packages are never taken from an index.
            outside = [text for text in requirements if project_name(text) not in siblings]
            # A cross build's own tools run on the builder.
            is_native = purpose != "test" and can_build(target.platform, context.engine)
            files = await _resolve(context, plan, target, python, outside, is_native, now)
            pins[group_name(target.package, target.key, purpose, python)] = files
    write_atomically(file, lock_text(pins).encode())
    return file


def _environments(part: Part, target: Target) -> Iterator[tuple[str, str, list[str]]]:
    config, project = part.config, part.project
    runtimes = [
        runtime.requirement
        for toolkit in target.kits
        for runtime in toolkit.runtimes
        if toolkit.policy == "pip" and runtime.requirement
    ]
    for python in target.pythons:
        yield "build", python, [*project.build_requirements, *config.build_requires]
        yield "test", python, [*project.dependencies, *config.smoke.requires, *runtimes]
    if config.deps.command:
        yield "deps", DEFAULT_PYTHON, list(config.deps.requires)


async def _resolve(
    context: Context,
    plan: Plan,
    target: Target,
    python: str,
    requirements: Sequence[str],
    is_native: bool,
    now: float,
) -> tuple[File, ...]:
    if not (requirements or target.torch):
        return ()
    builder = own_platform(context.engine.capabilities.platforms)
    runner, bare = Runner(context, plan.label(target)), bare_target("lock", "cpu", builder)
    interpreter = load_lock("python", builder.subdir).environment(python, "python")
    # torch's own requirements stand only in its wheel.
    torch = target.torch if builder.name == target.platform else None
    own = {python: torch.beside(python, interpreter) if torch else interpreter}
    tools = await toolchain(
        runner, bare.model_copy(update={"environments": bare.environments | own, "torch": torch})
    )
    stand_ins: list[StandIn] = (
        [await torch_stand_in(runner, tools, python, gpu=False)] if torch else []
    )
    indexes = plan.part(target).config.extra_index
    request: Request = {
        "requirements": sorted({*requirements, *(stand_in["name"] for stand_in in stand_ins)}),
        "indexes": list(indexes),
        "stand_ins": stand_ins,
        "platform": _for_uv(builder.tag if is_native else target.tag),
        "time": now,
    }
    with runner.stage("lock"):
        result = await run_program(
            runner,
            tools,
            f"requirements {python}",
            "gpuwheel.programs.resolve",
            request,
            mounts={"python": tools.environments[python]},
            network=True,
            downloads=True,
            secrets={"PIP_INDEX_URL": index_url() or "", **with_variables(indexes)},
        )
    files = map(File.model_validate, result.report["files"])
    return (
        *files,
        *([File(name=(wheel := torch.wheels[python]).name, sha256=wheel.sha256)] if torch else []),
    )


def _for_uv(tag: str) -> str:
    """Return x86_64-manylinux_2_28 for manylinux_2_28_x86_64."""
    machine = "aarch64" if tag.endswith(("aarch64", "arm64")) else "x86_64"
    return f"{machine}-{_SYSTEMS.get(tag.partition('_')[0], tag.removesuffix(f'_{machine}'))}"
