"""The part of the smoke test that loads each of a wheel's DLLs."""

import os
import re
import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path

from gpuwheel.programs.smoke.request import Request, SmokeError
from gpuwheel.programs.step import mount


def load_everything(
    python: Path, packages: Path, request: Request, variables: Mapping[str, str], *folders: Path
) -> list[str]:
    """Load every DLL. ggml itself silently skips a plugin that it cannot load."""
    (wheel,) = mount("wheel").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith((".dll", ".pyd"))]
    # A DLL that the wheel leaves to another package is found only after that package's import.
    if request["system_runtimes"] and not request["runtime_folders"]:
        return ["the DLLs were not loaded one by one, since they need libraries of other packages"]
    names = [name for name in names if (packages / name).is_file()]
    vendors = {
        str(path.parent)
        for path in packages.rglob("*.dll")
        if any(re.fullmatch(pattern, path.name) for pattern in request["runtimes"])
    }
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {**variables, "GPUWHEEL_DLL_FOLDERS": ";".join([*sorted(vendors), *map(str, folders)])}
    # Wine's server outlives its first program, and would hold a pipe open.
    with (log := mount("tmp") / "load.log").open("w") as file:
        argv = [python, "-I", Path(__file__).with_name("load.py"), packages, *names]
        code = subprocess.call(list(map(str, argv)), env=env, stdout=file, stderr=file)
    if code:
        lines = log.read_text(errors="replace").strip().splitlines()[-5:]
        raise SmokeError(
            "\n  ".join(reversed(lines)) or f"loading the DLLs ended with code {code}."
        )
    return []
