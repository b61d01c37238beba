"""What the stages need to know about a system that wheels are built for."""

from collections.abc import Mapping
from typing import Protocol

from gpuwheel.backends import Backend
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Environment, Tree


def target_python(version: str) -> str:
    """Return the name of the environment with a Python for a platform that is not the builder's."""
    return f"target {version}"


class Platform(Protocol):
    """One operating system on one processor."""

    name: str
    #: conda's name for it, which picks the locks.
    subdir: str
    #: The platform of the engines that can build for it.
    builder: str
    #: The backends that can be built for it, or None for all, and why no other can.
    backends: tuple[str, ...] | None
    backend_limit: str
    #: What runs its programs on the builder, unless that is its own system.
    emulator: str | None
    #: The machine of GitHub Actions that builds for it.
    runner: str
    #: The platform tag of its wheels. The floor smoke test runs on the oldest system that fits it.
    tag: str
    #: The tag of each floor that the config can ask for.
    floors: Mapping[str, str]
    #: The values of the markers of Python requirements.
    markers: Mapping[str, str]
    #: The environments of the base lock that `root` is made from.
    root_environments: tuple[str, ...]
    #: The environment of every step, and what a step that compiles adds to it.
    env: Mapping[str, str]
    compile_env: Mapping[str, str]
    #: Toolchain packages whose code is linked into every wheel.
    embedded_packages: tuple[str, ...]
    #: ggml's options for the default fixed CPU level, and that level's name.
    cpu_options: Mapping[str, str]
    cpu_level: str
    #: By CPU level: ggml's options, and the instruction sets as gcc and Linux name them.
    cpu_levels: Mapping[str, Mapping[str, str]]
    cpu_features: Mapping[str, tuple[str, ...]]
    repair_program: str
    smoke_program: str
    #: The modules that the smoke program starts by name.
    smoke_modules: tuple[str, ...]
    stand_ins_program: str

    async def root(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree:
        """Return the root file system of every step."""

    async def floor(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree | None:
        """Return the libraries of the floor test, where they are not the root's."""

    def glibc(self, tag: str) -> str:
        """Return the version of the C library that a tag promises."""

    def lowered(self, environments: Mapping[str, Environment], tag: str) -> dict[str, Environment]:
        """Return the environments with which to build and test for the floor of `tag`."""

    async def compiler(self, engine: Engine, backend: Backend | None = None) -> Tree:
        """Return the `compiler` mount: what `compile_env` calls, and a backend's commands."""
