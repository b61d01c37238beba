"""Says what a build would do."""

import json

from gpuwheel.base.network import redact
from gpuwheel.cli.summary import print_plan
from gpuwheel.planning import ci_matrix
from gpuwheel.planning.estimate import with_estimates
from gpuwheel.planning.shards import require_count, with_shards
from gpuwheel.runner.deadline import seconds_in
from gpuwheel_ci.order import Order
from gpuwheel_ci.work.display import rendered
from gpuwheel_ci.work.job import start


async def describe(
    order: Order, as_json: bool, matrix: bool, shards: int | None, within: str | None
) -> str:
    """Return what `gpuwheel plan` prints with the same options."""
    async with start(order) as job:
        require_count(shards, seconds := None if within is None else seconds_in(within, "The time"))
        plan = await with_estimates(job.engine, await job.plan(buildable_only=False))
        plan = with_shards(plan, shards, seconds)
    if matrix:
        is_split = shards is not None or within is not None
        return json.dumps(ci_matrix.shard_matrix(plan) if is_split else ci_matrix.matrix(plan))
    if as_json:
        return redact(plan.model_dump_json(indent=1))
    return rendered(lambda console: print_plan(plan, console))
