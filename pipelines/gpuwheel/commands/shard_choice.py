"""What `plan` makes of `--shards` and `--within`."""

from typing import NamedTuple, Self

from gpuwheel.engines.protocol import Engine
from gpuwheel.model.plan import Plan
from gpuwheel.planning import ci_matrix
from gpuwheel.planning.shards import require_count, with_shards
from gpuwheel.runner.deadline import seconds_in


class ShardChoice(NamedTuple):
    """A number of machines for each build, or the seconds in which it is to end, or neither."""

    shards: int | None
    seconds: float | None

    @classmethod
    def parse(cls, shards: int | None, within: float | str | None) -> Self:
        """Read the two options, or reject them."""
        seconds = None if within is None else seconds_in(within, "The time")
        require_count(shards, seconds)
        return cls(shards, seconds)

    async def estimated(self, engine: Engine, plan: Plan) -> Plan:
        """Return the plan with the time of each target, and its number of shards."""
        from gpuwheel.planning.estimate import with_estimates  # A build never needs it.

        return with_shards(await with_estimates(engine, plan), self.shards, self.seconds)

    def matrix(self, plan: Plan) -> dict[str, list[dict[str, str]]]:
        """Return a CI matrix with a job for each shard, or with neither option for each build."""
        is_split = self.shards is not None or self.seconds is not None
        return ci_matrix.shard_matrix(plan) if is_split else ci_matrix.matrix(plan)
