"""A project whose own deps command builds ggml. gpuwheel sets that ggml's options, and tests it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from gpuwheel.backends import Backend, find_backend
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import Config
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.kinds.base import DetectedKind, PackageFiles, ToolkitUse
from gpuwheel.kinds.ggml.compatibility import own_files, toolkit_use
from gpuwheel.kinds.ggml.defines import useless_defines
from gpuwheel.kinds.ggml.detect import scripted_ggml
from gpuwheel.kinds.ggml.options import conflicts, in_ggml, plan_scripted_ggml, with_ggml
from gpuwheel.kinds.ggml.probe import probe
from gpuwheel.kinds.plain import PlainProject
from gpuwheel.kinds.plugins import require_one_backend
from gpuwheel.model.ggml import Ggml
from gpuwheel.model.target import Target
from gpuwheel.platforms import find_platform
from gpuwheel.programs.smoke.request import Probe
from gpuwheel.stages.source import joined

if TYPE_CHECKING:
    from gpuwheel.checks.wheel import Wheel


@dataclass(frozen=True)
class ScriptedGgmlProject(PlainProject, DetectedKind):
    """It is built as a plain project is. ggml's options reach every CMake that it runs."""

    ggml: Ggml
    #: A level that the user chose is for all the project's code, and the default only for ggml.
    needs_cpu_flags: bool

    @classmethod
    async def detect(cls, package: PackageFiles) -> Self | None:
        config = package.config
        if not config.deps.command or config.ggml.mode != "auto" or config.ggml.path:
            return None
        if not (ggml := await scripted_ggml(package.engine, await _files(package))):
            return None
        if config.cpu == "dispatch" and config.link == "static":
            raise UsageError(
                "ggml chooses its CPU code at run time only among shared libraries.",
                "Choose a level with --cpu, or leave out the static link mode.",
            )
        return cls(ggml, bool(config.cpu))

    @classmethod
    def of_target(cls, target: Target) -> Self | None:
        if not target.ggml or target.ggml.found.mode != "scripted":
            return None
        return cls(target.ggml.found, bool(target.cpu))

    @classmethod
    def of_wheel(cls, wheel: "Wheel") -> None:
        """A wheel does not show who built its ggml."""

    async def objections(
        self, package: PackageFiles, key: BuildKey, defines: Mapping[str, str]
    ) -> list[UsageError]:
        require_one_backend(key.specs, self.ggml)
        backends = [find_backend(spec.backend) for spec in key.specs]
        platform = find_platform(key.platform)
        level = platform.own_cpu_level(package.config.cpu_level)
        files = await joined(package.engine, package.tree, package.deps_sources)
        return [
            *await useless_defines(package.engine, files, defines, self.ggml.backend_options),
            *conflicts(self.ggml, backends, platform, level, defines),
        ]

    async def toolkit_use(self, package: PackageFiles, spec: BackendSpec) -> ToolkitUse:
        files = await joined(package.engine, package.tree, package.deps_sources)
        return await toolkit_use(package.engine, files, self.ggml, spec)

    def may_use_software_device(self, backend: Backend) -> bool:
        return not in_ggml(backend).needs_hardware

    def plan(self, target: Target, config: Config) -> Target:
        build = plan_scripted_ggml(self.ggml, target, config)
        return with_ggml(target, build)

    def probes(self, target: Target) -> Mapping[str, Probe]:
        # With dispatch, the package has to load plugins, so it is held to that.
        mode = "plugins" if target.cpu_level == "dispatch" else self.ggml.mode
        ggml = self.ggml.model_copy(update={"mode": mode})
        return {toolkit.backend: probe(ggml, toolkit.backend) for toolkit in target.kits}


async def _files(package: PackageFiles) -> Tree:
    return await joined(package.engine, await own_files(package), package.deps_sources)
