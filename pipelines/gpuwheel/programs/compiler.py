"""Prepares a step to compile: CMake's settings, and what it reports of its compiles."""

import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuwheel.programs.source_names import name_variables
from gpuwheel.programs.step import activate, mount, mounted
from gpuwheel.programs.timings import ninja_units

CMAKE_FILES = Path(__file__).parent / "cmake"
_BEFORE_THE_PROJECT = "unshipped.cmake"
# These are defaults only. A project that opens its libraries with ctypes must overrule "static".
_LINK_MODES = {"dynamic": {"BUILD_SHARED_LIBS": "ON"}, "static": {"BUILD_SHARED_LIBS": "OFF"}}


def prepare_cmake(
    defines: Mapping[str, str], ggml_hooks: Sequence[str] = (), *, own_linking: bool = False
) -> None:
    """Make every CMake that this step starts use `defines`, and run the hooks inside ggml.

    A toolchain file in the environment reaches CMake through any build backend, and needs no
    quoting on the way. With `own_linking`, a `-D` on CMake's command line beats the link mode.
    """
    activate()
    os.environ.update(name_variables(mount("src")))
    # A toolchain file, like `-D`, still loses to a project's `set(... FORCE)`. So ggml's
    # options are set again on the way into ggml.
    ours = [name for name in defines if name.startswith("GGML_") or name == "BUILD_SHARED_LIBS"]
    again = mount("tmp") / "ggml-options.cmake"
    again.write_text(
        "".join(f"{_cached(name, defines[name])}unset({name})\n" for name in ours)
        + f"set(GPUWHEEL_OPTIONS {' '.join(ours)})\n"
    )
    settings = {
        "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
        "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
        **_LINK_MODES.get(defines.get("GPUWHEEL_LINK", ""), {}),
        **defines,
    }
    if _BEFORE_THE_PROJECT in ggml_hooks:
        first = (CMAKE_FILES / _BEFORE_THE_PROJECT).as_posix()
        settings = {"CMAKE_PROJECT_TOP_LEVEL_INCLUDES": first} | settings
    if ggml_hooks:
        hooks = [again, *(CMAKE_FILES / name for name in ggml_hooks if name != _BEFORE_THE_PROJECT)]
        settings["CMAKE_PROJECT_ggml_INCLUDE"] = ";".join(hook.as_posix() for hook in hooks)
    toolchain = mount("tmp") / "toolchain.cmake"
    weak = {"BUILD_SHARED_LIBS"}.difference(defines) if own_linking else set()
    lines = [_cached("CMAKE_FIND_USE_CMAKE_SYSTEM_PATH", "OFF")]
    # CMake takes each folder on PATH for a prefix, and would find the tools' own libraries.
    lines.append('list(APPEND CMAKE_IGNORE_PREFIX_PATH "$ENV{GPUWHEEL_MOUNT_TOOLCHAIN}")\n')
    if "GPUWHEEL_CMAKE_PLATFORM" in os.environ:
        lines.append('include("$ENV{GPUWHEEL_CMAKE_PLATFORM}")\n')
    lines += ['include("$ENV{GPUWHEEL_MOUNT_COMPILER}/backend.cmake" OPTIONAL)\n']
    toolchain.write_text(
        "".join(
            [
                *lines,
                *(_cached(name, value, force=name not in weak) for name, value in settings.items()),
            ]
        )
    )
    os.environ["CMAKE_TOOLCHAIN_FILE"] = toolchain.as_posix()
    os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = os.environ["GPUWHEEL_JOBS"]


def compile_report() -> dict[str, object]:
    """Return what a step that has compiled tells its stage."""
    notices = Path(os.environ.get("GPUWHEEL_NOTICES", ""))
    return {
        "notices": sorted(set(notices.read_text().splitlines())) if notices.is_file() else [],
        "compiler_cache": compiler_cache_counts(),
        "units": ninja_units(mounted("build", "src")),
    }


def compiler_cache_counts() -> dict[str, int]:
    """Return how many of this step's compiles the cache answered, and how many it did not."""
    log = Path(os.environ["CCACHE_STATSLOG"])
    counts = collections.Counter(log.read_text().splitlines() if log.exists() else ())
    hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
    return {"hits": hits, "misses": counts["cache_miss"]}


def _cached(name: str, value: str, *, force: bool = True) -> str:
    # A bracket argument is taken as it stands, up to a fence that the value cannot hold.
    fence = "=" * (value.count("=") + 1)
    return f'set({name} [{fence}[\n{value}]{fence}] CACHE STRING ""{" FORCE" if force else ""})\n'
