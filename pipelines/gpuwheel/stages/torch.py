"""Lets steps use the torch that is installed beside a Python, without the vendor's packages."""

import email
import re
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from gpuwheel.engines.values import Tree
from gpuwheel.locks.torch import FIRST_STABLE, cuda_on_pypi, on_pypi
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.programs.pip.stand_ins import StandIn
from gpuwheel.programs.repair.request import TorchRequest
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.local_wheels import project_name
from gpuwheel.stages.program import Access, run_program
from gpuwheel.stages.tools import Toolchain

#: What torch requires only to compute on a GPU.
_FOR_A_GPU = re.compile(r"(cuda|nvidia|rocm)(-.*)?|(pytorch-)?triton(-.*)?")
_STABLE_HEADERS = ("torch/csrc/stable/c", "torch/csrc/inductor/aoti_torch")


async def torch_access(runner: Runner, tools: Toolchain, python: str) -> Access:
    """Return stub libraries in place of the 2 to 3 GB that torch is linked to."""
    if not tools.torch:
        return Access()
    result = await run_program(
        runner,
        tools,
        f"stubs for torch {tools.torch.release} {python}",
        "gpuwheel.programs.torch_stubs",
        {},
        mounts=tools.compile_mounts(sdk=False) | {"python": tools.environments[python]},
        env={"PATH": tools.platform.compile_env["PATH"].removeprefix("{compiler}:")},
    )
    env = {"LD_LIBRARY_PATH": "{stubs}/lib", "Torch_DIR": "{python}/site/torch/share/cmake/Torch"}
    return Access({"stubs": result.tree}, env)


async def torch_stand_in(runner: Runner, tools: Toolchain, python: str, *, gpu: bool) -> StandIn:
    """Return what the resolver must know of torch, which it then does not download."""
    assert tools.torch
    path = f"site/torch-{tools.torch.version}.dist-info/METADATA"
    metadata = email.message_from_bytes(await runner.engine.read(tools.environments[python], path))
    requires = [
        text
        for text in metadata.get_all("Requires-Dist", [])
        if gpu or not _FOR_A_GPU.fullmatch(project_name(text))
    ]
    return {"name": "torch", "version": tools.torch.version, "requires": requires}


async def torch_for_repair(
    runner: Runner, tools: Toolchain, target: Target
) -> tuple[TorchRequest | None, dict[str, Tree]]:
    """Return what repair must know of torch, and the headers that date its stable functions."""
    if not tools.torch:
        return None, {}
    engine, installed = runner.engine, tools.environments[target.pythons[0]]
    openmp = await engine.select(installed, "site/torch/lib", ["libgomp.so.1"])
    request: TorchRequest = {
        "release": tools.torch.release,
        "stable_abi": tools.torch.stable_abi,
        "libraries": await engine.paths(openmp),
    }
    if not tools.torch.stable_abi:
        return request, {}
    return request, {
        "headers": await engine.select(installed, "site/torch/include", _STABLE_HEADERS)
    }


async def with_each_torch(
    runner: Runner, tools: Toolchain, wheel: RepairedWheel, python: str
) -> list[Toolchain]:
    """Return the toolchains to test with. A stable-ABI wheel gets the oldest and newest torch."""
    if not (built := tools.torch) or not built.stable_abi or built.variant.startswith("rocm"):
        return [tools]
    required = [Requirement(text) for text in wheel.requires if project_name(text) == "torch"]
    known = (on_pypi(release) for release in cuda_on_pypi() if Version(release) >= FIRST_STABLE)
    fitting = [
        torch
        for torch in known
        if python in torch.wheels
        and all(own.marker or torch.version in own.specifier for own in required)
    ]
    toolchains = {built.release: tools}
    for torch in (*fitting[:1], *fitting[-1:]):
        if torch.release not in toolchains:
            locked = torch.beside(python, tools.locked[python])
            installed = await runner.install(f"torch {torch.release} {python}", locked)
            environments = {**tools.environments, python: installed}
            toolchains[torch.release] = replace(tools, torch=torch, environments=environments)
    return list(toolchains.values())
