"""Measures the commands that have next to nothing to do."""

import os
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import anyio

from benchmarks.bench import REPOSITORY, Bench, timed
from benchmarks.ours import build, empty_cache
from gpuwheel import Config, cache_info

PROJECT = REPOSITORY / "tests/projects/saxpy"
CONFIG = Config.from_options(["cpu"])
_FILES, _RUNS = 100_000, 5


def measure(bench: Bench, folder: Path) -> dict[str, float]:
    """Time a build of a large, unchanged folder, and `cache info` on the machine's own cache."""
    source, log = bench.work / "source", folder / "log"
    # A device test is never cached, so this config leaves it out.
    (source / "gpuwheel.toml").write_text("smoke.device = false\n")
    for number in range(_FILES):
        (parent := source / f"data/{number // 1000}/{number // 100}").mkdir(
            parents=True, exist_ok=True
        )
        (parent / f"{number}.txt").write_text(f"{number}\n")
    time.sleep(3)  # The hash of a newer file is not remembered.
    empty_cache(folder)
    build(folder, source, "-b", "cpu")
    many = statistics.median(build(folder, source, "-b", "cpu").seconds for _ in range(_RUNS))
    libraries = "import anyio, cyclopts, filelock, pydantic.main, rich.console"
    figures = {
        "many files": many,
        "many files, find": _median(["find", source, "-size", "+1G"], log),
        "libraries": _median([sys.executable, "-c", libraries], log),
        "cache info": _median([sys.executable, "-m", "gpuwheel", "cache", "info"], log),
        "cache, bytes": anyio.run(cache_info).total,
    }
    shutil.rmtree(source)
    return figures


def _median(argv: Sequence[object], log: Path) -> float:
    return statistics.median(timed(argv, os.environ, log) for _ in range(_RUNS))
