"""The smoke test of a Windows wheel, on a Windows Python under Wine."""

import os
import shlex
import subprocess
import zipfile
from pathlib import Path

from gpuwheel.platforms.windows.wine import linked, set_up
from gpuwheel.programs.smoke import Request, SmokeError, main
from gpuwheel.programs.step import mount, read_request, run


def install(folder: Path, wheel: Path) -> Path:
    """Install the wheel and its requirements in a copy of Python. Return its command."""
    python = linked(mount("target"), folder / "python")
    run(
        *(mount("tools") / "bin/uv", "--no-config", "--no-cache", "--offline", "--quiet"),
        *("pip", "install", "--python", mount("python") / "bin/python", "--no-deps"),
        *(
            "--python-platform=windows",
            "--link-mode=copy",
            "--target",
            python / "Lib/site-packages",
        ),
        *(*sorted(mount("wheels").glob("*.whl")), wheel),
    )
    wine, variables = set_up(mount("floor"), folder / "wine")
    # Debian's Wine 10.0 crashes if TMPDIR is set.
    words = ["env", "--unset=TMPDIR", *map("=".join, variables.items())]
    words += [str(wine), str(python / "python.exe")]
    (command := folder / "bin/python").parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@" </dev/null\n')
    command.chmod(0o755)
    return command


def load_everything(python: Path, request: Request) -> dict[str, str]:
    """Load every DLL. ggml passes over a plugin that it cannot load, and says nothing."""
    (wheel,) = mount("wheel").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith((".dll", ".pyd"))]
    packages = python.parents[1] / "python/Lib/site-packages"
    # What a wheel leaves to another package is found only once that has been imported.
    names = [] if request["system_runtimes"] else [n for n in names if (packages / n).is_file()]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # Wine's server outlives its first program, and would hold a pipe open.
    with (log := mount("tmp") / "load.log").open("w") as file:
        argv = [python, "-I", Path(__file__).with_name("load.py"), packages, *names]
        code = subprocess.call(list(map(str, argv)), env=env, stdout=file, stderr=file)
    if code:
        lines = log.read_text(errors="replace").strip().splitlines()[-5:]
        raise SmokeError(
            "\n  ".join(reversed(lines)) or f"loading the DLLs ended with code {code}."
        )
    return {}


if __name__ == "__main__":
    main(read_request(), load_everything, install)
