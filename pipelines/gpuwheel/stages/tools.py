"""A target's installed toolchain, and the mounts and variables that it gives to a step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gpuwheel.backends import Backend
from gpuwheel.backends.base import Policy
from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.store import EPOCH
from gpuwheel.engines.values import Environment, File, Tree
from gpuwheel.locks.environments import name_endings
from gpuwheel.locks.torch import Torch
from gpuwheel.model.target import Toolkit
from gpuwheel.platforms import Platform
from gpuwheel.platforms.base import target_python

_COMPILER_CACHE = {
    "CCACHE_DIR": "{ccache}",
    "CCACHE_CONFIGPATH": "{tmp}/ccache.conf",
    "CCACHE_STATSLOG": "{tmp}/ccache.log",
    "CCACHE_TEMPDIR": "{tmp}/ccache",
    # A project may put ccache before a compiler's script, or before a compiler of its own. Such a
    # ccache would have an incomplete key, so it only passes the command on.
    "CCACHE_DISABLE": "unless-wrapped",
}
#: The settings that decide what ccache's keys cover. They go on its command line, where they beat
#: a project's own CCACHE_* variables. platforms/cached.sh turns direct mode on where it is safe.
_CCACHE_SETTINGS = (
    *("disable=false", "direct_mode=false", "depend_mode=false", "hash_dir=true", "base_dir="),
    *("compiler=", "compiler_type=auto", "prefix_command=", "prefix_command_cpp="),
    *("ignore_options=", "ignore_headers_in_manifest=", "hard_link=false"),
    # Files are laid out afresh for each step, so their times say nothing.
    *("compiler_check=content", "inode_cache=false"),
    "sloppiness=include_file_ctime,include_file_mtime",
)
_OF_ONE_BACKEND = ("sdk", "drivers", "launcher")


@dataclass(frozen=True)
class Toolchain:
    """A target's installed environments, as the steps of one of its backends see them."""

    platform: Platform
    backend: Backend
    toolkits: tuple[Toolkit, ...]
    #: The platform tag that wheels are held to.
    tag: str
    environments: Mapping[str, Tree]
    root: Tree
    #: The user's image, and the floor test's libraries where they are not the root's.
    image: Tree | None
    floor: Tree | None
    #: The `compiler` mount of the steps with no SDK, and by backend that of the steps with one.
    compiler: Tree
    sdk_compilers: Mapping[str, Tree]
    #: The instruction sets that the wheel needs.
    cpu_features: tuple[str, ...]
    #: What ends the names of this backend's environments in the target. See `name_endings`.
    ending: str = ""
    #: The torch that each Python has beside it, and what the environments were installed from.
    torch: Torch | None = None
    locked: Mapping[str, Environment] = field(default_factory=dict)
    #: See `Target.pins`.
    pins: Mapping[str, tuple[File, ...]] = field(default_factory=dict)

    @property
    def build_root(self) -> Tree:
        """The root of the steps that make a wheel. The check and the floor test keep `root`."""
        return self.image or self.root

    @property
    def toolkit(self) -> Toolkit:
        """The options of `backend`."""
        return next(toolkit for toolkit in self.toolkits if toolkit.backend == self.backend.name)

    @property
    def driver_libraries(self) -> list[str]:
        """The libraries of all the target's drivers."""
        backends = (self.platform.backend(toolkit.backend) for toolkit in self.toolkits)
        return [name for backend in backends for name in backend.driver_libraries]

    def runtime_patterns(self, *policies: Policy) -> list[str]:
        """Return a regular expression for each of the target's runtimes under these policies."""
        toolkits = (toolkit for toolkit in self.toolkits if toolkit.policy in policies)
        return [runtime.libraries for toolkit in toolkits for runtime in toolkit.runtimes]

    def per_backend(self) -> list["Toolchain"]:
        """Return the toolchain of each of the target's backends. The first is this one."""
        endings = name_endings([toolkit.backend for toolkit in self.toolkits])
        return [self._of(name, ending) if ending else self for name, ending in endings.items()]

    def mounts(self, *names: str) -> dict[str, Tree]:
        """Return those of the named environments that this target has."""
        return {name: self.environments[name] for name in names if name in self.environments}

    def python_mounts(self, version: str) -> dict[str, Tree]:
        """Return the Python that runs here, and the target platform's own if that is another."""
        other = self.environments.get(target_python(version))
        return {"python": self.environments[version]} | ({"target": other} if other else {})

    def compile_mounts(self, *, sdk: bool) -> dict[str, Tree]:
        """Return what a step needs to compile. Without the SDK, it is the same for all backends."""
        if not sdk:
            return self.mounts("toolchain") | {"compiler": self.compiler}
        compiler = self.sdk_compilers[self.backend.name]
        return self.mounts("toolchain", "sdk", "launcher") | {"compiler": compiler}

    def compile_env(self, *, sdk: bool, cpu_flags: bool = False) -> dict[str, str]:
        """Return the variables that go with `compile_mounts`.

        With `cpu_flags`, every compiler is told to use the instruction sets of the CPU level.
        """
        env = {**self.platform.compile_env, **_COMPILER_CACHE, "SOURCE_DATE_EPOCH": str(EPOCH)}
        env |= self.platform.tag_env(self.tag)
        # ccache hashes only the compiler's driver, and not the programs that the driver starts.
        namespace = _digest_of_mounts(self.compile_mounts(sdk=False))
        env["GPUWHEEL_CCACHE_SETTINGS"] = " ".join([*_CCACHE_SETTINGS, f"namespace={namespace}"])
        if cpu_flags and self.cpu_features:
            env["GPUWHEEL_CPU_FLAGS"] = " ".join(f"-m{name}" for name in self.cpu_features)
        if sdk and "sdk" in self.environments:
            architectures = self.backend.architecture_env(self.toolkit.architectures)
            more = {**self.platform.sdk_env, **self.backend.compile_env, **architectures}
            env |= more | {"PATH": self.platform.separator.join([env["PATH"], more["PATH"]])}
            env |= {"GPUWHEEL_ARCH_CHOSEN": "1"} if self.toolkit.chosen else {}
            env |= {"GPUWHEEL_DEVICE_COMPILER": name} if (name := self.toolkit.compiler) else {}
            env["GPUWHEEL_SDK_DIGEST"] = _digest_of_mounts(self.mounts("sdk", "launcher"))
        return env

    def _of(self, backend: str, ending: str) -> "Toolchain":
        """Put a second backend's environments in the place of the first one's."""
        installed = self.environments.items()
        shared = {name: tree for name, tree in installed if name not in _OF_ONE_BACKEND}
        own = {name.removesuffix(ending): tree for name, tree in installed if name.endswith(ending)}
        return replace(
            self, backend=self.platform.backend(backend), environments=shared | own, ending=ending
        )


def _digest_of_mounts(mounts: Mapping[str, Tree]) -> str:
    return digest_of({name: tree.digest for name, tree in mounts.items()})
