"""Brings a Dagger directory or a git repository into the function's folder."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import dagger
from dagger import dag
from dulwich.index import Index

from gpuwheel.base import machine, network
from gpuwheel.engines.conda import install_packages
from gpuwheel.engines.download_cache import Downloads
from gpuwheel.engines.lockfile import load_lock
from gpuwheel.engines.patterns import exactly
from gpuwheel.engines.protocol import SILENT, Engine, Monitor
from gpuwheel.engines.store import Store, list_folder
from gpuwheel.sources import Fetcher, Source, open_folder
from gpuwheel.sources.spec import Folder, Git, Spec
from gpuwheel_ci.places import CACHE

#: Where the directory that `--source` names is written.
CHECKOUT = Path("source")
#: Where that directory's `.git` folders are written.
_GIT_STATE = Path("git")
#: What that directory is called until its project's name is known.
UNNAMED = "the source folder"


class ModuleFetcher(Fetcher):
    """Opens sources in a function's container, which has no git and gets no git history."""

    def __init__(self, engine: Engine, cache: Path, output: Path, monitor: Monitor) -> None:
        super().__init__(engine, cache, output, monitor)
        #: Whether it has looked up a branch or a tag, which may name another commit next time.
        self.may_move = False

    async def commit_of_tag(self, url: str, tag: str) -> str:
        self.may_move = True
        return await dag.git(url).ref(f"refs/tags/{tag}").commit()

    async def describe(self, source: Source, patterns: Sequence[str]) -> str | None:
        return None

    async def _open(self, spec: Spec, sha256: str | None) -> Source:
        if not isinstance(spec, Git) or sha256:
            folder = CHECKOUT.absolute()
            if isinstance(spec, Folder) and spec.path.is_relative_to(folder) and not sha256:
                inside = _GIT_STATE / spec.path.relative_to(folder)
                tracked = {os.path.relpath(_GIT_STATE / path, inside) for path in _tracked()}
                source = await open_folder(
                    self.engine, spec.path, self.output, self.monitor, tracked
                )
            else:
                source = await super()._open(spec, sha256)
            # The caller knows the folder by another path than this container does.
            name = source.name.replace(f"{folder}/", "").replace(str(folder), UNNAMED)
            return source.model_copy(update={"name": name})
        ref = dag.git(spec.url).ref(spec.ref or "HEAD")
        clone = Path("clones", commit := await ref.commit()).absolute()
        self.may_move |= commit != spec.ref
        await ref.tree(discard_git_dir=True).export(str(clone))
        return Source(
            kind="git",
            name=spec.source_name,
            commit=commit,
            tree=await self.engine.take(clone, list_folder(clone)),
        )


async def check_out(source: dagger.Directory, folder: Path) -> None:
    """Write the files that `gpuwheel build` would take: in git, those that git would."""
    if not await source.exists(".git"):
        await source.export(str(folder))
        return
    await source.filter(gitignore=True).export(str(folder))
    # git keeps a tracked file even if a .gitignore matches it.
    await source.filter(include=["**/.git"]).export(str(_GIT_STATE.absolute()))
    ignored = [path for path in _tracked() if not os.path.lexists(folder / path)]
    if ignored:
        await source.filter(include=list(map(exactly, ignored))).export(str(folder))


async def install_git() -> None:
    """A function's container has none, so it gets the one that a deps command has."""
    packages = load_lock("scripts", machine.CONDA_SUBDIR).environments["scripts"]
    archives = await Downloads(store := Store(CACHE)).packages(packages, SILENT)
    await install_packages(
        archives, Path(prefix := tempfile.mkdtemp()), prefix, store.root / "packages"
    )
    os.environ["PATH"] += f":{prefix}/bin"
    if certificates := network.ca_file():
        os.environ["GIT_SSL_CAINFO"] = certificates


def _tracked() -> list[str]:
    """Return what the repository and its submodules track."""
    paths, state = [], _GIT_STATE.absolute()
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
