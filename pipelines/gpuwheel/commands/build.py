"""`gpuwheel build`: takes every target of a plan through the pipeline, and delivers the results."""

import collections
import functools
import math
from collections.abc import Awaitable, Sequence
from pathlib import Path

import anyio

from gpuwheel.base.concurrency import gather
from gpuwheel.engines.damage import LostResultError, starting_over
from gpuwheel.errors import GpuwheelError, system_error
from gpuwheel.model.plan import Part, Plan
from gpuwheel.model.record import BuildRecord, Status
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import LocalWheels, RepairedWheel
from gpuwheel.pipeline import build_target
from gpuwheel.runner.context import Context
from gpuwheel.runner.deadline import DeadlineError
from gpuwheel.runner.failure import failure_of
from gpuwheel.runner.last_inputs import LastInputs
from gpuwheel.runner.record_files import write_record
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.local_wheels import build_in_order


async def build_plan(
    context: Context, plan: Plan, output: Path, deadline: float = math.inf
) -> list[BuildRecord]:
    """Build the keys side by side, each one's packages in order. Leave the results in `output`.

    A target that fails has that in its record, and stops only the packages that need it. So does
    one that is still at work at `deadline`, which is a time on anyio's clock. If a cached result
    turns out to be damaged, its key's targets start over, and so make it again.
    """
    # Several keys may start with one target, the base of a split release. It is built once.
    done: dict[str, tuple[BuildRecord, list[RepairedWheel]]] = {}
    turns = collections.defaultdict[str, anyio.Lock](anyio.Lock)

    async def build(target: Target, local_wheels: LocalWheels) -> list[RepairedWheel]:
        async with turns[label := plan.label(target)]:
            if label not in done:
                done[label] = await _deliver(context, plan, target, local_wheels, output, deadline)
            return done[label][1]

    async def build_key(targets: Sequence[Target]) -> None:
        try:
            await build_in_order(targets, build)
        except LostResultError:
            for target in targets:
                done.pop(plan.label(target), None)
            raise

    every = plan.builds.values()
    await gather(starting_over(functools.partial(build_key, targets)) for targets in every)
    labels = dict.fromkeys(plan.label(target) for targets in every for target in targets)
    return [done[label][0] for label in labels]


async def attempt(
    runner: Runner, part: Part, target: Target, work: Awaitable[object]
) -> tuple[BuildRecord, GpuwheelError | None]:
    """Await a target's work, and return its record with the error that ended it, if one did."""
    try:
        await work
    except LostResultError:
        raise  # It says nothing of the target, so no record may have it.
    except (GpuwheelError, OSError) as raised:
        error = raised if isinstance(raised, GpuwheelError) else system_error(raised)
        status: Status = "interrupted" if isinstance(error, DeadlineError) else "failed"
        return runner.record(part, target, status, failure_of(error, runner.current_stage)), error
    return runner.record(part, target, "passed"), None


async def _deliver(
    context: Context,
    plan: Plan,
    target: Target,
    local_wheels: LocalWheels,
    output: Path,
    deadline: float,
) -> tuple[BuildRecord, list[RepairedWheel]]:
    """Build one target, and write its record whatever happens. Return that, and its wheels."""
    part, last_inputs = plan.part(target), LastInputs.of(context, plan, target)
    runner = Runner(context, plan.label(target), local_wheels=local_wheels, last_inputs=last_inputs)
    delivered: list[RepairedWheel] = []

    async def build_and_export() -> None:
        with anyio.CancelScope(deadline=deadline) as scope:
            built = await build_target(runner, part, target)
        if scope.cancelled_caught:
            raise DeadlineError
        for tree in filter(None, [*(wheel.tree for wheel in built.wheels), built.sdist]):
            await context.engine.export(tree, output)
        delivered.extend(built.wheels)

    try:
        record, _ = await attempt(runner, part, target, build_and_export())
    except anyio.get_cancelled_exc_class():
        write_record(runner.record(part, target, "interrupted"), output)
        raise
    return write_record(record, output), delivered
