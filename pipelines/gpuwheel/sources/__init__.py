"""Turns what the user names as SOURCE into a tree."""

import functools
import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from anyio.to_thread import run_sync

from gpuwheel.base.concurrency import Once
from gpuwheel.base.immutable import Frozen, digest_of
from gpuwheel.base.network import redact
from gpuwheel.engines.protocol import Engine, Monitor
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import File, Tree
from gpuwheel.errors import HashMismatchError, UsageError
from gpuwheel.sources import folder, git, history, index
from gpuwheel.sources.notices import notices
from gpuwheel.sources.spec import Archive, Folder, Git, Release, Spec, Url

__all__ = ["Fetcher", "Source", "open_folder", "open_source", "unpack_source"]


class Source(Frozen):
    """A project's files, and enough about their origin to get them again."""

    kind: Literal["folder", "sdist", "release", "git"]
    name: str
    sha256: str | None = None
    commit: str | None = None
    tree: Tree


class Fetcher:
    """Opens the sources that a plan needs, and opens none of them twice."""

    def __init__(self, engine: Engine, cache: Path, output: Path, monitor: Monitor) -> None:
        self.engine, self.cache, self.output, self.monitor = engine, cache, output, monitor
        self._opened: dict[tuple[Spec, str | None], Source] = {}
        self._descriptions: Once[str | None] = Once()

    async def open(self, spec: Spec, sha256: str | None) -> Source:
        """Bring a source into the engine."""
        if (spec, sha256) not in self._opened:
            self._opened[spec, sha256] = await self._open(spec, sha256)
        return self._opened[spec, sha256]

    async def describe(self, source: Source, patterns: Sequence[str]) -> str | None:
        """Return what `git describe` says of a source, among the tags that match `patterns`."""
        if source.kind == "folder":
            return await history.describe_folder(Path(source.name), patterns)
        for (spec, _), opened in self._opened.items():
            if opened == source and isinstance(spec, Git) and source.commit:
                remote = history.Remote(spec.url, Store(self.cache), self.monitor)
                ask = functools.partial(remote.describe, spec.ref, source.commit, patterns)
                return await self._descriptions.get(digest_of(spec.url, spec.ref, patterns), ask)
        return None

    async def commit_of_tag(self, url: str, tag: str) -> str:
        """Return the commit that a repository's tag names now."""
        return await git.commit_of_tag(url, tag, Store(self.cache), self.monitor)

    async def _open(self, spec: Spec, sha256: str | None) -> Source:
        return await open_source(self.engine, spec, sha256, self.cache, self.output, self.monitor)


async def open_source(
    engine: Engine, spec: Spec, sha256: str | None, cache: Path, output: Path, monitor: Monitor
) -> Source:
    """Bring a source into the engine. A folder is taken without earlier builds' `output` files."""
    if sha256 and isinstance(spec, Folder | Git):
        raise UsageError(
            "A sha256 can pin an sdist or a release, but not a folder or a git repository.",
            "Remove it. To pin a repository, give a commit: URL@COMMIT.",
        )
    store = Store(cache)
    match spec:
        case Folder(path):
            return await open_folder(engine, path, output, monitor)
        case Git(url, ref):
            tree, commit = await git.check_out(engine, url, ref, store, monitor)
            return Source(kind="git", name=spec.source_name, commit=commit, tree=tree)
        case Archive(path):
            with path.open("rb") as archive:
                actual = (await run_sync(hashlib.file_digest, archive, "sha256")).hexdigest()
            if sha256 and sha256 != actual:
                raise HashMismatchError(path.name, sha256, actual)
            tree = await unpack_source(
                engine, await engine.take(path.parent, [path.name]), path.name
            )
            return Source(kind="sdist", name=str(path), sha256=actual, tree=tree)
        case Url(url, name, pinned):
            if not (sha256 := sha256 or pinned):
                raise UsageError(
                    redact(f"{url} has no hash, so it could change from one build to the next."),
                    "Add --sha256 HASH, or #sha256=HASH to the URL.",
                )

            async def locate() -> str:
                return url

            fetched = await engine.fetch(File(name=name, sha256=sha256), locate, monitor)
            tree = await unpack_source(engine, fetched, name)
            return Source(kind="sdist", name=redact(url), sha256=sha256, tree=tree)
        case Release():
            file, locate_file = await index.find_sdist(spec, sha256, store, monitor)
            tree = await unpack_source(
                engine, await engine.fetch(file, locate_file, monitor), file.name
            )
            return Source(kind="release", name=str(spec), sha256=file.sha256, tree=tree)


async def open_folder(
    engine: Engine, path: Path, output: Path, monitor: Monitor, tracked: Collection[str] = ()
) -> Source:
    """Bring a folder into the engine, after saying what is surprising about its files."""
    listing = await run_sync(folder.list_files, path, output, tracked)
    for text in notices(path, listing):
        monitor.notice(text)
    tree = await engine.take(path, listing.files)
    commit = await history.commit_of(path) if listing.in_git else None
    return Source(kind="folder", name=str(path), commit=commit, tree=tree)


async def unpack_source(engine: Engine, archive: Tree, name: str) -> Tree:
    """Return an archive's files. If they all lie in one top folder, that folder is stripped."""
    tree = await engine.unpack(archive, name)
    tops = {path.partition("/")[:2] for path in await engine.paths(tree)}
    folders = [top for top, slash in tops if slash and top != "__MACOSX"]
    wrapped = len(folders) == 1 and all(slash or top.startswith(".") for top, slash in tops)
    return await engine.select(tree, folders[0] if wrapped else "", exclude=["**/.git"])
