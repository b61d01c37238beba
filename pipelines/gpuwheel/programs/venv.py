"""Makes a virtual environment from wheels that are already here."""

import sys
import sysconfig
from pathlib import Path

from gpuwheel.programs.step import mount, python_of, run


def create_venv(folder: Path, *more: Path) -> Path:
    """Install the `wheels` mount and `more` wheels for the `python` mount. Return its Python."""
    uv = (mount("tools") / "bin/uv", "--no-config", "--no-cache", "--offline", "--quiet")
    run(*uv, "venv", "--no-project", "--python", python_of(mount("python")), folder)
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(folder)})
    python = Path(scripts, Path(sys.executable).name)
    if wheels := [*sorted(mount("wheels").glob("*.whl")), *more]:
        run(*uv, "pip", "install", "--python", python, "--no-deps", "--link-mode=copy", *wheels)
    return python
