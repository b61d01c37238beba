"""Shares compiles out among machines. Each machine comes to the same answer alone."""

from collections.abc import Mapping
from typing import TypedDict


class Split(TypedDict):
    """What a target's steps have shared out so far."""

    #: The estimated seconds of each shard.
    loads: list[float]
    #: The index of the shard that compiles each output.
    owners: dict[str, int]


def no_split(shards: int) -> Split:
    """Return the split before the first step."""
    return {"loads": [0.0] * shards, "owners": {}}


def extended(split: Split, costs: Mapping[str, float]) -> Split:
    """Give each output to the shard that has least to do, the costliest output first.

    An output of an earlier step keeps its shard, whose cache probably has it. Equal costs go by
    name, which spreads each family of similar files evenly.
    """
    loads, owners = list(split["loads"]), dict(split["owners"])
    for name in sorted(costs.keys() - owners.keys(), key=lambda name: (-costs[name], name)):
        owners[name] = loads.index(min(loads))
        loads[owners[name]] += costs[name]
    return {"loads": loads, "owners": owners}
