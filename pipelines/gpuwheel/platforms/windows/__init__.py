"""Windows on x86-64, built on Linux with MinGW-w64 and tested there under Wine."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from gpuwheel.backends import Backend, find_backend
from gpuwheel.backends.base import Runtime
from gpuwheel.engines.lockfile import load_lock
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Environment, Script, Tree
from gpuwheel.platforms.base import cpython_markers, ignoring_floor, with_target_pythons
from gpuwheel.platforms.cross_cuda import WINDOWS_DRIVER, cross_cuda, on_windows
from gpuwheel.platforms.linux_root import OnLinuxRoot, cross_gcc
from gpuwheel.platforms.processors import X86

_TRIPLE = "x86_64-w64-mingw32"
_HERE = Path(__file__).parent


class Windows(X86, OnLinuxRoot):
    """Every step runs on the Linux root, so only what the wheel is made for differs."""

    name = "windows-x86_64"
    tag = tags = "win_amd64"
    floors = ignoring_floor(tag)
    markers = cpython_markers("Windows", "win32", "AMD64")
    compile_env: Mapping[str, str] = MappingProxyType(
        {
            **OnLinuxRoot.compile_env,
            "CC": f"{{compiler}}/{_TRIPLE}-gcc",
            "CXX": f"{{compiler}}/{_TRIPLE}-g++",
            "AR": f"{_TRIPLE}-ar",
            "CMAKE_INCLUDE_PATH": f"{{toolchain}}/{_TRIPLE}/sysroot/usr/include",
            "CMAKE_LIBRARY_PATH": f"{{toolchain}}/{_TRIPLE}/sysroot/usr/lib",
            "GPUWHEEL_CMAKE_PLATFORM": "{compiler}/platform.cmake",
        }
    )
    embedded_packages: tuple[str, ...] = (
        "libstdcxx",
        "mingw-w64-ucrt-x86_64-crt-git",
        "mingw-w64-ucrt-x86_64-winpthreads-git",
    )
    backends: tuple[str, ...] | None = ("cpu", "vulkan")
    backend_limit = "its compiler does not work with MinGW"
    emulator: str | None = "Wine"
    target_subdir = "win-64"
    cuda_compilers: tuple[str, ...] = ("clang",)
    python_lock = "windows"
    repair_program = "gpuwheel.programs.repair.windows.repair"
    smoke_program = "gpuwheel.programs.smoke.windows.smoke"
    smoke_modules: tuple[str, ...] = ("gpuwheel.programs.smoke.windows.load",)

    async def floor(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree | None:
        return environments.get("wine")

    def environments_for(
        self, environments: Mapping[str, Environment], tag: str
    ) -> dict[str, Environment]:
        lock = load_lock("windows", self.subdir)
        found = {**environments, **{name: lock.environment(name) for name in ("toolchain", "wine")}}
        return with_target_pythons(found, lock, "Windows", "windows")

    def backend(self, name: str) -> Backend:
        if name == "cuda":
            return cross_cuda(_TRIPLE, "bin", "bin/x86_64", driver_libraries=WINDOWS_DRIVER)
        return find_backend(name)

    def runtimes(self, runtimes: Sequence[Runtime]) -> tuple[Runtime, ...]:
        return tuple(map(on_windows, runtimes))

    def cross_compiler_files(self) -> Mapping[str, bytes | Script]:
        return cross_gcc(_TRIPLE, _HERE / "cc.sh", _HERE / "platform.cmake", _HERE / "names.cmake")


class WindowsWithCuda(Windows):
    """The same, where it is asked for by name. Only then does clang compile its CUDA."""

    name = "windows-x86_64-mingw"
    backends = ("cpu", "cuda", "vulkan")
