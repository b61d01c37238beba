"""Makes a virtual environment from wheels that are already downloaded."""

import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from gpuwheel.programs.step import mount, python_of, run


def create_venv(folder: Path, *more: Path) -> Path:
    """Install the `wheels` mount and `more` wheels for the `python` mount. Return its Python."""
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(folder)})
    python = Path(scripts, Path(sys.executable).name)
    if not (folder / "pyvenv.cfg").exists():  # The shell of a failed step has it already.
        _uv("venv", "--no-project", "--python", python_of(mount("python")), folder)
        _install(python, more)
        # A package that is installed beside the Python, as torch is, is used where it lies.
        if (site := mount("python") / "site").is_dir():
            for packages in folder.glob("lib/python3*/site-packages"):
                (packages / "linked.pth").write_text(f"{site}\n")
    return python


def install_for_cross_target(platform: str, site_packages: Path, wheel: Path) -> None:
    """Install the `wheels` mount and `wheel` for another platform's Python, which uv cannot run."""
    options = (f"--python-platform={platform}", "--target", site_packages)
    _install(python_of(mount("python")), [wheel], *options)


def _install(python: Path, more: Sequence[Path], *options: str | Path) -> None:
    if wheels := [*sorted(mount("wheels").glob("*.whl")), *more]:
        _uv(
            "pip", "install", "--python", python, "--no-deps", "--link-mode=copy", *options, *wheels
        )


def _uv(*words: str | Path) -> None:
    run(mount("tools") / "bin/uv", "--no-config", "--no-cache", "--offline", "--quiet", *words)
