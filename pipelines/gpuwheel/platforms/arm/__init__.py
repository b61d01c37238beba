"""Linux on 64-bit Arm, built on x86-64 and tested there under QEMU."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from gpuwheel.backends import Backend, find_backend
from gpuwheel.engines.lockfile import load_lock
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Environment, Script, Tree
from gpuwheel.errors import UsageError
from gpuwheel.platforms.base import cpython_markers, with_target_pythons
from gpuwheel.platforms.cross_cuda import cross_cuda
from gpuwheel.platforms.linux_root import GCC_SCRIPT, OnLinuxRoot, cross_gcc
from gpuwheel.platforms.processors import Arm64

_TRIPLE = "aarch64-conda-linux-gnu"


class LinuxArm(Arm64, OnLinuxRoot):
    """Every step runs on the x86-64 root, so only what the wheel is made for differs."""

    name = "linux-aarch64"
    tag, tags = "manylinux_2_28_aarch64", r"(many)?linux\w*_aarch64"
    floors = MappingProxyType({"manylinux_2_28": tag})
    markers = cpython_markers("Linux", "linux", "aarch64")
    compile_env = MappingProxyType(
        {
            **OnLinuxRoot.compile_env,
            "PATH": f"{{compiler}}:{{toolchain}}/bin:{{toolchain}}/{_TRIPLE}/bin:{{system}}/bin",
            "CC": f"{{compiler}}/{_TRIPLE}-gcc",
            "CXX": f"{{compiler}}/{_TRIPLE}-g++",
            "CMAKE_INCLUDE_PATH": f"{{toolchain}}/{_TRIPLE}/sysroot/usr/include",
            "CMAKE_LIBRARY_PATH": f"{{toolchain}}/{_TRIPLE}/sysroot/usr/lib64",
            "GPUWHEEL_CMAKE_PLATFORM": "{compiler}/platform.cmake",
        }
    )
    backends = ("cpu", "cuda", "vulkan")
    backend_limit = "gpuwheel has no lock of its toolkit for Arm"
    emulator = "QEMU"
    target_subdir = "linux-aarch64"
    python_lock = "arm"
    repair_program = "gpuwheel.programs.repair.linux.repair"
    smoke_program = "gpuwheel.programs.smoke.arm.smoke"

    def wheel_tag(self, floor: str, environment: Mapping[str, str]) -> str:
        if floor not in self.floors:
            raise UsageError(
                f"{self.name} has no floor {floor}.",
                "Set it for the other processor alone, as in when.linux-x86_64.floor.",
            )
        return self.tag

    async def floor(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree | None:
        return environments.get("emulator")

    def environments_for(
        self, environments: Mapping[str, Environment], tag: str
    ) -> dict[str, Environment]:
        lock = load_lock("arm", self.subdir)
        found = {
            **environments,
            **{name: lock.environment(name) for name in ("toolchain", "emulator")},
        }
        # CUDA's drivers stay, since the stubs for Arm are made from them.
        for name, own in environments.items():
            if own.mount == "drivers" and any("vulkan" in package.name for package in own.packages):
                found[name] = lock.environment("drivers")
        return with_target_pythons(found, lock, "Arm", self.name)

    def backend(self, name: str) -> Backend:
        if name == "cuda":
            return cross_cuda(_TRIPLE, "lib")
        return dataclasses.replace(find_backend(name), library_folders=())  # They are x86-64's.

    def shared_cxx_triple(self, tag: str) -> str | None:
        return _TRIPLE

    def cross_compiler_files(self) -> Mapping[str, bytes | Script]:
        return cross_gcc(_TRIPLE, GCC_SCRIPT, Path(__file__).with_name("platform.cmake"))
