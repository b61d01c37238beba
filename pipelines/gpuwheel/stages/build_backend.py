"""Runs the project's own PEP 517 build backend, for every stage that needs it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from gpuwheel.base.credentials import redact
from gpuwheel.engines.values import Tree
from gpuwheel.errors import GpuwheelError
from gpuwheel.programs.project import QUICK_ZIP
from gpuwheel.runner.runner import Result, Runner
from gpuwheel.stages.program import run_program
from gpuwheel.stages.project import ProjectBuild
from gpuwheel.stages.requirements import fetch_requirements
from gpuwheel.stages.rust import rust_access
from gpuwheel.stages.torch import torch_access

if TYPE_CHECKING:
    from gpuwheel.programs.wheel import Request

# A backend can only say what else it needs once it is installed, so it may be run again.
_MOST_ROUNDS = 3


async def run_build_backend(
    runner: Runner,
    project: ProjectBuild,
    name: str,
    python: str,
    distribution: Literal["sdist", "wheel"] = "wheel",
    *,
    cmake_hooks: Sequence[str] = (),
    objects: Tree | None = None,
    configure_only: str | None = None,
) -> Result:
    """Run the step `name`, which builds a distribution for one Python.

    With `configure_only`, one of the hooks ends the build once CMake has configured that folder.
    """
    tools, config, backend = project.tools, project.config, project.needs_sdk
    sdk = backend or bool(project.target.extra_packages)
    configured = [*project.part.project.build_requirements, *config.build_requires]
    asked: list[str] = []
    torch = await torch_access(runner, tools, python)
    env = project.compile_env(sdk=sdk) | project.told(backend=backend) | torch.env
    rust = await rust_access(runner, project, env["PATH"])
    for _ in range(_MOST_ROUNDS):
        request: Request = {
            "distribution": distribution,
            "folder": project.target.folder,
            "requirements": [*map(redact, configured), *asked],
            "settings": config.config_settings,
            "build_environment": project.build_environment(backend=backend),
            "cmake_hooks": [file for file in cmake_hooks if file.endswith(".cmake")],
            "configure_only": configure_only,
        }
        purpose = "sdist" if distribution == "sdist" else "build"
        wheels = await fetch_requirements(
            runner, tools, purpose, python, [*configured, *asked], config.extra_index
        )
        mounts = {
            "src": project.source,
            "wheels": wheels,
            **tools.python_mounts(python),
            **torch.mounts,
            **rust.mounts,
        }
        result = await run_program(
            runner,
            tools,
            name,
            "gpuwheel.programs.wheel",
            request,
            files=[QUICK_ZIP, *(f"cmake/{file}" for file in cmake_hooks)],
            mounts=mounts | ({"deps": objects} if objects else {}) | tools.compile_mounts(sdk=sdk),
            env=env | rust.env,
            root=tools.build_root,
            writable=("src", *rust.writable),
            scratch=("build",),
            caches=("ccache",),
            workdir="src",
            parallel=distribution == "wheel" and configure_only is None,
        )
        if not (missing := result.report.get("missing", [])):
            return result
        asked += missing
    raise GpuwheelError(
        f"The build backend keeps asking for more requirements, now {', '.join(missing)}.",
        "List them all under build-system.requires.",
    )
