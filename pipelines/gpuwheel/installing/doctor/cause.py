"""One reason why a package will not use the GPU."""

from typing import Literal, NamedTuple

Kind = Literal[
    "cpu-build",
    "no-code",
    "no-gpu",
    "driver",
    "library",
    "torch",
    "processor",
    "glibc",
    "installation",
    "import",
]


class Cause(NamedTuple):
    """What is wrong, what to do about it, and what to type for that."""

    kind: Kind
    text: str
    advice: str
    commands: tuple[str, ...] = ()
