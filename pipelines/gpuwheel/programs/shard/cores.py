"""Shares a machine's cores among the steps of a shard, which run at the same time."""

import fcntl
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def one_core(folder: Path, cores: int) -> Iterator[None]:
    """Wait until fewer than `cores` compiles hold one. All steps must name the same `folder`."""
    # Each lock is an empty folder, which no archive of the cache holds.
    for number in itertools.cycle(range(cores)):
        (lock := folder / str(number)).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(lock, os.O_RDONLY)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        os.close(descriptor)
        time.sleep(0.05 / cores)
    try:
        yield
    finally:
        os.close(descriptor)
