"""The tree operations of the engines that keep their store on this machine."""

import posixpath
import re
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from gpuwheel.base.concurrency import Once
from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.damage import beyond_repair
from gpuwheel.engines.download_cache import Downloads
from gpuwheel.engines.links import BrokenLinkError
from gpuwheel.engines.patterns import selector
from gpuwheel.engines.protocol import SILENT, Locate, Monitor
from gpuwheel.engines.stat_cache import add_folder
from gpuwheel.engines.store import Entry, Manifest, Store, list_folder, outdated
from gpuwheel.engines.values import File, Link, Script, Tree
from gpuwheel.errors import no_images

Mend = Callable[[], Awaitable[object]]


class StoredTrees:
    """Keeps a tree as a manifest, so that selecting and merging move no file.

    Large trees that are usually mounted whole, such as an installed environment or a failed build,
    stay plain folders. Only the files that are selected from them enter the store.

    A file is checked for damage only when its bytes are needed, so a cached build reads very few.
    A damaged one is put back from where it came from, unless that was a step.
    """

    def __init__(self, cache: Path) -> None:
        self.store = Store(cache)
        self._trees: dict[str, Manifest | Path] = {}
        self._downloads = Downloads(self.store)
        #: For each tree that was copied from somewhere, the function that stores its files again.
        self._origins: dict[str, tuple[Manifest, Mend]] = {}
        #: For a tree that is kept as a folder, the function that checks it and mends any damage.
        self._menders: dict[str, Mend] = {}
        self._mended: Once[object] = Once()

    async def fetch(self, file: File, locate: Locate, monitor: Monitor = SILENT) -> Tree:
        async def download() -> Path:
            return await self._downloads.file(file, locate, monitor.downloaded)

        path = self._downloads.unread(file) or await download()
        return self._hold_folder(digest_of("file", file.name, file.sha256), path.parent, download)

    async def pull(self, image: str) -> Tree:
        raise no_images(image)

    async def take(self, folder: Path, paths: Sequence[str]) -> Tree:
        async def copy(*, mend: bool = True) -> Manifest:
            return await run_sync(lambda: add_folder(self.store, folder, paths, mend=mend))

        return self._hold(await copy(mend=False), copy)

    async def create(self, files: Mapping[str, bytes | Script | Link]) -> Tree:
        def add(path: str, file: bytes | Script | Link) -> Entry:
            if isinstance(file, Link):
                return Entry("link", file.target)
            content = file.content if isinstance(file, Script) else file
            return self.store.add_bytes(content, executable=isinstance(file, Script), name=path)

        return self._hold({path: add(path, file) for path, file in files.items()})

    async def unpack(self, tree: Tree, path: str) -> Tree:
        async def make() -> Manifest:
            from gpuwheel.engines.archives import unpack

            return await run_sync(unpack, await self._file(tree, path), path, self.store)

        return await self._derive(digest_of("unpack", tree.digest, path), make)

    async def select(
        self, tree: Tree, folder: str = "", include: Sequence[str] = (), exclude: Sequence[str] = ()
    ) -> Tree:
        content, passes = await self._content(tree), selector(include, exclude)
        if isinstance(content, Path):
            base = content / folder

            async def make() -> Manifest:
                await self._require(tree)
                return await run_sync(
                    lambda: self.store.add_folder(base, filter(passes, list_folder(base)))
                )

            key = digest_of("select", tree.digest, content.name, folder, include, exclude)
            return await self._derive(key, make)
        if prefix := posixpath.join(folder, ""):
            below = (path for path in content if path.startswith(prefix))
            content = {path.removeprefix(prefix): content[path] for path in below}
        return self._hold({path: content[path] for path in filter(passes, content)})

    async def merge(self, parts: Sequence[tuple[str, Tree]]) -> Tree:
        merged: Manifest = {}
        for folder, tree in parts:
            manifest = await self._manifest(tree)
            merged.update((posixpath.join(folder, path), entry) for path, entry in manifest.items())
        return self._hold(merged)

    async def paths(self, tree: Tree) -> list[str]:
        content = await self._content(tree)
        return sorted(list_folder(content) if isinstance(content, Path) else content)

    async def links(self, tree: Tree) -> dict[str, str]:
        manifest = await self._manifest(tree)
        return {path: entry.value for path, entry in manifest.items() if entry.kind == "link"}

    async def read(self, tree: Tree, path: str) -> bytes:
        return (await self._file(tree, path)).read_bytes()

    async def search(self, tree: Tree, regex: str) -> dict[str, list[str]]:
        manifest = await self._manifest(files := await self._in_store(tree))

        def scan() -> dict[str, list[str]]:
            found, pattern = {}, re.compile(regex, re.MULTILINE)
            for path, entry in sorted(manifest.items()):
                if entry.kind != "link":
                    text = self.store.blob(entry).read_text("utf-8", "replace")
                    if matches := [match[0] for match in pattern.finditer(text)]:
                        found[path] = matches
            return found

        key = digest_of("search", tree.digest, regex)
        found: dict[str, list[str]] | None = self.store.recall(key)
        if found is None:
            await self._require(files)
            self.store.remember(key, found := await run_sync(scan))
        return found

    async def export(self, tree: Tree, folder: Path) -> None:
        files = await self._in_store(tree)
        changed = await run_sync(outdated, await self._manifest(files), folder)
        await self._require(files, changed)
        await run_sync(self.store.export, changed, folder)

    def fingerprints(self, tree: Tree) -> dict[str, str] | str:
        """Return a short hash of each file, or the digest of a tree that is kept as a folder."""
        if isinstance(content := self._trees[tree.digest], Path):
            return tree.digest
        return {path: f"{entry.kind[0]}{entry.value[-16:]}" for path, entry in content.items()}

    def _hold(self, manifest: Manifest, origin: Mend | None = None) -> Tree:
        """Register a manifest, and return the tree that stands for it."""
        tree = Tree(digest=digest_of(manifest))
        self._trees[tree.digest] = manifest
        if origin:
            self._origins[tree.digest] = manifest, origin
        return tree

    def _hold_folder(self, digest: str, folder: Path, mend: Mend | None = None) -> Tree:
        self._trees[digest] = folder
        if mend:
            self._menders[digest] = mend
        return Tree(digest=digest)

    async def _derive(self, key: str, make: Callable[[], Awaitable[Manifest]]) -> Tree:
        """Return the tree remembered under `key`, making it if there is none."""
        if (manifest := await run_sync(self.store.recall_manifest, key)) is None:
            self.store.remember(key, manifest := await make())
        return self._hold(manifest, make)

    async def _require(self, tree: Tree, files: Manifest | None = None) -> None:
        """See that a tree, or else these of its files, can be read here and have no damage."""
        if isinstance(content := await self._content(tree), Path):
            if mend := self._menders.get(tree.digest):
                await self._mended.get(tree.digest, mend)
        elif lost := await run_sync(self.store.lacking, content if files is None else files):
            await self._restore(tree, lost)

    async def _restore(self, tree: Tree, lost: Manifest) -> None:
        """Bring a tree's missing files into the store, or raise LostResultError."""
        for manifest, origin in list(self._origins.values()):
            if own := set(lost.values()).intersection(manifest.values()):
                with suppress(FileNotFoundError):
                    await origin()
                lost = await run_sync(self.store.lacking, lost)
                if changed := [path for path, entry in lost.items() if entry in own]:
                    raise beyond_repair(changed)
        self.store.require(lost)

    async def _content(self, tree: Tree) -> Manifest | Path:
        """Return a tree's manifest, or its folder if the tree is kept as one."""
        return self._trees[tree.digest]

    async def _in_store(self, tree: Tree) -> Tree:
        """Return a tree with the same files that is kept as a manifest."""
        return await self.select(tree) if isinstance(await self._content(tree), Path) else tree

    async def _manifest(self, tree: Tree) -> Manifest:
        content = await self._content(await self._in_store(tree))
        assert not isinstance(content, Path)
        return content

    async def _file(self, tree: Tree, path: str) -> Path:
        """Return where one of a tree's files can be read on this machine, following links."""
        content = await self._content(tree)
        if isinstance(content, Path):
            await self._require(tree)
            return content / path
        if (first := content.get(place := path)) is None:
            raise FileNotFoundError(path)
        for _ in range(8):
            if (entry := content.get(place)) is None:
                break
            if entry.kind != "link":
                await self._require(tree, {place: entry})
                return self.store.blob(entry)
            place = posixpath.normpath(posixpath.join(posixpath.dirname(place), entry.value))
        raise BrokenLinkError(path, first.value)

    def _lay_out(self, tree: Tree, folder: Path, *, writable: bool, share: bool) -> Path:
        """Return a folder with the tree's files: `folder`, or the one that the tree is kept in."""
        content = self._trees[tree.digest]
        if not isinstance(content, Path):
            self.store.lay_out(content, folder, share=share and not writable)
        elif writable:
            shutil.copytree(content, folder, symlinks=True)
        else:
            return content
        return folder
