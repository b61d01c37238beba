"""Runs the project's PEP 517 backend: for a wheel, an sdist, or only to see how it sets up ggml."""

import codecs
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict

import build

from gpuwheel.programs.compiler import compile_report
from gpuwheel.programs.project import QUICK_ZIP, BuildEnvironment, enter_project
from gpuwheel.programs.sdist import normalise
from gpuwheel.programs.shell_variables import shown_to_shell
from gpuwheel.programs.step import fail, mount, read_request, write_report


class Request(TypedDict):
    distribution: Literal["sdist", "wheel"]
    #: The package's folder below `src`.
    folder: str
    requirements: list[str]
    settings: dict[str, str | list[str]]
    build_environment: BuildEnvironment
    cmake_hooks: list[str]
    #: For a run that stops once CMake has configured: where ggml is expected below `src`.
    configure_only: str | None


def main(request: Request) -> None:
    """Leave the result in `out/wheel` or `out/sdist`, or report the requirements still needed."""
    with shown_to_shell():
        python = enter_project(request["build_environment"], request["cmake_hooks"])
    ggml_folder, kind = mount("tmp") / "ggml-folder", request["distribution"]
    settings, folder = request["settings"], mount("src") / request["folder"]
    # Build backends fail on a byte order mark. This is a copy of the source, so remove it.
    if (file := folder / "pyproject.toml").is_file() and file.read_bytes()[:3] == codecs.BOM_UTF8:
        file.write_bytes(file.read_bytes()[3:])
    # meson-python's default is a random folder, whose name would reach the compiler cache's keys.
    if any(mount("wheels").glob("meson_python-*")):
        settings = {"build-dir": str(mount("build") / "meson"), **settings}
    try:
        builder = build.ProjectBuilder(folder, str(python), _run_hook)
        needed = builder.get_requires_for_build(kind, settings)
        if missing := needed - set(request["requirements"]):
            write_report({"missing": sorted(missing)})
            return
        if kind == "sdist":
            made = Path(builder.build(kind, mount("tmp") / kind, settings))
            write_report({"sdist": normalise(made, mount("out") / kind)})
            return
        for pattern in ("lib/*/site-packages", "Lib/site-packages"):
            for packages in python.parents[1].glob(pattern):
                shutil.copyfile(Path(__file__).with_name(QUICK_ZIP), packages / QUICK_ZIP)
        builder.build(kind, mount("out") / kind, settings)
    except build.BuildBackendException as error:
        if not ggml_folder.exists():
            print(error, file=sys.stderr)
            if (code := getattr(error.exception, "returncode", 0)) < 0:
                fail(f"the build backend crashed: {signal.strsignal(-code)}.")
            sys.exit(1)
    except build.BuildException as error:
        fail(str(error))
    if request["configure_only"] is not None:
        _confirm_ggml(ggml_folder, request["configure_only"])
    write_report(compile_report())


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
