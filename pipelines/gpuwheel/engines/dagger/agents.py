"""Starts agents in containers, and collects their events and results."""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import dagger

from gpuwheel.base import network
from gpuwheel.base.bundle import with_imports
from gpuwheel.base.concurrency import Once, while_running
from gpuwheel.engines.dagger import bootstrap
from gpuwheel.engines.dagger.agent import places
from gpuwheel.engines.dagger.agent.messages import Result, Settings
from gpuwheel.engines.dagger.session import Session, plumbing
from gpuwheel.engines.damage import LOG
from gpuwheel.engines.download_cache import Downloads
from gpuwheel.engines.protocol import SILENT, Monitor
from gpuwheel.engines.store import Store

#: This starts an agent. `-I` makes Python ignore an image's PYTHONPATH and PYTHONHOME.
START = [f"{places.PYTHON}/bin/python", "-I", "-X", "utf8", places.PROGRAM]
_LONGEST_PAUSE = 10


class Agents:
    """Runs the wrapper programs that install, hash and stream output inside the Dagger engine."""

    def __init__(self, session: Session, store: Store) -> None:
        self._session, self._store, self._dag = session, store, session.dag
        self._directories: Once[dagger.Directory] = Once()

    async def bare(self, monitor: Monitor = SILENT) -> dagger.Container:
        """Return a container with only what an agent needs. The first call sets the engine up."""

        async def upload() -> dagger.Directory:
            manifest = await bootstrap.seed(self._store, Downloads(self._store), monitor)
            return await self._session.upload(self._store, manifest)

        root = await self._directories.get("seed", upload)
        return self._dag.container(platform=bootstrap.PLATFORM).with_rootfs(root)

    async def add(
        self, container: dagger.Container, agent: str, request: object, modules: Sequence[str] = ()
    ) -> dagger.Container:
        """Mount an agent in a container, ready for `START` to run.

        Only the modules that the agent imports are mounted, so that a change elsewhere in gpuwheel
        leaves Dagger's cache keys as they are. `modules` names any that it imports lazily.
        """

        async def python() -> dagger.Directory:
            with plumbing():
                return await bootstrap.install_python(self._session, await self.bare())

        async def program() -> dagger.Directory:
            module = f"{places.__package__}.{agent}"
            files: dict[str, bytes] = {}
            for name in (module, *modules):
                files |= with_imports(name)
            files["__main__.py"] = files.pop(f"{module.replace('.', '/')}.py")
            manifest = {path: self._store.add_bytes(content) for path, content in files.items()}
            return await self._session.upload(self._store, manifest)

        code = await self._directories.get(f"agent {agent}", program)
        text = json.dumps(request, sort_keys=True)
        return (
            container.with_mounted_directory(
                places.PYTHON, await self._directories.get("python", python), read_only=True
            )
            .with_mounted_directory(places.PROGRAM, code.with_new_file("request.json", text))
            .with_mounted_directory(places.RESULT, self._dag.directory())
        )

    async def with_settings(
        self, container: dagger.Container, name: str, secrets: Mapping[str, str]
    ) -> dagger.Container:
        """Mount the client's network settings and a step's secrets, as one Dagger secret."""
        variables = network.proxies() | network.mirrors()
        original = {**variables, **secrets}
        reached = {key: await self._session.reach(value) for key, value in original.items()}
        # If no_proxy exempts a server from the proxy, it must exempt that server's tunnel too.
        for key in (key for key in variables if key.lower() == "no_proxy"):
            for variable, value in original.items():
                if value != reached[variable] and (urlsplit(value).hostname or "") in original[key]:
                    reached[key] += f",{urlsplit(reached[variable]).hostname}"
        ca_file = network.ca_file()
        settings = Settings(
            variables={key: reached[key] for key in variables},
            certificates=ca_file and Path(ca_file).read_text("utf-8", "ignore"),
            secrets={key: reached[key] for key in secrets},
        )
        secret = await self._session.secret(name, settings.model_dump_json())
        return container.with_mounted_secret(places.SETTINGS, secret).with_mounted_temp(
            places.MEMORY
        )

    async def run(
        self, container: dagger.Container, name: str, title: str, monitor: Monitor
    ) -> tuple[dagger.Container, Result]:
        """Run an agent, unless Dagger has cached its result. `name` is the name of its journal.

        Dagger shows a command by its arguments, so the agent gets `title` as those.
        """
        with plumbing():
            session = await self._session.secret("session", self._session.name)
            container = self._shared(container).with_mounted_secret(places.SESSION, session)
            container = await container.with_entrypoint(START).sync()
        events = _Events(monitor)
        async with while_running(lambda: self._follow(name, events)):
            done = await container.with_exec(title.split(), use_entrypoint=True).sync()
        with plumbing():
            text = await done.file(f"{places.RESULT}/result.json").contents()
            if (result := Result.model_validate(json.loads(text))).session == self._session.name:
                text = await done.file(f"{places.RESULT}/events").contents()
                events.replay(text[events.offset :])
        return done, result

    async def _follow(self, name: str, events: "_Events") -> None:
        """Poll a running agent's journal, less and less often, since a poll starts a container."""
        start = time.monotonic()
        while self._session.follows_steps:
            await anyio.sleep(min(1 + (time.monotonic() - start) / 10, _LONGEST_PAUSE))
            follower = self._shared(await self.add(await self.bare(), "follow", None))
            words = [f"{self._session.name}-{name}", str(events.offset), uuid.uuid4().hex]
            poll = follower.with_exec([*START, *words], redirect_stdout="/events")
            try:
                events.replay(await poll.file("/events").contents())
            except dagger.QueryError:
                # Lost progress must not fail the step. The other events arrive at its end.
                return

    def _shared(self, container: dagger.Container) -> dagger.Container:
        return container.with_mounted_cache(
            places.SHARED, self._dag.cache_volume("gpuwheel.shared")
        )


def with_steps(dag: dagger.Client, container: dagger.Container) -> dagger.Container:
    """Mount the store of the steps' results."""
    return container.with_mounted_cache(places.STEPS, dag.cache_volume("gpuwheel.steps"))


def with_downloads(dag: dagger.Client, container: dagger.Container) -> dagger.Container:
    """Mount the store of the toolchains' packages."""
    return container.with_mounted_cache(places.DOWNLOADS, dag.cache_volume("gpuwheel.downloads"))


class _Events:
    """Replays a journal to a monitor. It is ASCII, so a text offset is also a byte offset."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self.offset = monitor, 0

    def replay(self, text: str) -> None:
        self.offset += len(text)
        for method, *arguments in map(json.loads, text.splitlines()):
            (LOG.warning if method == "damage" else getattr(self._monitor, method))(*arguments)
