"""Lists the files of a source folder, without writing to it."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gpuwheel.engines.archives import MAX_DEPTH, MAX_FILES
from gpuwheel.errors import UsageError
from gpuwheel.sources.git import git_environment
from gpuwheel.sources.submodules import declared_submodules, empty_submodule

PROJECT_FILES = ("pyproject.toml", "setup.py")
#: The top of a repository of several packages may have nothing but the config.
TOP_FILES = (*PROJECT_FILES, "gpuwheel.toml")
#: Some CI services can keep only a file that lies in the checkout.
CACHE_ARCHIVE = "gpuwheel-cache.zip"
_LEFT_BY_BUILDS = (".whl", ".record.json", ".record.log", ".partial")
_LITTER = {".git", ".hg", ".svn", "__pycache__", ".DS_Store"}
# A folder with one of these is a virtual environment, a CMake build or some tool's cache.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG")


def list_files(root: Path, output: Path) -> list[str]:
    """Return what git tracks or would offer to track. Outside git, return all but the litter."""
    if not any((root / name).is_file() for name in TOP_FILES):
        raise UsageError(
            f"{root} has no pyproject.toml or setup.py, so it is not a Python project.",
            "Give the project's top folder as SOURCE.",
        )
    listed = _git_files(root)
    # A project that lies in an ignored folder of some other repository is not that one's.
    in_git = listed is not None and any(name in listed for name in TOP_FILES)
    files: list[str] = []
    # At the top, an archive is more likely the project's own than an sdist of ours.
    left = _LEFT_BY_BUILDS if output == root else (*_LEFT_BY_BUILDS, ".tar.gz")
    for path in _files(root, listed if in_git else None, root / "dist", depth=0):
        if (path.parent == output and path.name.endswith(left)) or path.name == CACHE_ARCHIVE:
            continue
        files.append(path.relative_to(root).as_posix())
        if len(files) > MAX_FILES:
            raise UsageError(
                f"{root} holds more than {MAX_FILES:,} files.",
                "Let git ignore the ones that the build does not need.",
            )
        if path.name == ".gitmodules":
            _require_submodules(path, root)
    return files


def _files(folder: Path, names: list[str] | None, left_out: Path, depth: int) -> Iterator[Path]:
    if depth > MAX_DEPTH:
        raise UsageError(f"{folder} is more than {MAX_DEPTH} folders deep.", "Remove or ignore it.")
    skipped: dict[Path, bool] = {folder: False}

    def is_skipped(parent: Path) -> bool:
        if parent not in skipped:
            skipped[parent] = (
                is_skipped(parent.parent)
                or parent == left_out
                or parent.name in _LITTER
                or any((parent / marker).exists() for marker in _MARKERS)
            )
        return skipped[parent]

    for path in folder.iterdir() if names is None else map(folder.joinpath, names):
        if path.name in _LITTER or is_skipped(path.parent):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and not is_skipped(path):
            # git lists a submodule, or any other repository inside its own, as one entry.
            inner = _git_files(path) if (path / ".git").exists() and names is not None else None
            yield from _files(path, inner, left_out, depth + 1)


def _git_files(folder: Path) -> list[str] | None:
    if not shutil.which("git"):
        return None
    # Only the repository's own ignore rules count, so that every machine sees the same files.
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-per-directory=.gitignore")
    # In a container the checkout often has another owner. With fsmonitor off, listing it runs
    # nothing of that owner's.
    argv = ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *listing]
    result = subprocess.run(
        argv, cwd=folder, env=git_environment(), capture_output=True, check=False
    )
    if result.returncode:
        return None
    return sorted(set(os.fsdecode(result.stdout).split("\0")) - {""})


def _require_submodules(gitmodules: Path, root: Path) -> None:
    for path in declared_submodules(gitmodules.read_bytes()):
        submodule = gitmodules.parent / path
        if submodule.is_dir() and all(child.name == ".git" for child in submodule.iterdir()):
            raise empty_submodule(os.path.relpath(submodule, root))
