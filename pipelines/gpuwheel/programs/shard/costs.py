"""Estimates how long a compile takes, from facts that are the same on every machine."""

from collections.abc import Sequence
from pathlib import Path


def seconds_of_command(argv: Sequence[str], folder: Path) -> float:
    return 1.0
