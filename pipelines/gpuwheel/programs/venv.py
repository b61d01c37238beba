"""Makes a virtual environment from wheels that are already here."""

from collections.abc import Sequence
from pathlib import Path

from gpuwheel.programs.step import mount, run


def create_venv(folder: Path, requirements: Sequence[str | Path]) -> Path:
    """Install `requirements` from the `wheels` mount for the `python` mount. Return its Python."""
    uv = (mount("tools") / "bin/uv", "--no-config", "--no-cache", "--offline", "--quiet")
    run(*uv, "venv", "--no-project", "--python", mount("python") / "bin/python", folder)
    python = folder / "bin/python"
    if requirements:
        source = ("--no-index", "--find-links", mount("wheels"), "--link-mode=copy")
        run(*uv, "pip", "install", "--python", python, *source, "--", *requirements)
    return python
