"""What a shard's step is asked, and what it reports."""

from typing import TypedDict

from gpuwheel.programs.shard.split import Split

REQUEST = "shard.json"


class Request(TypedDict):
    #: This shard's index, from 0.
    index: int
    split: Split


class Share(TypedDict):
    """What the step's report has under `shard`."""

    split: Split
    #: The number of the step's compiles, how many of them were this shard's, and which failed.
    total: int
    own: int
    failed: list[str]
    #: Whether the step's own program came to its end, and so showed all its compiles.
    finished: bool
