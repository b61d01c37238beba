"""A project that vendors ggml, whose backends gpuwheel builds in a stage of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from gpuwheel.backends import Backend, find_backend
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import Config
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.kinds.base import DetectedKind, PackageFiles, ToolkitUse
from gpuwheel.kinds.ggml.compatibility import find_ggml, toolkit_use
from gpuwheel.kinds.ggml.configure import configure
from gpuwheel.kinds.ggml.defines import useless_defines
from gpuwheel.kinds.ggml.deps import deps
from gpuwheel.kinds.ggml.detect import ggml_in_wheel
from gpuwheel.kinds.ggml.old_layout import in_its_names, in_todays_names
from gpuwheel.kinds.ggml.options import conflicts, in_ggml, plan_target_ggml, with_ggml
from gpuwheel.kinds.ggml.probe import probe
from gpuwheel.kinds.plugins import require_one_backend
from gpuwheel.model.ggml import Ggml
from gpuwheel.model.target import Target
from gpuwheel.platforms import find_platform
from gpuwheel.programs.smoke.request import Probe
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.project import Prepared, ProjectBuild
from gpuwheel.stages.wheel import wheel

if TYPE_CHECKING:
    from gpuwheel.checks.wheel import Wheel

_SHARED_HOOKS = ("older.cmake", "symbols.cmake", "targets.cmake", "unshipped.cmake")
_HOOKS = {
    "plugins": (*_SHARED_HOOKS, "plugins.cmake", "plugin_folder.h"),
    "linked": (*_SHARED_HOOKS, "prebuilt.cmake"),
    "whole": _SHARED_HOOKS,
}


@dataclass(frozen=True)
class GgmlProject(DetectedKind):
    """Its backends become plugins that repair adds, or object files that its own build links.

    An old ggml has no backends apart from its core, so it only gets its options.
    """

    ggml: Ggml
    needs_cpu_flags = False

    @classmethod
    async def detect(cls, package: PackageFiles) -> Self | None:
        return cls(ggml) if (ggml := await find_ggml(package)) else None

    @classmethod
    def of_target(cls, target: Target) -> Self | None:
        return cls(target.ggml.found) if target.ggml else None

    @classmethod
    def of_wheel(cls, wheel: "Wheel") -> Self | None:
        return cls(ggml) if (ggml := ggml_in_wheel(wheel)) else None

    @property
    def needs_sdk(self) -> bool:
        return self.ggml.mode != "plugins"

    @property
    def stages(self) -> Sequence[str]:
        return () if self.ggml.mode == "whole" else ("configure", "deps")

    async def objections(
        self, package: PackageFiles, key: BuildKey, defines: Mapping[str, str]
    ) -> list[UsageError]:
        require_one_backend(key.specs, self.ggml)
        engine, switches = package.engine, self.ggml.backend_options
        backends = [find_backend(spec.backend) for spec in key.specs]
        platform = find_platform(key.platform)
        level = platform.own_cpu_level(package.config.cpu_level)
        return [
            *await useless_defines(engine, package.tree, defines, switches),
            *conflicts(self.ggml, backends, platform, level, in_todays_names(self.ggml, defines)),
        ]

    async def toolkit_use(self, package: PackageFiles, spec: BackendSpec) -> ToolkitUse:
        return await toolkit_use(package.engine, package.tree, self.ggml, spec)

    def may_use_software_device(self, backend: Backend) -> bool:
        return not in_ggml(backend).needs_hardware

    def plan(self, target: Target, config: Config) -> Target:
        asked = target.model_copy(update={"defines": in_todays_names(self.ggml, target.defines)})
        build = plan_target_ggml(self.ggml, asked, config)
        if not self.stages:
            own = in_its_names(self.ggml, build.defines)
            build = build.model_copy(update={"defines": own, "deps": {}})
        return with_ggml(target, build)

    def steps(self, stage: str, target: Target) -> Sequence[str]:
        has_steps = stage == "deps" and stage in self.stages
        backends = dict.fromkeys([*(toolkit.backend for toolkit in target.kits), "cpu"])
        return [in_ggml(find_backend(name)).target for name in backends if has_steps]

    async def prepare(self, runner: Runner, project: ProjectBuild) -> Prepared:
        suffix, python = project.target.package.replace("-", "_"), project.target.pythons[0]
        base = Prepared(cmake_hooks=_HOOKS[self.ggml.mode], private_suffix=suffix)
        if not self.stages:
            return base
        if self.ggml.mode == "linked":
            inherited = await configure(runner, project, self.ggml)
            return replace(base, objects=await deps(runner, project, inherited))

        async def first_wheel(early: Runner) -> Tree:
            return await wheel(early, project, base, python)

        # With plugins the project's own wheel needs neither stage, so its errors can show early.
        async with runner.ahead(first_wheel) as early_wheel:
            inherited = await configure(runner, project, self.ggml)
        plugins = await deps(runner, project, inherited)
        return replace(base, plugins=plugins, early_wheels={python: early_wheel})

    def probes(self, target: Target) -> Mapping[str, Probe]:
        return {toolkit.backend: probe(self.ggml, toolkit.backend) for toolkit in target.kits}
