"""Measures gpuwheel itself, through its command line."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.bench import EDITS, EXAMPLE, REPOSITORY, Bench, edit
from gpuwheel.base import machine

_FIVE = "3.10,3.11,3.12,3.13,3.14"
_CONFIG = 'smoke.command = "python generate.py"\nsmoke.requires = ["gguf"]\n'


@dataclass(frozen=True)
class Run:
    """One `gpuwheel build`."""

    seconds: float
    #: The peak memory of gpuwheel's own process, in bytes.
    memory: int
    record: dict[str, Any]
    #: The architectures that nvcc's front end was seen to compile for.
    compiled: set[str]

    @property
    def objects(self) -> int:
        """How many objects the compiler cache did not have."""
        steps = (step for stage in self.record["stages"] for step in stage["steps"])
        return sum(step["compiler_cache"]["misses"] for step in steps if step["compiler_cache"])


def measure(bench: Bench, folder: Path) -> dict[str, float]:
    """Build from nothing for five Pythons, and then again after each kind of change."""
    source = bench.source(folder)
    shutil.copy(EXAMPLE / "generate.py", source)
    (source / "gpuwheel.toml").write_text(_CONFIG)
    empty_cache(folder)
    cold = build(folder, source, "-b", "vulkan", "--python", _FIVE, "--trace", folder / "cold.json")
    events = json.loads((folder / "cold.json").read_bytes())["traceEvents"]
    repair = next(
        event for event in events if (event.get("cat"), event["name"]) == ("stages", "repair")
    )
    end = max(event["ts"] + event["dur"] for event in events if "ts" in event)
    after_repair = end - repair["ts"] - repair["dur"]
    figures = {"five": cold.seconds, "cold": round(cold.seconds - after_repair / 1e6, 2)}
    build(folder, source, "-b", "vulkan")
    again = [build(folder, source, "-b", "vulkan").seconds for _ in range(7)]
    figures |= {"nothing": statistics.median(again), "bytes": bench.wheel.stat().st_size}
    figures["second backend"] = build(folder, source, "-b", "cpu").objects
    for kind in EDITS:
        edit(source, *EDITS[kind])
        trace = ("--trace", folder / f"{kind}.json")
        figures[kind] = build(folder, source, "-b", "vulkan", *trace).seconds
    for number in range(9):
        # Below `examples`, the copies do not change how the project's own ggml is built.
        shutil.copytree(bench.work / "source", source / f"examples/{number}", symlinks=True)
    tenfold = build(folder, source, "-b", "vulkan")
    shutil.rmtree(source)
    return figures | {"memory": cold.memory, "memory, tenfold": tenfold.memory}


def one_more_architecture(bench: Bench, folder: Path) -> dict[str, float]:
    """Build the test project for two architectures, and then for a third too."""
    empty_cache(folder)
    project, known = REPOSITORY / "tests/projects/saxpy", {"80", "86"}
    first, second = (
        build(
            folder,
            project,
            "-b",
            "cuda",
            "--runtime",
            "system",
            "--arch",
            ",".join(architectures),
            watch=True,
        )
        for architectures in (known, {*known, "90"})
    )
    if first.compiled != known or "90" not in second.compiled:
        raise SystemExit("The compiler's processes were missed. Measure `cuda` again.")
    return {"compiled again": len(second.compiled & known)}


def build(folder: Path, *arguments: object, watch: bool = False, shared: str = "") -> Run:
    """Build with the cache in `folder`, and with the shared cache at that address.

    With `watch`, record what nvcc's processes compile for.
    """
    argv = [sys.executable, "-m", "gpuwheel", "build", *arguments, "--json", "-o", folder / "dist"]
    env = os.environ | {
        "GPUWHEEL_CACHE_DIR": str(folder / "cache"),
        "GPUWHEEL_SHARED_CACHE": shared,
    }
    memory, compiled = 0, set()
    with (folder / "log").open("a") as log, (folder / "record").open("w+") as out:
        start = time.monotonic()
        process = psutil.Popen(list(map(str, argv)), env=env, stdout=out, stderr=log)
        while process.poll() is None:
            with suppress(OSError, psutil.Error):
                status = Path(f"/proc/{process.pid}/status").read_text()
                for kilobytes in re.findall(r"HWM:\s*(\d+)", status):
                    memory = max(memory, int(kilobytes) << 10)
                compiled |= _architectures(process) if watch else set()
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.02 if time.monotonic() - start < 60 else 0.5)
        seconds = round(time.monotonic() - start, 2)
        if process.returncode:
            raise SystemExit(f"gpuwheel failed. Its output is in {log.name}.")
        out.seek(0)
        return Run(seconds, memory, json.load(out)[0], compiled)


def _architectures(process: psutil.Process) -> set[str]:
    lines = (
        " ".join(child.cmdline())
        for child in process.children(recursive=True)
        if child.name() == "cicc"
    )
    # Only the project's source counts, because CMake's compiler probes are never cached.
    own = (line for line in lines if "cuda.cu" in line)
    return {number for line in own for number in re.findall(r"-arch compute_(\d+)", line)}


def empty_cache(folder: Path) -> None:
    """Create a cache that shares the installed toolchains, but holds nothing that was built."""
    (store := folder / "cache/v1").mkdir(parents=True)
    for name in ("downloads", "environments", "packages"):
        (store / name).symlink_to(machine.cache_folder() / "v1" / name)
