"""The base of the platforms whose steps run on gpuwheel's own root for Linux on x86-64."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from gpuwheel.backends import Backend
from gpuwheel.base.bundle import PACKAGES
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Link, Script, Tree
from gpuwheel.platforms.base import SCRIPT_PARTS, Platform, files_by_name

_HERE = Path(__file__).parent
TRIPLE = "x86_64-conda-linux-gnu"
_SYSTEM_FILES: dict[str, bytes | Link] = {
    "bin/bash": Link(target="/system/bin/bash"),
    "bin/sh": Link(target="/system/bin/bash"),
    "usr/bin/env": Link(target="/system/bin/env"),
    "etc/group": b"root:x:0:\n",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/passwd": b"root:x:0:0::/tmp:/bin/sh\n",
}
_TOOLS = (
    # The root's /bin is on no PATH, and conda's bash comes without this name.
    ("sh", 'exec /bin/sh "$@"'),
    # Without a PREFIX, conda's script offers the tools' own libraries, such as CMake's OpenSSL.
    (
        "pkg-config",
        'PREFIX=${GPUWHEEL_MOUNT_SDK:-/none} exec "$GPUWHEEL_MOUNT_TOOLCHAIN/bin/pkg-config" "$@"',
    ),
)
#: The script that wraps gcc for Linux, on x86-64 or Arm.
GCC_SCRIPT = _HERE / "cc.sh"


class OnLinuxRoot(Platform):
    """The root is made of conda packages: glibc 2.28, and the oldest C++ runtime that goes with it.

    The compiler here builds for the root itself. A cross target adds its own, and keeps this one
    for the programs that a build runs.
    """

    subdir = "linux-64"
    builder = "linux-x86_64"
    runner = "ubuntu-latest"
    root_environments: tuple[str, ...] = ("system", "floor")
    env: Mapping[str, str] = MappingProxyType(
        {"PATH": "{system}/bin", "LC_ALL": "C", "TZ": "UTC", "GPUWHEEL_GLIBC": "2.28"}
    )
    compile_env: Mapping[str, str] = MappingProxyType(
        {
            "PATH": f"{{compiler}}:{{toolchain}}/bin:{{toolchain}}/{TRIPLE}/bin:{{system}}/bin",
            "CC": "{compiler}/cc",
            "CXX": "{compiler}/c++",
            "CMAKE_GENERATOR": "Ninja",
            "CMAKE_INCLUDE_PATH": f"{{toolchain}}/{TRIPLE}/sysroot/usr/include",
            "CMAKE_LIBRARY_PATH": f"{{toolchain}}/{TRIPLE}/sysroot/usr/lib64",
        }
    )
    embedded_packages: tuple[str, ...] = ("libstdcxx",)
    stubs_program = "gpuwheel.programs.smoke.linux.stubs"

    async def root(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree:
        return await root_with_glibc(engine, environments, environments["system"])

    async def compiler(self, engine: Engine, backend: Backend | None = None) -> Tree:
        script = Script(content=GCC_SCRIPT.read_bytes())
        files: dict[str, bytes | Script] = {
            **dict.fromkeys(("cc", "c++", "gcc", "g++"), script),
            **{name: Script(content=f"#!/bin/sh\n{line}\n".encode()) for name, line in _TOOLS},
            **files_by_name(*SCRIPT_PARTS),
            **self.cross_compiler_files(),
        }
        if backend and backend.commands:
            own = PACKAGES / f"gpuwheel/backends/{backend.name}.sh"
            files |= dict.fromkeys(backend.commands, Script(content=own.read_bytes()))
            for path in (helpers := own.with_name(f"{backend.name}_scripts")).rglob("*.*"):
                if path.suffix != ".pyc":
                    files[path.relative_to(helpers).as_posix()] = path.read_bytes()
            if (settings := own.with_suffix(".cmake")).exists():
                files["backend.cmake"] = settings.read_bytes()
        return await engine.create(files)

    def cross_compiler_files(self) -> Mapping[str, bytes | Script]:
        """Return what a cross target adds to the `compiler` mount."""
        return {}


def cross_gcc(triple: str, script: Path, *cmake_files: Path) -> dict[str, bytes | Script]:
    """Return the files of a cross compiler: `script` as its gcc and g++, and CMake's settings."""
    commands = (f"{triple}-gcc", f"{triple}-g++")
    return {
        **dict.fromkeys(commands, Script(content=script.read_bytes())),
        **files_by_name(_HERE / "target_python.cmake", *cmake_files),
    }


async def root_with_glibc(engine: Engine, environments: Mapping[str, Tree], glibc: Tree) -> Tree:
    """Return a root file system with the C library of the environment `glibc`."""
    system, baseline = environments["system"], environments["floor"]
    libraries = [
        await engine.select(glibc, f"{TRIPLE}/sysroot/lib64"),
        await engine.select(system, "lib", ["libz.so.*"]),
        await engine.select(baseline, "lib", ["libstdc++.so.*", "libgcc_s.so.*"]),
    ]
    layers = [("lib64", tree) for tree in libraries]
    return await engine.merge([*layers, ("", await engine.create(_SYSTEM_FILES))])
