"""A shard: one machine's share of a build's compiles."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from gpuwheel.base.immutable import Frozen
from gpuwheel.errors import UsageError

#: GitHub's matrix takes no more jobs than this.
MAX_SHARDS = 256


class Shard(NamedTuple):
    """The shard `number`, counted from 1, of `total`."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `3/8` or `3 of 8`."""
        match = re.fullmatch(r"(?ai)(\d{1,6})[\s-]*(?:/|of)[\s-]*(\d{1,6})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise UsageError(
                f"'{text}' names no shard.",
                f"Write 3/8 for the third of eight. They count from 1, up to {MAX_SHARDS}.",
            )
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


class ShardFile(Frozen):
    """What a shard has left for one backend on one platform."""

    file: Path
    size: int
    #: The number of compiles that it holds, and that it has seen in all.
    compiles: int
    total: int
    #: What it has left for the join to do.
    notes: tuple[str, ...] = ()
