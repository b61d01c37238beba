"""Runs the project's PEP 517 backend: to build its wheel, or only to see how it configures ggml."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

import build

from gpuwheel.programs.compiler import compiler_cache_counts, prepare_cmake
from gpuwheel.programs.step import fail, mount, read_request, write_report
from gpuwheel.programs.venv import create_venv


class Request(TypedDict):
    requirements: list[str]
    defines: dict[str, str]
    ggml_hooks: list[str]
    #: For a trial, which stops once CMake has configured: where ggml is expected below `src`.
    trial: str | None


def main(request: Request) -> None:
    """Leave the wheel in `out/wheel`, or report the requirements that the backend still needs."""
    python = create_venv(mount("build") / "venv")
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    del os.environ["PYTHONPATH"]
    # The default is a random folder, whose name would reach the compiler cache's keys.
    os.environ["SKBUILD_BUILD_DIR"] = str(mount("build") / "cmake")
    prepare_cmake(request["defines"], request["ggml_hooks"])
    ggml_folder = mount("tmp") / "ggml-folder"
    try:
        builder = build.ProjectBuilder(mount("src"), str(python), _run_hook)
        if missing := builder.get_requires_for_build("wheel") - set(request["requirements"]):
            write_report({"missing": sorted(missing)})
            return
        builder.build("wheel", mount("out") / "wheel")
    except build.BuildBackendException as error:
        if not ggml_folder.exists():
            print(error, file=sys.stderr)
            sys.exit(1)
    except build.BuildException as error:
        fail(str(error))
    if request["trial"] is not None:
        _confirm_ggml(ggml_folder, request["trial"])
    write_report({"compiler_cache": compiler_cache_counts()})


def _confirm_ggml(written: Path, expected: str) -> None:
    if not written.exists():
        fail(f'the build never configures {expected} with CMake. Set ggml.mode = "none".')
    used = Path(os.path.relpath(Path(written.read_text()).resolve(), mount("src").resolve()))
    if used != Path(expected):
        fail(f'the build uses the ggml in {used}, not {expected}. Set ggml.path = "{used}".')


def _run_hook(
    cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
) -> None:
    subprocess.run(cmd, cwd=cwd, env={**os.environ, **(extra_environ or {})}, check=True)


if __name__ == "__main__":
    main(read_request())
