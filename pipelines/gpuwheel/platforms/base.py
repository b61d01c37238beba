"""What the stages need to know about a system that wheels are built for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

from gpuwheel.backends import Backend, find_backend
from gpuwheel.backends.base import Runtime
from gpuwheel.engines.lockfile import Lock
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Environment, Tree
from gpuwheel.errors import UsageError

#: The values of the config's `floor`, which sets the oldest Linux, and each one's manylinux policy.
FLOORS = MappingProxyType({"manylinux_2_28": "manylinux_2_28", "manylinux2014": "manylinux_2_17"})
#: What the compiler scripts of Linux and macOS share. It goes in the `compiler` mount.
SCRIPT_PARTS = tuple(
    Path(__file__).with_name(name)
    for name in ("read_arguments.sh", "cached.sh", "defer.sh", "preprocess.py")
)


def cpython_markers(system: str, sys_platform: str, machine: str) -> Mapping[str, str]:
    """Return the values that CPython gives to the markers of requirements on a platform."""
    return MappingProxyType(
        {
            "implementation_name": "cpython",
            "os_name": "nt" if system == "Windows" else "posix",
            "platform_machine": machine,
            "platform_python_implementation": "CPython",
            "platform_system": system,
            "sys_platform": sys_platform,
        }
    )


def ignoring_floor(tag: str) -> Mapping[str, str]:
    """Return the `floors` of another system than Linux, for a config that serves both."""
    return MappingProxyType(dict.fromkeys(FLOORS, tag))


def files_by_name(*paths: Path) -> dict[str, bytes]:
    """Read files for the `compiler` mount."""
    return {path.name: path.read_bytes() for path in paths}


def target_python(version: str) -> str:
    """Return the name of the environment that holds a cross target's own Python."""
    return f"target {version}"


def with_target_pythons(
    environments: Mapping[str, Environment], lock: Lock, title: str, condition: str
) -> dict[str, Environment]:
    """Add a cross target's own Python, from `lock`, beside each of the build platform's."""
    found = dict(environments)
    for version in (name for name in environments if environments[name].mount == "python"):
        if version not in lock.environments:
            raise UsageError(
                f"There is no lock of Python {version} for {title}.",
                f'Give that platform its own Pythons, as in when.{condition}.python = "all".',
            )
        found[target_python(version)] = lock.environment(version, "target")
    return found


class Platform(Protocol):
    """One operating system on one processor, and one cross or native build for it."""

    #: The system and the processor. A third part tells a native build from a cross build.
    name: str
    #: conda's name for the build platform, which picks the locks.
    subdir: str
    #: The build platform: what an engine must run on to build for this one.
    builder: str
    #: The backends that can be built for it, or None for all, and why the others cannot.
    backends: tuple[str, ...] | None = None
    backend_limit: str = ""
    #: What runs a cross target's programs on the build platform.
    emulator: str | None = None
    #: conda's name for a cross target.
    target_subdir: str = ""
    #: What can compile its CUDA, the default first.
    cuda_compilers: tuple[str, ...] = ("nvcc",)
    #: The lock that has the Pythons which its wheels run on.
    python_lock: str = "python"
    #: The GitHub Actions runner that builds for it.
    runner: str
    #: The platform tag of its wheels. The baseline test runs on the oldest system that it admits.
    tag: str
    #: A regular expression for every platform tag that it can install.
    tags: str
    #: The platform tag for each value of the config's `floor`.
    floors: Mapping[str, str]
    #: The values of the markers of Python requirements.
    markers: Mapping[str, str]
    #: The environments of the base lock that `root` is made from.
    root_environments: tuple[str, ...] = ()
    #: On the build platform: Python's path in an environment, and the separator in PATH.
    python: str = "bin/python"
    separator: str = ":"
    #: The variables of every step, those that a step adds to compile, and those that an SDK adds.
    env: Mapping[str, str]
    compile_env: Mapping[str, str]
    sdk_env: Mapping[str, str] = MappingProxyType(
        {
            "CMAKE_PREFIX_PATH": "{sdk}",
            "PATH": "{sdk}/bin",
            "PKG_CONFIG_PATH": "{sdk}/lib/pkgconfig",
        }
    )
    #: Toolchain packages whose code is linked into every wheel.
    embedded_packages: tuple[str, ...] = ()
    #: ggml's options for the default fixed CPU level, and that level's name.
    cpu_options: Mapping[str, str]
    cpu_level: str
    #: By CPU level: ggml's options, and the instruction sets as gcc and Linux name them.
    cpu_levels: Mapping[str, Mapping[str, str]]
    cpu_features: Mapping[str, tuple[str, ...]]
    #: The modules that the repair and smoke stages run.
    repair_program: str
    smoke_program: str
    #: The modules that the smoke program starts by name.
    smoke_modules: tuple[str, ...] = ()
    #: The module that makes stub libraries for a vendor's runtime.
    stubs_program: str = ""

    async def root(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree:
        """Return the root file system of every step."""

    async def floor(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree | None:
        """Return the libraries or emulator of the baseline test, if the root does not serve."""
        return None

    def own_cpu_level(self, level: str | None) -> str | None:
        """Return a config's CPU level, unless it is for another kind of processor."""
        return level if level in (*self.cpu_levels, "dispatch") else None

    def glibc(self, tag: str) -> str:
        """Return the glibc that a tag promises. Another system's tag rules out no toolkit."""
        return ".".join(tag.split("_")[1:3]) if tag.startswith("manylinux_") else "2.28"

    def environments_for(
        self, environments: Mapping[str, Environment], tag: str
    ) -> dict[str, Environment]:
        """Return the environments with which to build and test for the baseline of `tag`."""
        return dict(environments)

    async def compiler(self, engine: Engine, backend: Backend | None = None) -> Tree:
        """Return the `compiler` mount: what `compile_env` calls, and a backend's commands."""

    def backend(self, name: str) -> Backend:
        """Return a backend, with this system's folders and libraries."""
        return find_backend(name)

    def runtimes(self, runtimes: Sequence[Runtime]) -> tuple[Runtime, ...]:
        """Return a vendor's libraries as they are named here, given their names on Linux."""
        return tuple(runtimes)

    def wheel_tag(self, floor: str, environment: Mapping[str, str]) -> str:
        """Return the platform tag for a config's `floor` and environment variables."""
        return self.floors[floor]

    def tag_env(self, tag: str) -> Mapping[str, str]:
        """Return the variables that make a compiler build for a tag's oldest system."""
        return {}

    def shared_cxx_triple(self, tag: str) -> str | None:
        """Return the prefix of the gcc whose wheels for `tag` use the system's libstdc++."""
        return None

    async def require_compiler(self) -> None:
        """Raise an error if this machine lacks a compiler that no lock can provide."""
        return
