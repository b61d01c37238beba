"""Linux on x86-64, with manylinux_2_28 as its floor."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Link, Script, Tree

_TRIPLE = "x86_64-conda-linux-gnu"
_SYSTEM_FILES: dict[str, bytes | Link] = {
    "bin/bash": Link(target="/system/bin/bash"),
    "bin/sh": Link(target="/system/bin/bash"),
    "usr/bin/env": Link(target="/system/bin/env"),
    "etc/group": b"root:x:0:\n",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/passwd": b"root:x:0:0::/tmp:/bin/sh\n",
}


class Linux:
    """A root of conda packages alone: glibc 2.28, and the oldest C++ runtime of its systems."""

    name = "linux-x86_64"
    subdir = "linux-64"
    tag = "manylinux_2_28_x86_64"
    root_environments: tuple[str, ...] = ("system", "floor")
    env: Mapping[str, str] = MappingProxyType(
        {"PATH": "{system}/bin", "LC_ALL": "C", "TZ": "UTC", "GPUWHEEL_GLIBC": "2.28"}
    )
    compile_env: Mapping[str, str] = MappingProxyType(
        {
            "PATH": f"{{compiler}}:{{toolchain}}/bin:{{toolchain}}/{_TRIPLE}/bin:{{system}}/bin",
            "CC": "{compiler}/cc",
            "CXX": "{compiler}/c++",
            "CMAKE_GENERATOR": "Ninja",
            "CMAKE_INCLUDE_PATH": f"{{toolchain}}/{_TRIPLE}/sysroot/usr/include",
            "CMAKE_LIBRARY_PATH": f"{{toolchain}}/{_TRIPLE}/sysroot/usr/lib64",
        }
    )
    embedded_packages: tuple[str, ...] = ("libstdcxx",)
    cpu_level = "avx2"
    cpu_options: Mapping[str, str] = MappingProxyType(
        {f"GGML_{feature}": "ON" for feature in ("SSE42", "AVX", "AVX2", "BMI2", "F16C", "FMA")}
    )
    repair_program = "gpuwheel.platforms.linux.repair"
    smoke_program = "gpuwheel.platforms.linux.smoke"

    async def root(self, engine: Engine, environments: Mapping[str, Tree]) -> Tree:
        system, floor = environments["system"], environments["floor"]
        libraries = [
            await engine.select(system, f"{_TRIPLE}/sysroot/lib64"),
            await engine.select(system, "lib", ["libz.so.*"]),
            await engine.select(floor, "lib", ["libstdc++.so.*", "libgcc_s.so.*"]),
        ]
        parts = [("lib64", tree) for tree in libraries]
        return await engine.merge([*parts, ("", await engine.create(_SYSTEM_FILES))])

    async def compiler(self, engine: Engine) -> Tree:
        script = Script(content=Path(__file__).with_name("cc.sh").read_bytes())
        return await engine.create(dict.fromkeys(("cc", "c++", "gcc", "g++"), script))
