"""A project whose own build does all the compiling. Any project can be built as one."""

from collections.abc import Mapping, Sequence

from gpuwheel.backends import Backend
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import Config
from gpuwheel.errors import UsageError
from gpuwheel.kinds.base import PackageFiles, ProjectKind, ToolkitUse, project_defines
from gpuwheel.kinds.plugins import require_one_backend
from gpuwheel.model.target import Target
from gpuwheel.programs.smoke.request import Probe
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.project import Prepared, ProjectBuild


class PlainProject(ProjectKind):
    """It is told the backend, and has no stages or tests of its own."""

    needs_sdk = True
    needs_cpu_flags = True
    stages = ()

    async def objections(
        self, package: PackageFiles, key: BuildKey, defines: Mapping[str, str]
    ) -> list[UsageError]:
        require_one_backend(key.specs, None)
        return []

    async def toolkit_use(self, package: PackageFiles, spec: BackendSpec) -> ToolkitUse:
        return ToolkitUse()

    def may_use_software_device(self, backend: Backend) -> bool:
        return True

    def plan(self, target: Target, config: Config) -> Target:
        return target.model_copy(update={"defines": project_defines(target) | target.defines})

    def steps(self, stage: str, target: Target) -> Sequence[str]:
        return ()

    async def prepare(self, runner: Runner, project: ProjectBuild) -> Prepared:
        return Prepared()

    def probes(self, target: Target) -> Mapping[str, Probe]:
        return {}
