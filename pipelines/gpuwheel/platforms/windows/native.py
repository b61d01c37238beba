"""Windows on x86-64, built on Windows itself with MSVC."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from anyio.to_thread import run_sync

from gpuwheel.backends import Backend, find_backend
from gpuwheel.backends.base import Runtime
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.errors import EngineError
from gpuwheel.platforms.base import files_by_name
from gpuwheel.platforms.cross_cuda import WINDOWS_DRIVER, on_windows
from gpuwheel.platforms.native import BUILD_TOOLS, Native
from gpuwheel.platforms.processors import X86
from gpuwheel.platforms.windows import Windows
from gpuwheel.platforms.windows.vswhere import find_visual_studio

_HERE = Path(__file__).parent
_SDK = "{sdk}/Library"
_FOLDERS = ("Library/bin", "Library/bin/x64")
_BACKENDS: dict[str, dict[str, object]] = {
    "cuda": {
        "compile_env": {
            "CUDACXX": f"{_SDK}/bin/nvcc.exe",
            **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), _SDK),
            "NVCC_APPEND_FLAGS": "-Xfatbin=-compress-all",
        },
        "commands": (),
        "device_variables": ("CUDA_PATH", "CUDA_VISIBLE_DEVICES"),
        "driver_libraries": WINDOWS_DRIVER,
        "library_folders": _FOLDERS,
        "embedded_packages": ("cuda-cudart", "cuda-cccl_win-64"),
    },
    "vulkan": {
        "compile_env": {"VULKAN_SDK": _SDK},
        "floor_env": {"VK_DRIVER_FILES": "{drivers}/Library/share/vulkan/icd.d"},
        "driver_libraries": ("vulkan-1.dll",),
        "library_folders": _FOLDERS,
    },
}


class NativeWindows(X86, Native):
    """Native Windows builds use MSVC, the only host compiler that nvcc supports on Windows."""

    name = "windows-x86_64-msvc"
    subdir = "win-64"
    builder = Windows.name
    backends = ("cpu", "cuda", "vulkan")
    backend_limit = "conda-forge has no toolkit of it for Windows"
    # This runner has Visual Studio 2022, which every locked nvcc accepts.
    runner = "windows-2022"
    tag = tags = Windows.tag
    markers = Windows.markers
    python, separator = "python.exe", ";"
    env = MappingProxyType({"PATH": "{tools}", "PYTHONPATH": "{program};{tools}/site"})
    compile_env = MappingProxyType(
        {
            "PATH": ";".join(BUILD_TOOLS),
            "CC": "cl",
            "CXX": "cl",
            "CMAKE_GENERATOR": "Ninja",
            # Without this, setuptools would look for a Visual Studio of its own choice.
            "DISTUTILS_USE_SDK": "1",
            "GPUWHEEL_ACTIVATE": "{compiler}/msvc.py",
            "GPUWHEEL_CMAKE_PLATFORM": "{compiler}/msvc.cmake",
        }
    )
    sdk_env = MappingProxyType({"CMAKE_PREFIX_PATH": _SDK, "PATH": f"{_SDK}/bin"})
    repair_program = Windows.repair_program
    smoke_program = "gpuwheel.programs.smoke.windows.native_smoke"
    smoke_modules = Windows.smoke_modules

    def backend(self, name: str) -> Backend:
        return dataclasses.replace(find_backend(name), **_BACKENDS.get(name, {}))  # type: ignore[arg-type]

    def runtimes(self, runtimes: Sequence[Runtime]) -> tuple[Runtime, ...]:
        return tuple(map(on_windows, runtimes))

    async def compiler(self, engine: Engine, backend: Backend | None = None) -> Tree:
        files = files_by_name(_HERE / "msvc.py", _HERE / "msvc.cmake")
        # visual-studio.json makes the compiler's version a part of each step's key.
        found: Mapping[str, str] | None = await run_sync(find_visual_studio)
        return await engine.create(files | {"visual-studio.json": json.dumps(found).encode()})

    async def require_compiler(self) -> None:
        if not await run_sync(find_visual_studio):
            raise EngineError(
                "vswhere finds no Visual Studio with the C++ compiler for x64.",
                "Install the Build Tools 2022 with 'Desktop development with C++'. Or build"
                " with MinGW: --engine dagger --platform windows-mingw.",
            )
