"""Makes a virtual environment from wheels that are already here."""

from pathlib import Path

from gpuwheel.programs.step import mount, run


def create_venv(folder: Path, *more: Path) -> Path:
    """Install the `wheels` mount and `more` wheels for the `python` mount. Return its Python."""
    uv = (mount("tools") / "bin/uv", "--no-config", "--no-cache", "--offline", "--quiet")
    run(*uv, "venv", "--no-project", "--python", mount("python") / "bin/python", folder)
    python = folder / "bin/python"
    if wheels := [*sorted(mount("wheels").glob("*.whl")), *more]:
        run(*uv, "pip", "install", "--python", python, "--no-deps", "--link-mode=copy", *wheels)
    return python
