"""What Windows and macOS share: the `host` engine builds there, with the system's own compiler."""

from collections.abc import Mapping
from types import MappingProxyType

from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.platforms.base import Platform
from gpuwheel.platforms.linux import Linux

#: Where CMake's and Ninja's own wheels put their programs.
BUILD_TOOLS = ("{toolchain}/bin", "{toolchain}/site/cmake/data/bin")


class Native(Platform):
    """Its vendor lets nobody pass the compiler on, so `compiler` names the one that is there."""

    def __init__(self) -> None:
        # The floor is a setting for Linux, which a config for several systems may have.
        self.floors = MappingProxyType(dict.fromkeys(Linux.floors, self.tag))

    async def root(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree:
        return await engine.create({})
