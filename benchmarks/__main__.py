"""Runs the benchmark: `uv run python -m benchmarks`. On two cores that takes about four hours."""

import json
import shutil
from pathlib import Path
from typing import Literal, get_args

import anyio
import cyclopts

from benchmarks import baselines, idle, inference, ours, shards, torch_extension
from benchmarks.bench import EXAMPLE, Figures, describe_machine, set_up
from benchmarks.report import chart, table
from gpuwheel import Config

Part = Literal[
    "gpuwheel",
    "floor",
    "plain",
    "ccache",
    "cibuildwheel",
    "inference",
    "cuda",
    "torch",
    "shards",
    "torch-shards",
    "idle",
]
_PARTS = {
    "gpuwheel": ours.measure,
    "floor": baselines.floor,
    "plain": baselines.plain,
    "ccache": baselines.ccache,
    "cibuildwheel": baselines.cibuildwheel,
    "inference": inference.measure,
    "cuda": ours.one_more_architecture,
    "torch": torch_extension.measure,
    "shards": shards.llama,
    "torch-shards": shards.torch,
    "idle": idle.measure,
}
#: The example and the options of each part that does not build llama-cpp-python for Vulkan.
_SUBJECTS: dict[str, tuple[Path | str, Config]] = {
    "torch": (torch_extension.EXAMPLE, torch_extension.CONFIG),
    "shards": (EXAMPLE, shards.LLAMA),
    "torch-shards": (shards.TORCH_SOURCE, shards.TORCH),
    "idle": (idle.PROJECT, idle.CONFIG),
}


def main(*parts: Part, work: Path = Path("build/benchmark")) -> None:
    """Measure, and print a table. The figures and a chart go into the work folder.

    Parameters
    ----------
    parts
        The parts to measure. The work folder's figures for the other parts are kept. By default,
        all parts are measured again.
    work
        The work folder, which needs room for about 20 GB.
    """
    work, results = work.absolute(), work / "figures.json"
    figures: Figures = json.loads(results.read_bytes()) if parts and results.exists() else {}
    for part in parts or get_args(Part):
        shutil.rmtree(work / part, ignore_errors=True)
        (work / part).mkdir(parents=True)
        if part in _SUBJECTS:
            bench = anyio.run(set_up, work / part, *_SUBJECTS[part])
        else:
            bench = anyio.run(set_up, work, EXAMPLE, Config.from_options(["vulkan"], ["all"]))
        figures[part] = _PARTS[part](bench, work / part)
        print(part, figures[part], flush=True)
        results.write_text(json.dumps(figures, indent=1))
    print(describe_machine(), table(figures), sep="\n\n")
    (work / "performance.svg").write_text(chart(figures))


if __name__ == "__main__":
    cyclopts.run(main)
