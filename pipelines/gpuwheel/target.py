"""A target: all that decides one package's wheels for one backend."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field

from gpuwheel.backends import find_backend
from gpuwheel.config import Config
from gpuwheel.engines.values import Environment
from gpuwheel.frozen import Frozen
from gpuwheel.ggml.detect import Ggml
from gpuwheel.ggml.options import GgmlBuild, plan_ggml
from gpuwheel.locks import Lock, load_lock
from gpuwheel.platforms import Platform
from gpuwheel.toolkits import Toolkit


class Target(Frozen):
    """One package, for one backend, on one platform."""

    package: str
    #: Such as vulkan or cuda12.6, and cuda12.6+vulkan for a wheel with several plugins.
    backend: str
    platform: str
    tag: str
    pythons: tuple[str, ...]
    #: What follows the `+` in the wheel's version.
    local_version: str | None
    #: The CMake defines of the project's own build.
    defines: dict[str, str]
    ggml: GgmlBuild | None
    #: Every locked environment, by name. Each Python's name is its version. The names of a second
    #: toolkit's end in its backend's.
    environments: dict[str, Environment]
    #: The OCI image that takes the place of our root file system, up to and including repair.
    image: str | None = None
    #: Read these through `kits`.
    toolkits: tuple[Toolkit, ...] = ()
    #: The CPU level and the link mode, where the user chose them.
    cpu: str | None = None
    link: Literal["dynamic", "static"] | None = None
    #: The package's folder in the source.
    folder: str = ""
    #: What ends the distribution's name, and the new names of the run's other packages.
    suffix: str | None = None
    renames: dict[str, str] = Field(default_factory=dict)
    #: The packages that the project has added to the first toolkit's SDK.
    extra_packages: tuple[str, ...] = ()

    @property
    def distribution(self) -> str:
        """The name that the wheels have."""
        return f"{self.package}-{self.suffix}" if self.suffix else self.package

    @property
    def job(self) -> tuple[str, str]:
        """Its backend and platform. The packages of one job are built in order."""
        return self.backend, self.platform

    def words_among(self, targets: Sequence["Target"]) -> list[str]:
        """Return its backend, with its package and its system if the others' differ."""
        package = [self.package] * any(each.package != self.package for each in targets)
        others = {each.platform for each in targets} - {self.platform}
        system = self.platform.partition("-")[0]
        place = self.platform if any(each.startswith(system) for each in others) else system
        return [*package, self.backend, *[place] * bool(others)]

    @property
    def kits(self) -> tuple[Toolkit, ...]:
        """The target's toolkits. A record that lists none has one with nothing to choose."""
        return self.toolkits or (Toolkit(backend=self.backend),)

    @property
    def loads_plugins(self) -> bool:
        """Whether ggml's backends are libraries that repair adds, and no part of the build."""
        return self.ggml is not None and self.ggml.found.mode == "plugins"


def cmake_defines(
    package: str,
    found: Ggml | None,
    toolkits: Sequence[Toolkit],
    platform: Platform,
    config: Config,
    user: Mapping[str, str],
) -> tuple[GgmlBuild | None, dict[str, str]]:
    """Return how ggml is built, and the defines of the project's own build."""
    backends = [find_backend(each.backend) for each in toolkits]
    of_sdk = {
        backend.name: dict(backend.defines(toolkit.architectures, config.link))
        for backend, toolkit in zip(backends, toolkits, strict=True)
    }
    linking = {"GPUWHEEL_LINK": config.link} if config.link else {}
    if not found:
        return None, {**of_sdk[backends[0].name], **linking, **user}
    ggml = plan_ggml(
        *(found, package, backends[0], platform, config.ggml.openmp, user),
        others=backends[1:],
        level=config.cpu,
    )
    deps = {name: of_sdk.get(name, {}) | defines for name, defines in ggml.deps.items()}
    own = (
        ggml.defines
        if found.mode == "plugins"
        else of_sdk[backends[0].name] | linking | ggml.defines
    )
    return ggml.model_copy(update={"deps": deps, "defines": own}), own


def checker(platform: Platform) -> Environment:
    """Return the Python of the check stage, which takes the place of `tools` there."""
    return load_lock("checker", platform.subdir).environment("checker", "tools")


def environments(
    platform: Platform,
    locks: Mapping[str, Lock | None],
    pythons: Sequence[str],
    tag: str | None = None,
) -> dict[str, Environment]:
    """Return a target's environments, given the lock of each of its backends."""
    base, interpreters = load_lock("base", platform.subdir), load_lock("python", platform.subdir)
    found = {n: base.environment(n) for n in (*platform.root_environments, "tools", "toolchain")}
    for number, (backend, lock) in enumerate(locks.items()):
        if lock:
            ending = backend if number else ""
            found |= {f"{name}{ending}": lock.environment(name) for name in lock.environments}
    found["checker"] = checker(platform)
    found |= {version: interpreters.environment(version, "python") for version in pythons}
    return platform.lowered(found, tag or platform.tag)
