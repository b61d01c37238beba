"""Builds for CUDA on one machine, in shards, and from a shared cache.

The shards run one after another, each with an empty cache. The time on as many machines is that of
the slowest shard plus that of the join.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import anyio

from benchmarks.baselines import cmake_flags
from benchmarks.bench import EXAMPLE, Bench, timed
from benchmarks.ours import Run, build, empty_cache
from gpuwheel import Config, plan
from gpuwheel.base import machine
from gpuwheel.engines.local import LocalEngine
from gpuwheel.engines.values import Environment
from gpuwheel.locks.solve import solve
from gpuwheel.programs.timings import ninja_units

TORCH_SOURCE = "torch-spline-conv==1.2.2"
LLAMA = Config.from_options(["cuda"], arch=["86"])
TORCH = Config.from_options(["cuda"], arch=["86"], torch=["2.11"])
#: Bare ninja compiles one in this many of ggml's CUDA files.
_SAMPLE = 10


def llama(bench: Bench, folder: Path) -> dict[str, float]:
    """Measure llama-cpp-python in eight shards, beside bare ninja and with a shared cache."""
    arguments = (EXAMPLE, "-b", "cuda", "--arch", "86")
    figures = _in_shards(folder, arguments, 8) | _beside_ninja(bench, folder)
    with _store(folder / "store") as url:
        build(
            _machine(folder, "writer"), *arguments, "--from-shards", folder / "shards", shared=url
        )
        return figures | {
            "shared": build(_machine(folder, "reader"), *arguments, shared=url).seconds
        }


def torch(bench: Bench, folder: Path) -> dict[str, float]:
    """Measure torch-spline-conv in four shards."""
    return _in_shards(folder, (TORCH_SOURCE, "-b", "cuda", "--arch", "86", "--torch", "2.11"), 4)


def _in_shards(folder: Path, arguments: Sequence[object], count: int) -> dict[str, float]:
    whole = build(_machine(folder, "whole"), *arguments, "--trace", folder / "whole.json")
    times = []
    for number in range(1, count + 1):
        argv = [sys.executable, "-m", "gpuwheel", "build", *arguments, "-o", folder / "shards"]
        argv += [f"--shard={number}/{count}", "--trace", folder / f"{number}.json"]
        env = os.environ | {"GPUWHEEL_CACHE_DIR": str(_machine(folder, f"{number}") / "cache")}
        times.append(timed(argv, env, folder / "log"))
    join = build(_machine(folder, "join"), *arguments, "--from-shards", folder / "shards")
    return {
        "whole": whole.seconds,
        "slowest": max(times),
        "fastest": min(times),
        "together": round(sum(times), 2),
        "join": join.seconds,
        "join, objects": join.objects,
        "same bytes": _hashes(join) == _hashes(whole),
        "largest file": max(file.stat().st_size for file in (folder / "shards").iterdir()),
    }


def _beside_ninja(bench: Bench, folder: Path) -> dict[str, float]:
    """Return the seconds of a sample of objects, in the unsharded build and in bare ninja."""
    events = json.loads((folder / "whole.json").read_bytes())["traceEvents"]
    ours = {
        Path(event["name"]).name: event["dur"] / 1e6
        for event in events
        if event["name"].endswith(".cu.o")
    }
    (target,) = anyio.run(plan, str(EXAMPLE), LLAMA).targets
    assert target.ggml
    defines = target.ggml.deps["cuda"] | {"CMAKE_BUILD_TYPE": "Release"}
    env, tree, log = bench.env | {"CUDAHOSTCXX": bench.env["CXX"]}, folder / "bare", folder / "log"
    source = bench.work / "source/vendor/llama.cpp"
    timed(["cmake", "-S", source, "-B", tree, *cmake_flags(defines)], env, log)
    listed = subprocess.check_output(
        ["ninja", "-C", tree, "-t", "targets", "all"], env=env, text=True
    )
    sample = sorted(re.findall(r"(?m)^(\S+\.cu\.o):", listed))[::_SAMPLE]
    timed(["ninja", "-C", tree, f"-j{machine.jobs()}", *sample], env, log)
    bare = {name: began - ended for name, began, ended in ninja_units([tree])}
    return {
        "sample": round(sum(ours[Path(name).name] for name in sample), 2),
        "sample, ninja": round(sum(bare[name] for name in sample), 2),
    }


def _machine(folder: Path, name: str) -> Path:
    """Return the folder of a machine that has only the toolchains."""
    empty_cache(folder / name)
    return folder / name


def _hashes(run: Run) -> list[str]:
    return [wheel["sha256"] for wheel in run.record["wheels"]]


@contextmanager
def _store(folder: Path) -> Iterator[str]:
    """Serve a folder on loopback with rclone, and yield its address."""
    engine, log = LocalEngine(machine.cache_folder()), folder.with_suffix(".log")
    environment = Environment(mount="server", packages=anyio.run(solve, ["rclone"]))
    anyio.run(engine.install, environment)
    folder.mkdir()
    log.touch()
    argv = [f"{engine.folder_of(environment)}/bin/rclone", "serve", "webdav", str(folder)]
    with subprocess.Popen(
        [*argv, "--addr=127.0.0.1:0", "--config=", f"--log-file={log}"]
    ) as server:
        try:
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
                if server.poll() is not None:
                    raise SystemExit(f"rclone failed. Its output is in {log}.")
                time.sleep(0.1)
            yield address[0]
        finally:
            server.terminate()
