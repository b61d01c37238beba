"""Runs a step's own program with its compiles deferred, and then runs this shard's share of them.

The step's usual result is left with placeholders in it, for the next step to go on from. What the
compiler caches hold for this share goes to `out/shard`.
"""

import collections
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from gpuwheel.programs.compiler import compiler_cache_counts
from gpuwheel.programs.shard.cores import one_core
from gpuwheel.programs.shard.costs import seconds_of_command
from gpuwheel.programs.shard.deferred import VARIABLE, Deferred
from gpuwheel.programs.shard.request import REQUEST, Request, Share
from gpuwheel.programs.shard.split import extended
from gpuwheel.programs.step import mount, mounted, write_report


def main(request: Request, argv: Sequence[str]) -> None:
    """`argv` is the step's own command."""
    (records := mount("tmp") / "deferred").mkdir()
    # A share's entries must not take the place of a whole step's in a shared cache.
    os.environ.pop("GPUWHEEL_KEEP", None)
    code = subprocess.call(argv, env={**os.environ, VARIABLE: str(records)})
    compiles = [Deferred.read(record) for record in records.iterdir()]
    if code and not compiles:
        sys.exit(code)  # No placeholder can be the cause.
    costs: dict[str, float] = collections.defaultdict(float)
    # The order of a sum changes its last digit, and every machine must get the same.
    for seconds, name in sorted(map(_estimate, compiles)):
        costs[name] += seconds
    split = extended(request["split"], costs)
    own = [job for job in compiles if split["owners"][_name(job)] == request["index"]]
    failed, units = _compile(sorted(own, key=lambda job: (-costs[_name(job)], _name(job))))
    share: Share = {
        "split": split,
        "total": len(compiles),
        "own": len(own),
        "failed": sorted(failed),
        "finished": not code,
    }
    earlier = mount("out") / "report.json"
    report = json.loads(earlier.read_bytes()) if earlier.exists() else {}
    write_report(
        report | {"shard": share, "compiler_cache": compiler_cache_counts(), "units": units}
    )


def _compile(jobs: Sequence[Deferred]) -> tuple[list[str], list[tuple[str, float, float]]]:
    """Return the outputs that failed, and how many seconds ago each compile began and ended."""
    cores, keep = int(os.environ["GPUWHEEL_JOBS"]), {"GPUWHEEL_KEEP": str(mount("out") / "shard")}
    # setuptools compiles a file that two extensions share to one path, with different flags. At the
    # same time, ccache could store one compile's object as the other's.
    outputs = {job.output: threading.Lock() for job in jobs}

    def timed(job: Deferred) -> tuple[str, float, subprocess.CompletedProcess[bytes]]:
        with outputs[job.output], one_core(mount("ccache") / "cores", cores):
            return _name(job), time.monotonic(), job.run(keep)

    failed, spans = [], []
    with ThreadPoolExecutor(cores) as pool:
        for number, done in enumerate(as_completed([pool.submit(timed, job) for job in jobs]), 1):
            name, began, result = done.result()
            spans.append((name, began, time.monotonic()))
            print(f"[{number}/{len(jobs)}] {name}")  # The display counts lines like ninja's.
            if result.returncode:
                failed.append(name)
                print(result.stdout.decode(errors="replace"))
    now = time.monotonic()
    return failed, [(name, now - began, now - ended) for name, began, ended in spans]


def _estimate(job: Deferred) -> tuple[float, str]:
    return seconds_of_command(job.argv, job.folder), _name(job)


def _name(job: Deferred) -> str:
    """Return an output's path from its mount on, since the host engine's folders differ."""
    tops = (top for top in mounted("src", "build") if job.output.is_relative_to(top))
    return str(next((job.output.relative_to(top.parent) for top in tops), job.output))


if __name__ == "__main__":
    main(json.loads(Path(mount("program"), REQUEST).read_bytes()), sys.argv[1:])
