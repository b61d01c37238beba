"""Says what a build would do."""

import json

from gpuwheel.base.network import redact
from gpuwheel.cli.estimates import warn_of_late_builds
from gpuwheel.cli.summary import print_plan
from gpuwheel.commands.shard_choice import ShardChoice
from gpuwheel_ci.order import Order
from gpuwheel_ci.terminal import say
from gpuwheel_ci.work.display import rendered
from gpuwheel_ci.work.job import start


async def describe(
    order: Order, as_json: bool, matrix: bool, shards: int | None, within: str | None
) -> str:
    """Return what `gpuwheel plan` prints with the same options."""
    async with start(order) as job:
        choice = ShardChoice.parse(shards, within)
        plan = await choice.estimated(job.engine, await job.plan(buildable_only=False))
        if (seconds := choice.seconds) is not None:
            say(rendered(lambda console: warn_of_late_builds(plan, seconds, console)))
        if matrix:
            return json.dumps(choice.matrix(plan))
    if as_json:
        return redact(plan.model_dump_json(indent=1))
    return rendered(lambda console: print_plan(plan, console))
