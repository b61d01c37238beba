"""Gives a cross target stubs of a GPU's driver, which its vendor ships only for x86-64 Linux."""

from dataclasses import replace

from gpuwheel.backends import find_backend
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.program import run_program
from gpuwheel.stages.tools import Toolchain


async def with_driver_stubs(runner: Runner, tools: Toolchain) -> Toolchain:
    """Put them in the `compiler` mount for linking, and in the place of the `drivers` to test."""
    environments, compilers = dict(tools.environments), dict(tools.sdk_compilers)
    for own in tools.per_backend():
        backend = own.backend
        if not (backend.cross_triple and "drivers" in own.environments):
            continue
        names = backend.driver_libraries, find_backend(backend.name).driver_libraries
        result = await run_program(
            runner,
            tools,
            f"{backend.name} driver stubs",
            "gpuwheel.programs.driver_stubs",
            {"triple": backend.cross_triple, "libraries": dict(zip(*names, strict=True))},
            mounts=own.mounts("toolchain", "drivers"),
        )
        environments[f"drivers{own.ending}"] = result.tree
        layers = [("", compilers[backend.name]), ("driver", result.tree)]
        compilers[backend.name] = await runner.engine.merge(layers)
    return replace(tools, environments=environments, sdk_compilers=compilers)
