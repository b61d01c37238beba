"""The commits of the tags in `sources` and `deps.sources`: from the project's lock, or from git."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from gpuwheel.base.credentials import redact, without_credentials
from gpuwheel.base.immutable import Frozen
from gpuwheel.config.merge import every_table
from gpuwheel.config.schema import Config
from gpuwheel.engines.lockfile import OWN_FOLDER
from gpuwheel.engines.protocol import Monitor
from gpuwheel.engines.store import Store, write_atomically
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.sources import Fetcher
from gpuwheel.sources.git import commit_of_tag
from gpuwheel.sources.pins import FULL_COMMIT, GitPin, git_pin

FILE = f"{OWN_FOLDER}/sources.json"


class TagsLock(Frozen):
    """The content of `FILE`."""

    version: Literal[1]
    #: The commit of each `REPOSITORY@TAG`.
    tags: dict[str, Annotated[str, Field(pattern=f"^{FULL_COMMIT}$")]]


class Tags:
    """Gives each tag one commit for the whole of a run."""

    def __init__(self, locked: Mapping[str, str], fetcher: Fetcher) -> None:
        self._commits, self._fetcher = dict(locked), fetcher

    async def pinned(self, config: Config) -> Config:
        """Return one target's settings, with a commit beside each tag."""
        if not _only_tagged([*config.sources.values(), *config.deps.sources.values()]):
            return config
        deps = config.deps.model_copy(update={"sources": await self._pins(config.deps.sources)})
        return config.model_copy(update={"sources": await self._pins(config.sources), "deps": deps})

    async def _pins(self, sources: Mapping[str, str]) -> dict[str, str]:
        pins = dict(sources)
        for path, text in sources.items():
            for pin in _only_tagged([text]):
                pins[path] = str(pin._replace(commit=await self._commit(pin)))
        return pins

    async def _commit(self, pin: GitPin) -> str:
        if (name := _name(pin)) not in self._commits:
            commit = await self._fetcher.commit_of_tag(pin.url, pin.tag)
            self._fetcher.monitor.notice(
                f"{redact(name)} is now {commit[:12]}, and can move until `gpuwheel lock` pins it"
            )
            self._commits[name] = commit
        return self._commits[name]


async def find_tags(fetcher: Fetcher, source: Tree, folder: Path | None) -> Tags:
    """Return the tags of a build. The lock in `folder` comes first, then the source's own."""
    locked: dict[str, str] = {}
    with suppress(FileNotFoundError):
        locked |= _parse(await fetcher.engine.read(source, FILE), FILE)
    if folder and (file := folder / FILE).is_file():
        locked |= _parse(file.read_bytes(), str(file))
    return Tags(locked, fetcher)


async def lock_tags(config: Config, project: Path, store: Store, monitor: Monitor) -> list[Path]:
    """Pin every tag that a config names, and return the file, if there is any tag.

    A tag that the lock already has keeps its commit, so that moving it can never go unnoticed.
    """
    tables = every_table(config)
    pins = _only_tagged(
        text for table in tables for text in (*table.sources.values(), *table.deps.sources.values())
    )
    if not pins:
        return []
    file = project / FILE
    before = _parse(file.read_bytes(), str(file)) if file.is_file() else {}
    commits = {}
    for pin in sorted(set(pins)):
        name = _name(pin)
        commits[name] = before.get(name) or await commit_of_tag(pin.url, pin.tag, store, monitor)
    write_atomically(
        file, f"{TagsLock(version=1, tags=commits).model_dump_json(indent=1)}\n".encode()
    )
    return [file]


def _only_tagged(pins: Iterable[str]) -> list[GitPin]:
    return [pin for pin in map(git_pin, pins) if pin and not pin.commit]


def _name(pin: GitPin) -> str:
    return f"{without_credentials(pin.url)}@{pin.tag}"


def _parse(content: bytes, where: str) -> dict[str, str]:
    try:
        return TagsLock.model_validate_json(content.decode("utf-8-sig")).tags
    except (ValidationError, UnicodeDecodeError):
        raise UsageError(
            f"{where} is damaged, or comes from a newer gpuwheel.",
            "Restore it, or remove it and run `gpuwheel lock`.",
        ) from None
