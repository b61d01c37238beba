"""The ways to build the wheel without gpuwheel. Only cibuildwheel can also repair and test it."""

import re
import shutil
import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks.bench import EDITS, Bench, edit, timed


def floor(bench: Bench, folder: Path) -> dict[str, float]:
    """Time the lower bound: bare CMake and ninja, for only the libraries in gpuwheel's wheel."""
    with zipfile.ZipFile(bench.wheel) as wheel:
        names = (re.fullmatch(r".*/lib([\w-]+)\.so", name) for name in wheel.namelist())
    targets, source = sorted(match[1] for match in names if match), bench.source(folder)
    defines = {**bench.options, "CMAKE_BUILD_TYPE": "Release", "SKBUILD_PLATLIB_DIR": str(folder)}
    configure = ["cmake", "-S", source, "-B", folder / "build", *cmake_flags(defines)]
    commands = (configure, ["cmake", "--build", folder / "build", "--target", *targets])
    return {"cold": sum(timed(command, bench.env, folder / "log") for command in commands)}


def plain(bench: Bench, folder: Path) -> dict[str, float]:
    """Time `uv build`. It caches nothing, so each further Python costs as much as the first."""
    cold = uv_build(bench, bench.source(folder), folder, bench.options)
    return {"cold": cold, "five": 5 * cold, "bytes": max(folder.glob("*.whl")).stat().st_size}


def ccache(bench: Bench, folder: Path) -> dict[str, float]:
    """Time `uv build` with a compiler cache, which is all that CI usually keeps between builds."""
    source, options = bench.source(folder), with_ccache(bench.options)
    figures = {"cold": uv_build(bench, source, folder, options)}
    for kind in EDITS:
        edit(source, *EDITS[kind])
        figures[kind] = uv_build(bench, source, folder, options)
    # Another Python compiles the same files, just as a build after an edit to a Python file does.
    return figures | {"five": figures["cold"] + 4 * figures["python"]}


def cibuildwheel(bench: Bench, folder: Path) -> dict[str, float]:
    """Time cibuildwheel for one Python, with the locked toolchain mounted. This needs Docker."""
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        print("cibuildwheel is skipped: there is no Docker engine")
        return {}
    names = ("CC", "CXX", "CMAKE_BUILD_PARALLEL_LEVEL", "CMAKE_PREFIX_PATH", "VULKAN_SDK")
    mounted = [bench.tools["toolchain"], bench.tools["sdk"]]
    volumes = " ".join(f"-v {path}:{path}" for path in mounted)
    env = bench.env | {
        "CMAKE_ARGS": " ".join(cmake_flags(bench.options)),
        "CIBW_BUILD": "cp312-manylinux_x86_64",
        "CIBW_CONTAINER_ENGINE": f"docker; create_args: {volumes}",
        "CIBW_ENVIRONMENT": f"PATH=$PATH:{mounted[0]}/bin:{mounted[1]}/bin",
        "CIBW_ENVIRONMENT_PASS_LINUX": " ".join(("CMAKE_ARGS", *names)),
        # The locked gcc's libstdc++ is too new for auditwheel.
        "CIBW_REPAIR_WHEEL_COMMAND": "",
    }
    source = bench.source(folder)
    argv = ["uv", "tool", "run", "--directory", source, "cibuildwheel", "--output-dir", folder]
    return {"cold": timed(argv, env, folder / "log")}


def with_ccache(options: Mapping[str, str]) -> dict[str, str]:
    """Return CMake's options with ccache before each compiler."""
    launchers = {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX")}
    return {**options, **launchers}


def uv_build(bench: Bench, source: Path, folder: Path, options: Mapping[str, str]) -> float:
    """Time a build in an empty folder. The folder's name is fixed, so that ccache can hit."""
    shutil.rmtree(build := folder / "build", ignore_errors=True)
    shutil.rmtree(source / "llama_cpp/lib", ignore_errors=True)
    env = bench.env | {
        "CMAKE_ARGS": " ".join(cmake_flags(options)),
        "SKBUILD_BUILD_DIR": str(build),
    }
    env |= {"CCACHE_DIR": str(folder / "ccache")}
    python = bench.tools["3.12"] / "bin/python"
    argv = ["uv", "build", "--wheel", "--python", python, "--out-dir", folder, source]
    return timed(argv, env, folder / "log")


def cmake_flags(defines: Mapping[str, str]) -> list[str]:
    """Return the defines as CMake's arguments."""
    return [f"-D{name}={value}" for name, value in defines.items()]
