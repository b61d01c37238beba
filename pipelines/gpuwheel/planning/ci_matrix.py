"""Spreads a plan over a CI's machines."""

from collections.abc import Sequence

from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.variants import CPU_LEVELS, LINK_MODES
from gpuwheel.errors import UsageError
from gpuwheel.model.plan import Plan
from gpuwheel.model.shard import MAX_SHARDS, Shard
from gpuwheel.model.target import Target
from gpuwheel.platforms import find_platform


def matrix(plan: Plan) -> dict[str, list[dict[str, str]]]:
    """Return a GitHub Actions matrix with an entry for each build key."""
    return {"include": [_entry(key, targets) for key, targets in plan.builds.items()]}


def shard_matrix(plan: Plan) -> dict[str, list[dict[str, str]]]:
    """Return a matrix with an entry for each shard. A build on one machine has none."""
    counts = {key: plan.estimates_of(key)[0].shards for key in plan.builds}
    entries = [
        _entry(key, targets) | {"shard": str(Shard(number, counts[key]))}
        for key, targets in plan.builds.items()
        for number in range(1, counts[key] + 1)
        if counts[key] > 1
    ]
    if len(entries) > MAX_SHARDS:
        raise UsageError(
            f"That makes {len(entries)} shards, and GitHub's matrix takes {MAX_SHARDS} jobs.",
            "Give fewer with --shards, or more time with --within.",
        )
    return {"include": entries}


def _entry(key: BuildKey, targets: Sequence[Target]) -> dict[str, str]:
    words = [word for word in key.variant.split(".") if word in {*LINK_MODES, *CPU_LEVELS}]
    options: dict[str, str] = {"link" if word in LINK_MODES else "cpu": word for word in words}
    if torch := next((target.torch for target in targets if target.torch), None):
        options["torch"] = torch.release
    return key.words | options | {"runner": find_platform(key.platform).runner}
