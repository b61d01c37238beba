"""Prepares a step to run a project's own code: its Python, its variables and CMake's settings."""

import os
import string
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TypedDict

from gpuwheel.programs.compiler import prepare_cmake
from gpuwheel.programs.step import mount
from gpuwheel.programs.venv import create_venv


class Surroundings(TypedDict):
    defines: dict[str, str]
    environment: dict[str, str]
    #: The paths below `src` of the sources that the config pins.
    sources: list[str]


def enter_project(request: Surroundings, ggml_hooks: Sequence[str] = ()) -> Path:
    """Set this process's variables, and return the Python that has the requirements."""
    python = create_venv(mount("build") / "venv")
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    del os.environ["PYTHONPATH"]
    # By default these folders have a random name or the Python's, which would reach the compiler
    # cache's keys.
    os.environ["SKBUILD_BUILD_DIR"] = str(mount("build") / "cmake")
    (settings := mount("tmp") / "setuptools.cfg").write_text("[build]\nbuild_temp = build/temp\n")
    os.environ["DIST_EXTRA_CONFIG"] = str(settings)
    # torch.utils.cpp_extension would otherwise start a compiler for each of the host's cores.
    os.environ["MAX_JOBS"] = os.environ["GPUWHEEL_JOBS"]
    fetched = {
        f"FETCHCONTENT_SOURCE_DIR_{PurePosixPath(path).name.upper()}": str(mount("src") / path)
        for path in request["sources"]
        if (mount("src") / path).is_dir() and _is_cmake_name(PurePosixPath(path).name)
    }
    prepare_cmake(fetched | request["defines"], ggml_hooks)
    os.environ.update(expanded(request["environment"], os.environ, mount("src")))
    return python


def expanded(
    variables: Mapping[str, str], known: Mapping[str, str], project: Path
) -> dict[str, str]:
    """Fill in `{project}`, and each `$NAME` that is set. `$ORIGIN` therefore stays."""
    done: dict[str, str] = {}
    for name, value in variables.items():
        # PATH="$PATH:more" is usual also for a variable that has no value yet.
        text = string.Template(value).safe_substitute({name: "", **known, **done})
        done[name] = text.replace("{project}", str(project))
    return done


def _is_cmake_name(name: str) -> bool:
    return set(name) <= set(f"{string.ascii_letters}{string.digits}_.+-")
