"""Linux on x86-64, with manylinux_2_28 or manylinux2014 as its baseline."""

from collections.abc import Mapping
from types import MappingProxyType

from gpuwheel.engines.lockfile import load_lock
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Environment, Tree
from gpuwheel.platforms.base import FLOORS, cpython_markers
from gpuwheel.platforms.linux_root import TRIPLE, OnLinuxRoot, root_with_glibc
from gpuwheel.platforms.processors import X86


class Linux(X86, OnLinuxRoot):
    """Its wheels are for the root's own system, so they are built and tested with no emulator."""

    name = OnLinuxRoot.builder
    tag, tags = "manylinux_2_28_x86_64", r"(many)?linux\w*_x86_64"
    floors = MappingProxyType({floor: f"{policy}_x86_64" for floor, policy in FLOORS.items()})
    markers = cpython_markers("Linux", "linux", "x86_64")
    cuda_compilers = ("nvcc", "clang")
    repair_program = "gpuwheel.programs.repair.linux.repair"
    smoke_program = "gpuwheel.programs.smoke.linux.smoke"

    async def floor(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree | None:
        glibc = environments.get("glibc")
        return await root_with_glibc(engine, environments, glibc) if glibc else None

    def shared_cxx_triple(self, tag: str) -> str | None:
        # The libstdc++ of manylinux2014 is from before C++11's strings and error categories, so
        # gcc's headers do not fit it. There, each library keeps a hidden copy of gcc's own.
        return TRIPLE if tag == self.tag else None

    def environments_for(
        self, environments: Mapping[str, Environment], tag: str
    ) -> dict[str, Environment]:
        if tag == self.tag:
            return dict(environments)
        glibc = load_lock("manylinux2014", self.subdir).environment("glibc")
        older = {package.package_name: package for package in glibc.packages}
        packages = environments["toolchain"].packages
        swapped = tuple(older.get(package.package_name, package) for package in packages)
        toolchain = Environment(mount="toolchain", packages=swapped)
        return {**environments, "toolchain": toolchain, "glibc": glibc}
