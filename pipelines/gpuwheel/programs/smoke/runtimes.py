"""Loads the vendor's libraries that a wheel leaves to the user, or says why that fails."""

import ctypes
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuwheel.backends.base import Backend, files_in, library_path, paths_in
from gpuwheel.checks.device_fit import Needs

_SYSTEM_FOLDERS = ("usr/lib/*-linux-gnu", "usr/lib64", "usr/lib", "usr/local/lib")


def load_runtimes(backend: Backend, needs: Needs) -> dict[str, str]:
    """Load the libraries from where the wheel would. Return a reason for each one that fails."""
    folders: dict[str, list[Path]] = {}
    for part in needs.get("parts", ()):
        for name in part["libraries"]:
            folders.setdefault(name, searched_first()).extend(map(Path, part["folders"]))
    reasons = {name: _load(backend, name, searched) for name, searched in folders.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def searched_first() -> list[Path]:
    """Return the folders that the user's variables put before a binary's own search path."""
    if sys.platform != "win32":
        return library_path()
    toolkits = (top / "bin" / below for top in paths_in("CUDA_PATH") for below in ("", "x64"))
    return [*toolkits, *paths_in("PATH")]


def _load(backend: Backend, name: str, searched: Sequence[Path]) -> str | None:
    errors = []
    # The bare name comes last, and stands for the system's own folders.
    for candidate in (*map(str, files_in(searched, name)), name):
        try:
            ctypes.CDLL(candidate)
        except OSError as error:
            errors.append(str(error))
        else:
            return None
    is_absent = sys.platform == "win32" or errors[-1].startswith(f"{name}: cannot open")
    if len(errors) > 1 or not is_absent:
        return f"which this machine cannot load: {errors[0]}"
    usual = usual_folders(backend.install_folders)
    if elsewhere := files_in(usual, name):
        return f"which is only in {elsewhere[-1].parent}; add that folder to LD_LIBRARY_PATH"
    if sonames := other_versions(name, [*searched, *usual]):
        return f"but this machine has {' and '.join(sonames)}"
    return "which this machine does not have"


def usual_folders(installed: Sequence[str], root: Path = Path(os.sep)) -> list[Path]:
    """Return the folders that match a vendor's globs, and then the system's own for libraries."""
    return [folder for glob in (*installed, *_SYSTEM_FOLDERS) for folder in files_in([root], glob)]


def other_versions(name: str, folders: Sequence[Path]) -> list[str]:
    """Return the names in some folders that differ from a library's only by their number."""
    any_version = re.sub(r"\d+(?=(\.dll)?$)", "*", name.rpartition("/")[2])
    others = {file.name for file in files_in(folders, any_version)}
    return sorted(other for other in others if other.count(".") == name.count("."))
