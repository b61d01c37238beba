"""Brings a Dagger directory into the function's own folder, for gpuwheel to read."""

import os
import shutil
from pathlib import Path

import dagger
from dulwich.index import Index

from gpuwheel.engines.patterns import exactly


async def check_out(source: dagger.Directory, folder: Path) -> None:
    """Write the files that `gpuwheel build` would take: in git, those that git would."""
    if not await source.exists(".git"):
        await source.export(str(folder))
        return
    await source.filter(gitignore=True).export(str(folder))
    # git keeps a tracked file even if a .gitignore matches it.
    state = folder.with_name("git")
    await source.filter(include=["**/.git"]).export(str(state))
    ignored = [path for path in _tracked(state) if not os.path.lexists(folder / path)]
    if ignored:
        await source.filter(include=list(map(exactly, ignored))).export(str(folder))
    shutil.rmtree(state)


def _tracked(state: Path) -> list[str]:
    """Return what the repository and its submodules track."""
    paths = []
    for marker in state.rglob(".git"):
        own = marker
        if marker.is_file():
            own = marker.parent / marker.read_text().removeprefix("gitdir:").strip()
        # A linked work tree has its index outside the folder.
        if (own / "index").is_file():
            entries = Index(own / "index").items()
            names = (name for name, entry in entries if getattr(entry, "mode", 0) != 0o160000)
            paths += [os.path.relpath(marker.parent / os.fsdecode(name), state) for name in names]
    return paths
