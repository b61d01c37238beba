"""The smoke test of a Windows wheel, on a Windows Python under Wine."""

import os
import shlex
from pathlib import Path

from gpuwheel.programs.smoke.main import main
from gpuwheel.programs.smoke.request import Request
from gpuwheel.programs.smoke.windows.loading import load_everything
from gpuwheel.programs.smoke.windows.wine import linked, set_up
from gpuwheel.programs.step import mount, mounted, read_request
from gpuwheel.programs.venv import install_for_cross_target

#: Wine counts the processors in /sys, which a step does not have, and Python would then find none.
_CPUS = "import os; os.cpu_count = lambda: {}\n"


def install(folder: Path, wheel: Path) -> Path:
    """Install the wheel and its requirements in a copy of Python. Return a script that runs it."""
    python = linked(mount("target"), folder / "python")
    install_for_cross_target("windows", python / "Lib/site-packages", wheel)
    (python / "Lib/site-packages/gpuwheel-cpus.pth").write_text(_CPUS.format(os.cpu_count()))
    wine, variables = set_up(mount("floor"), folder / "wine")
    # Wine's own C runtime lacks functions that NumPy 2 calls. Microsoft's lies beside this Python.
    variables["WINEDLLOVERRIDES"] += ";ucrtbase=n,b"
    # Debian's Wine 10.0 crashes if TMPDIR is set.
    words = ["env", "--unset=TMPDIR", *map("=".join, variables.items())]
    words += [str(wine), str(python / "python.exe")]
    (command := folder / "bin/python").parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@" </dev/null\n')
    command.chmod(0o755)
    return command


def enter_floor(python: Path, request: Request, notes: list[str]) -> dict[str, str]:
    """Provide what a user's machine would, and load every DLL. Wine serves as the baseline."""
    top, toolkit = python.parents[1], mount("tmp") / "toolkit"
    for stub in (path for drivers in mounted("drivers") for path in drivers.glob("lib/*.dll")):
        (top / "wine/prefix/drive_c/windows/system32" / stub.name).symlink_to(stub)
        notes.append(f"a stub library took the place of the driver's {stub.name}")
    (toolkit / "bin").mkdir(parents=True)
    for folder in request["runtime_folders"]:
        for library in (mount("sdk") / folder).glob("*.dll"):
            (toolkit / "bin" / library.name).symlink_to(library)
    packages = top / "python/Lib/site-packages"
    notes += load_everything(python, packages, request, {}, toolkit / "bin")
    # NVIDIA's installer sets this variable.
    return {"CUDA_PATH": f"Z:{toolkit}"} if request["runtime_folders"] else {}


if __name__ == "__main__":
    main(read_request(), enter_floor, install)
