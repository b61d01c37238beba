"""Builds an extension of torch with gpuwheel, and with `pip wheel` and ccache."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import anyio

from benchmarks.bench import REPOSITORY, Bench, edit, timed
from benchmarks.ours import build, empty_cache
from gpuwheel import Config, plan
from gpuwheel.base import machine
from gpuwheel.engines.local import LocalEngine

EXAMPLE = REPOSITORY / "examples/causal-conv1d"
_TORCH, _ARCH = "2.11", "86"
CONFIG = Config.from_options(["cuda"], ["3.12", "3.13"], torch=[_TORCH])
_EDIT = ("causal_conv1d/causal_conv1d_interface.py", "EDITED = '{}'\n")


def measure(bench: Bench, folder: Path) -> dict[str, float]:
    """Build from nothing and after an edit in both ways, and for a second Python with gpuwheel."""
    ours, theirs = folder / "gpuwheel", folder / "pip"
    return _gpuwheel(bench.source(ours), ours) | _pip(bench, bench.source(theirs), theirs)


def _gpuwheel(source: Path, folder: Path) -> dict[str, float]:
    empty_cache(folder)
    arguments = (source, "-b", "cuda", "--torch", _TORCH, "--arch", _ARCH)
    figures = {"cold": build(folder, *arguments).seconds}
    figures["disk"] = anyio.run(_disk, folder / "cache")
    edit(source, *_EDIT)
    figures["python"] = build(folder, *arguments).seconds
    second = build(folder, *arguments, "--python", "3.13")
    return figures | {"second python, objects": second.objects}


async def _disk(cache: Path) -> int:
    """Return the bytes of a cache, with the toolchains and downloads that it has only by link."""
    (target,) = (await plan(str(EXAMPLE), Config.from_options(torch=[_TORCH]))).targets
    engine = LocalEngine(machine.cache_folder())
    paths = [cache, *map(engine.folder_of, target.environments.values())]
    usage = subprocess.check_output(["du", "--summarize", "--total", "-B1", *paths], text=True)
    return int(usage.split()[-2]) + sum(package.size for package in target.locked_packages)


def _pip(bench: Bench, source: Path, folder: Path) -> dict[str, float]:
    # The script names nine architectures. Here too, each file is to be compiled for one.
    script = (source / "setup.py").read_text()
    one = f'cc_flag = ["-gencode", "arch=compute_{_ARCH},code=sm_{_ARCH}"]'
    script = re.sub(r"cc_flag\.append\(.*", "pass", script).replace("cc_flag = []", one)
    (source / "setup.py").write_text(script)

    env, python, log = _with_ccache(bench, folder), folder / "venv/bin/python", folder / "log"
    timed(["uv", "venv", "--python", bench.tools["3.12"] / "bin/python", folder / "venv"], env, log)
    packages = (f"torch=={_TORCH}.*", "packaging", "pip", "setuptools", "wheel")
    timed(["uv", "pip", "install", "--compile-bytecode", "--python", python, *packages], env, log)
    argv = [python, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "-w", folder, source]
    cold = timed(argv, env, log)
    edit(source, *_EDIT)
    shutil.rmtree(source / "build")
    return {"pip cold": cold, "pip python": timed(argv, env, log)}


def _with_ccache(bench: Bench, folder: Path) -> dict[str, str]:
    """Return the variables that give torch the locked toolkit, with ccache before each compiler."""
    env, sdk = bench.env, bench.tools["sdk"]
    (links := folder / "links").mkdir()
    (cxx := links / Path(env["CXX"]).name).symlink_to(bench.tools["toolchain"] / "bin/ccache")
    headers = sdk / "targets/x86_64-linux/include"
    return env | {
        "CAUSAL_CONV1D_FORCE_BUILD": "TRUE",
        "CCACHE_DIR": str(folder / "ccache"),
        "CPATH": os.pathsep.join([str(headers), str(headers / "cccl")]),
        "CUDA_HOME": str(sdk),
        "CXX": str(cxx),
        "MAX_JOBS": str(machine.jobs()),
        "PYTORCH_NVCC": f"ccache {sdk}/bin/nvcc",
    }
