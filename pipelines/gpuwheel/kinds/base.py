"""What planning and the pipeline ask of a kind of project."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self

from gpuwheel.backends import Backend, find_backend
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import Config
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.model.target import Target, Toolkit
from gpuwheel.programs.smoke.request import Probe
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.project import Prepared, ProjectBuild

if TYPE_CHECKING:
    from gpuwheel.checks.wheel import Wheel


@dataclass(frozen=True)
class PackageFiles:
    """One package's source, as planning sees it."""

    engine: Engine
    #: The whole source, with what the config's `sources` adds to it.
    tree: Tree
    config: Config
    #: The package's folder in the tree, and the folders of all the tree's packages.
    folder: str = ""
    folders: Collection[str] = ()
    #: What only the deps command sees, each at its path.
    deps_sources: Tree | None = None


@dataclass(frozen=True)
class ToolkitUse:
    """How a project uses one toolkit."""

    #: Returns the architecture that the project compiles when it is asked for one.
    as_built: Callable[[str], str] = str
    #: Whether it can compute on the backend's software device.
    software_device: bool = True


class ProjectKind(Protocol):
    """All that differs between kinds of project. An instance describes one project."""

    @property
    def needs_sdk(self) -> bool:
        """Whether the project's own build compiles for the backend."""

    @property
    def needs_cpu_flags(self) -> bool:
        """Whether the CPU level has to reach the compilers as flags."""

    @property
    def stages(self) -> Sequence[str]:
        """The stages that `prepare` runs."""

    async def objections(
        self, package: PackageFiles, key: BuildKey, defines: Mapping[str, str]
    ) -> list[UsageError]:
        """Return an error for each define that cannot give a good wheel, or reject the backends."""

    async def toolkit_use(self, package: PackageFiles, spec: BackendSpec) -> ToolkitUse:
        """Return how the project uses a toolkit, or reject one that it cannot use."""

    def may_use_software_device(self, backend: Backend) -> bool:
        """Tell the same as `ToolkitUse.software_device`, where there is no source to read."""

    def plan(self, target: Target, config: Config) -> Target:
        """Complete a target whose `defines` are only the user's, or reject it."""

    def steps(self, stage: str, target: Target) -> Sequence[str]:
        """Return the steps of its own names in a stage. A shell opens in the first by default."""

    async def prepare(self, runner: Runner, project: ProjectBuild) -> Prepared:
        """Run `stages`, and return what the wheel and repair stages need from them."""

    def probes(self, target: Target) -> Mapping[str, Probe]:
        """Return the built-in smoke test for each of a target's backends that has one."""


class DetectedKind(ProjectKind, Protocol):
    """A kind that recognises its own projects."""

    @classmethod
    async def detect(cls, package: PackageFiles) -> Self | None:
        """Return the project if its source shows it to be of this kind."""

    @classmethod
    def of_target(cls, target: Target) -> Self | None:
        """The same, for a target that `plan` has returned, now or in a recorded build."""

    @classmethod
    def of_wheel(cls, wheel: "Wheel") -> Self | None:
        """The same, for a prebuilt wheel with no record."""


def sdk_defines(toolkit: Toolkit, link: str | None) -> dict[str, str]:
    """Return the CMake defines of any step that compiles with a toolkit's SDK."""
    return dict(find_backend(toolkit.backend).defines(toolkit.architectures, link))


def project_defines(target: Target) -> dict[str, str]:
    """Return the defines of a project's own build, where that compiles for the backend."""
    link_mode = {"GPUWHEEL_LINK": target.link} if target.link else {}
    return sdk_defines(target.kits[0], target.link) | link_mode
