"""Decides into how many shards each of a plan's builds is split."""

from collections.abc import Sequence

from gpuwheel.config.build_key import BuildKey
from gpuwheel.errors import UsageError
from gpuwheel.model.plan import Estimate, Plan
from gpuwheel.model.shard import MAX_SHARDS
from gpuwheel.platforms import find_platform
from gpuwheel.platforms.linux_root import OnLinuxRoot


def can_shard(key: BuildKey) -> bool:
    """Tell whether a build's compilers can defer their work. That takes the locked GNU tools."""
    return isinstance(find_platform(key.platform), OnLinuxRoot)


def require_count(shards: int | None, within: float | None) -> None:
    """Reject a number of shards that no CI can run, or one that comes with a time."""
    if shards is not None and within is not None:
        raise UsageError("Both --shards and --within were given.", "Give one of them.")
    if shards is not None and not 1 <= shards <= MAX_SHARDS:
        raise UsageError(f"A build cannot have {shards} shards.", f"Give 1 to {MAX_SHARDS}.")


def with_shards(plan: Plan, shards: int | None, within: float | None) -> Plan:
    """Give each of a plan's estimates that number of shards, or enough to end in that time.

    Where no number is enough, it gets the smallest that comes within a tenth of the best time.
    """
    counts = {}
    for key in plan.builds:
        chosen = _fewest(plan.estimates_of(key), within) if within is not None else shards or 1
        counts[key] = chosen if can_shard(key) else 1
    pairs = zip(plan.targets, plan.estimates, strict=True)
    estimates = (
        own.model_copy(update={"shards": counts.get(target.key, 1)}) for target, own in pairs
    )
    return plan.model_copy(update={"estimates": tuple(estimates)})


def _fewest(estimates: Sequence[Estimate], within: float) -> int:
    times = {
        count: sum(own.seconds_in(count) for own in estimates) for count in range(1, MAX_SHARDS + 1)
    }
    best = min(times.values())
    return next(
        count for count in times if times[count] <= (within if best <= within else best * 1.1)
    )
