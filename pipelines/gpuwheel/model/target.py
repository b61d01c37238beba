"""A target: all that decides one package's wheels for one backend."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from gpuwheel.backends.base import Policy, Runtime
from gpuwheel.base.immutable import Frozen
from gpuwheel.config.build_key import BuildKey
from gpuwheel.engines.values import Environment, File, Package
from gpuwheel.locks.torch import Torch
from gpuwheel.model.ggml import GgmlBuild


class Toolkit(Frozen):
    """One of a target's backends, with its version, architectures and runtime libraries."""

    backend: str
    version: str | None = None
    #: The device code that the wheel must hold, such as sm_86, compute_86 (PTX) or gfx1100.
    architectures: tuple[str, ...] = ()
    #: Where the wheel gets those of `runtimes` that it turns out to need.
    policy: Policy | None = None
    runtimes: tuple[Runtime, ...] = ()
    #: False where the project cannot use the backend's software device.
    software_device: bool = True
    #: Whether the user named the architectures, which may then overrule any that the project has.
    chosen: bool = Field(False, exclude_if=lambda chosen: not chosen)
    #: What compiles the kernels, where that is not the vendor's compiler. It is experimental.
    compiler: str | None = Field(None, exclude_if=lambda compiler: not compiler)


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
    #: Every locked environment, by name. A Python's name is its version. A second backend adds its
    #: own name to those of its environments, as in `sdkvulkan`.
    environments: dict[str, Environment]
    #: The OCI image that takes the place of our root file system, up to and including repair.
    image: str | None = None
    #: Read these through `kits`, since an early record has none.
    toolkits: tuple[Toolkit, ...] = ()
    #: The CPU level and the link mode, where the user chose them. See also `cpu_level`.
    cpu: str | None = None
    link: Literal["dynamic", "static"] | None = None
    #: The package's folder in the source.
    folder: str = ""
    #: What ends the distribution's name, and the new names of the run's other packages.
    suffix: str | None = None
    renames: dict[str, str] = Field(default_factory=dict)
    #: The packages that the project has added to the first toolkit's SDK.
    extra_packages: tuple[str, ...] = ()
    #: See `BuildKey`. A record has this key only where there is a variant.
    variant: str = Field("", exclude_if=lambda variant: not variant)
    #: The words of the variant that its wheels have in their local version or their suffix.
    variant_label: str = Field("", exclude_if=lambda label: not label)
    #: The torch that an extension is built against. Each Python's environment holds its wheel.
    torch: Torch | None = Field(None, exclude_if=lambda torch: not torch)
    #: For the base wheel of a split release, the distribution that each of its extras requires.
    extras: dict[str, str] = Field(default_factory=dict, exclude_if=lambda extras: not extras)
    #: For a plugin's wheel, the distribution of its base wheel.
    extends: str | None = Field(None, exclude_if=lambda base: not base)
    #: By step, the files of the project's `pylock.toml`. A record lists those that were used.
    pins: dict[str, tuple[File, ...]] = Field(default_factory=dict, exclude=True)

    @property
    def distribution(self) -> str:
        """The name that the wheels have."""
        return f"{self.package}-{self.suffix}" if self.suffix else self.package

    @property
    def key(self) -> BuildKey:
        """The build that it belongs to."""
        return BuildKey(self.backend, self.platform, self.variant)

    @property
    def job(self) -> tuple[str, str]:
        """Its backend and platform. Prefer `key`, which also tells variants apart."""
        return self.backend, self.platform

    def words_among(self, targets: Sequence["Target"]) -> list[str]:
        """Return the words of the shortest name that tells it from the other targets."""
        words = [self.package] if any(other.package != self.package for other in targets) else []
        words += filter(None, [self.backend, self.variant])
        if platforms := {other.platform for other in targets} - {self.platform}:
            system = self.platform.partition("-")[0]
            is_shared = any(name.startswith(system) for name in platforms)
            words.append(self.platform if is_shared else system)
        return words

    @property
    def kits(self) -> tuple[Toolkit, ...]:
        """The target's toolkits. A record that lists none has one with nothing to choose."""
        return self.toolkits or (Toolkit(backend=self.backend),)

    @property
    def locked_packages(self) -> set[Package]:
        """The packages of all its environments, each once."""
        return {package for own in self.environments.values() for package in own.packages}

    @property
    def cpu_level(self) -> str | None:
        """The CPU level that the wheel is built for, or None for the compiler's default."""
        return self.ggml.cpu if self.ggml else self.cpu

    @property
    def vendored(self) -> dict[str, str | None]:
        """The version of each library in the source that gpuwheel builds for the project."""
        return {"ggml": self.ggml.found.version} if self.ggml else {}

    @property
    def loads_plugins(self) -> bool:
        """Whether ggml's backends are libraries that repair adds, and no part of the build."""
        return self.ggml is not None and self.ggml.found.mode == "plugins"
