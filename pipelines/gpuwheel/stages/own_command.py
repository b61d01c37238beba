"""Makes the step that runs one of the config's own commands, with the compilers and shell tools."""

from collections.abc import Mapping

from gpuwheel.engines.values import Tree
from gpuwheel.locks.pythons import DEFAULT_PYTHON
from gpuwheel.runner.runner import Result, Runner
from gpuwheel.stages.program import run_program
from gpuwheel.stages.project import ProjectBuild
from gpuwheel.stages.torch import torch_access


async def run_own_command(
    runner: Runner,
    project: ProjectBuild,
    name: str,
    module: str,
    request: Mapping[str, object],
    mounts: Mapping[str, Tree],
    *,
    network: bool = False,
) -> Result:
    """Run the program that starts the command. `mounts` must have its `src` and its `wheels`.

    The command always gets the same Python, so that no choice of Pythons runs it again.
    """
    tools = project.tools
    torch = await torch_access(runner, tools, DEFAULT_PYTHON)
    env = project.compile_env(sdk=True) | project.told(backend=True) | torch.env
    return await run_program(
        runner,
        tools,
        name,
        module,
        request,
        mounts={
            **mounts,
            **torch.mounts,
            "python": tools.environments[DEFAULT_PYTHON],
            **tools.mounts("scripts"),
            **tools.compile_mounts(sdk=True),
        },
        env=env | {"PATH": f"{env['PATH']}{tools.platform.separator}{{scripts}}/bin"},
        root=tools.build_root,
        writable=("src",),
        scratch=("build",),
        caches=("ccache",),
        workdir="src",
        network=network,
        parallel=True,
    )
