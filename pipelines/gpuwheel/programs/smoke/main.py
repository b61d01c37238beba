"""The smoke step: installs a wheel in a clean environment, and uses it as its user would."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from gpuwheel.programs.smoke.launches import LIBRARY
from gpuwheel.programs.smoke.linked import vendor_folders
from gpuwheel.programs.smoke.request import Request, SmokeError
from gpuwheel.programs.smoke.verdict import (
    Installed,
    Progress,
    Report,
    lacking_cpu_feature,
    run_tests,
)
from gpuwheel.programs.step import fail, mount, mounted, write_report
from gpuwheel.programs.venv import create_venv

#: Checks the wheel's libraries, confines an environment's Python to the floor, and returns what
#: that adds to its variables. It adds to the list of notes whatever it skips or replaces.
EnterFloor = Callable[[Path, Request, list[str]], Mapping[str, str]]
#: Makes an environment in a folder, with a wheel and its requirements. Returns its Python.
Install = Callable[[Path, Path], Path]


def main(request: Request, enter_floor: EnterFloor, install: Install = create_venv) -> None:
    """Report the result, and fail the step if it is `failed`."""
    progress = Progress(notes=list(request["notes"]))
    try:
        write_report(_test(request, enter_floor, install, progress))
    except SmokeError as error:
        write_report(progress.report("failed", str(error)))
        fail(str(error))


def _test(
    request: Request, enter_floor: EnterFloor, install: Install, progress: Progress
) -> Report:
    if reason := lacking_cpu_feature(request["cpu_features"]):
        return progress.report("not run", reason)
    (wheel,), root = mount("wheel").glob("*.whl"), mount("build") / "venv"
    with progress.part("install"):
        python = install(root, wheel)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["PATH"] = f"{python.parent}{os.pathsep}{env['PATH']}"
    if request["test"] == "floor":
        with progress.part("libraries"):
            env |= enter_floor(python, request, progress.notes)
    elif folders := vendor_folders(root):
        env["LD_LIBRARY_PATH"] = ":".join(
            filter(None, [*map(str, folders), env.get("LD_LIBRARY_PATH")])
        )
    counter = next((folder / LIBRARY for folder in mounted("counter")), None)
    installed = Installed(
        wheel, root, [str(python), "-I"], env, mount("files"), mount("build"), counter
    )
    return run_tests(request, installed, progress)
