"""Lets a torch that lies beside the Python, outside the test's environment, find its libraries."""

from pathlib import Path

from gpuwheel.programs.step import mount, mounted


def torch_folders() -> list[Path]:
    """Return the folder of torch's own libraries, if there is such a torch."""
    return list(mount("python").glob("site/torch/lib"))


def vendor_folders(venv: Path) -> list[Path]:
    """Return where that torch is to look. It loads first, so real libraries come before stubs."""
    patterns = ("lib/*/site-packages/nvidia/*/lib/*", "lib/*/site-packages/*.libs/libcu*")
    real = {path.parent for pattern in patterns for path in venv.glob(pattern)}
    return [*sorted(real), *(top / "lib" for top in mounted("stubs"))] if torch_folders() else []
