"""What every tool under test is given: the same source, compilers, options and edits."""

import os
import shutil
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuwheel import Config, plan
from gpuwheel.backends import find_backend
from gpuwheel.base import machine
from gpuwheel.engines.host import HostEngine
from gpuwheel.engines.local import LocalEngine
from gpuwheel.engines.protocol import SILENT
from gpuwheel.sources import open_source
from gpuwheel.sources.spec import parse_source

REPOSITORY = Path(__file__).parents[1]
EXAMPLE = REPOSITORY / "examples/llama-cpp-python"
#: For each kind of edit: the file to change, and a new line that the preprocessor does not remove.
EDITS = {
    "python": ("llama_cpp/llama.py", "EDITED = '{}'\n"),
    "c++": ("vendor/llama.cpp/src/llama-batch.cpp", 'const char *llama_edited = "{}";\n'),
}
#: The figures of each part of the benchmark.
Figures = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Bench:
    """The source, and the locked toolchain installed as ordinary programs."""

    work: Path
    #: The folder of each environment, by its name in the target.
    tools: Mapping[str, Path]
    options: Mapping[str, str]

    def source(self, folder: Path) -> Path:
        """Return a fresh copy of the source."""
        return shutil.copytree(self.work / "source", folder / "source", symlinks=True)

    @property
    def wheel(self) -> Path:
        """The wheel that the `gpuwheel` part of the benchmark has built."""
        if not (wheels := sorted(self.work.glob("gpuwheel/dist/*+vulkan-*.whl"))):
            raise SystemExit("This part needs gpuwheel's wheel: measure `gpuwheel` first.")
        return wheels[0]

    @property
    def env(self) -> dict[str, str]:
        """The variables that make a build use the locked compilers, and gpuwheel's job count."""
        programs, sdk = self.tools["toolchain"] / "bin", self.tools["sdk"]
        folders = [programs, sdk / "bin", self.tools["tools"] / "bin", os.environ["PATH"]]
        return os.environ | {
            "PATH": os.pathsep.join(map(str, folders)),
            "CC": str(programs / "x86_64-conda-linux-gnu-gcc"),
            "CXX": str(programs / "x86_64-conda-linux-gnu-g++"),
            "CMAKE_BUILD_PARALLEL_LEVEL": str(machine.jobs()),
            "CMAKE_GENERATOR": "Ninja",
            "CMAKE_PREFIX_PATH": str(sdk),
            "VULKAN_SDK": str(sdk),
        }


async def set_up(work: Path, example: Path | str, config: Config) -> Bench:
    """Fetch an example's source and install its toolchains. No figure includes this time."""
    build_plan = await plan(str(example), config)
    (target,), cache = build_plan.targets, machine.cache_folder()
    local, host, tools = LocalEngine(cache), HostEngine(cache), {}
    for name, environment in target.environments.items():
        await local.install(environment)
        if name in {"toolchain", "sdk", "tools", "3.12"}:
            await host.install(environment)
            tools[name] = host.folder_of(environment)
    if not (work / "source").exists():
        spec = parse_source(build_plan.source.name, work)
        source = await open_source(local, spec, build_plan.source.sha256, cache, work, SILENT)
        await local.export(source.tree, work / "source")
    options = target.ggml.deps["cpu"] | {"GGML_VULKAN": "ON"} if target.ggml else {}
    of_ggml = {name: value for name, value in options.items() if name.startswith("GGML_") and value}
    return Bench(work, tools, of_ggml)


def edit(source: Path, name: str, line: str) -> None:
    """Change one file in a way that no cache has seen."""
    with (source / name).open("a") as file:
        file.write(line.format(uuid.uuid4()))


def timed(argv: Sequence[object], env: Mapping[str, str], log: Path) -> float:
    """Run a command, and return how many seconds it took."""
    with log.open("a") as file:
        start = time.monotonic()
        if subprocess.call(list(map(str, argv)), env=env, stdout=file, stderr=file):
            raise SystemExit(f"{argv[0]} failed. Its output is in {log}.")
    return round(time.monotonic() - start, 2)


def describe_machine() -> str:
    """Return what the figures were measured on."""
    return f"{machine.jobs()} cores of {find_backend('cpu').devices()[0].name}"
