"""Estimates how long a target takes to build from nothing.

No project is configured for this, so it goes by the names and the sizes of the source's files.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping

from gpuwheel.backends import find_backend
from gpuwheel.checks.architectures import number_of
from gpuwheel.engines.protocol import Engine
from gpuwheel.model.plan import Estimate, Part, Plan
from gpuwheel.model.target import Target, Toolkit
from gpuwheel.programs.shard import costs
from gpuwheel.stages.source import joined

#: The cores of the machine that is meant, and how fast it downloads and installs a toolchain.
_CORES, _BYTES_A_SECOND = 2, 15e6
#: The seconds of configuring, and of repairing, checking and testing for each Python.
_CONFIGURE, _EACH_PYTHON = 20, 15
#: How often ggml compiles its CPU code for dispatch, and on average each of its shaders.
_CPU_VARIANTS, _SHADER_VARIANTS = 11, 12
_SHADERS = (".comp",)
_SUFFIXES = (*costs.SOURCE_SUFFIXES, *_SHADERS)
#: Folders that a wheel's build seldom compiles, and ggml's code for other processors.
_NOT_BUILT = re.compile(
    r"(?i)(^|/)(tests?|examples?|docs?|benchmarks?|samples?|tools|pocs|app|bindings"
    r"|arch/(?!x86)\w+|kleidiai|spacemit)/"
)
_GGML_BACKEND = re.compile(r"(?:^|/)src/(ggml-[\w-]+)/")


async def with_estimates(engine: Engine, plan: Plan) -> Plan:
    """Return the plan with an estimate for each target."""
    estimates = [await estimate(engine, plan.part(target), target) for target in plan.targets]
    return plan.model_copy(update={"estimates": tuple(estimates)})


async def estimate(engine: Engine, part: Part, target: Target) -> Estimate:
    """Return the seconds that a target takes with an empty cache."""
    tree = await joined(engine, part.source.tree, part.sources, part.deps_sources)
    tree = await engine.select(tree, "", [f"**/*{suffix}" for suffix in _SUFFIXES])
    # A package in a folder of its own often compiles files from beside that, so all count.
    paths = await engine.paths(tree)  # A pattern also matches a folder, such as llama.cpp.
    built = [path for path in paths if path.endswith(_SUFFIXES) and not _NOT_BUILT.search(path)]
    found = await engine.search(tree, costs.STATEMENT)
    compiles = list(_compiles({path: len(found.get(path, ())) for path in built}, target))
    download = sum(package.size for package in target.locked_packages)
    return Estimate(
        setup=round(download / _BYTES_A_SECOND + _CONFIGURE),
        compiling=round(sum(compiles) / _CORES),
        longest=round(max(compiles, default=0)),
        finishing=_EACH_PYTHON * len(target.pythons),
    )


def _compiles(statements: Mapping[str, int], target: Target) -> Iterator[float]:
    """Yield the seconds of each compile."""
    for path, count in statements.items():
        folder = match[1] if target.ggml and (match := _GGML_BACKEND.search(path)) else None
        toolkits = [kit for kit in target.kits if _is_for(kit, path, folder)]
        if path.endswith(_SHADERS):
            yield from [costs.SHADER_SECONDS] * len(toolkits) * (_SHADER_VARIANTS if folder else 1)
        elif folder == "ggml-cpu":
            times = _CPU_VARIANTS if target.cpu_level == "dispatch" else 1
            yield from [costs.seconds_of_file(path, count, 0, torch=False)] * times
        elif folder or path.endswith(costs.DEVICE_SUFFIXES):
            for toolkit in toolkits:
                passes = len({number_of(name) or name for name in toolkit.architectures})
                yield costs.seconds_of_file(path, count, passes, torch=bool(target.torch))
        else:
            yield costs.seconds_of_file(path, count, 0, torch=bool(target.torch))


def _is_for(toolkit: Toolkit, path: str, ggml_folder: str | None) -> bool:
    if ggml_folder:
        ggml = find_backend(toolkit.backend).ggml
        return bool(ggml and ggml_folder in ggml.folders)
    backends = {".cu": ("cuda", "rocm"), ".hip": ("rocm",), ".comp": ("vulkan",)}
    return toolkit.backend in backends.get(posixpath.splitext(path)[1], ())
