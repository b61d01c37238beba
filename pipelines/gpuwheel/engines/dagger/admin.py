"""Administers the caches that gpuwheel keeps in Dagger volumes, which Dagger cannot export."""

import json
import uuid
from pathlib import Path

import dagger

from gpuwheel.engines.dagger.agent import places
from gpuwheel.engines.dagger.agent.messages import reported_error
from gpuwheel.engines.dagger.agents import START, Agents, with_downloads, with_steps
from gpuwheel.engines.dagger.session import Session, engine_errors
from gpuwheel.engines.store import temporary_file
from gpuwheel.engines.values import Transfer, Usage

#: Dagger cannot list its volumes, so this repeats every name that a step uses in `caches`.
VOLUMES = ("ccache", "memos", "shaders")


class DaggerAdmin:
    """Runs `StoreAdmin` inside the Dagger engine, through the `admin` agent."""

    def __init__(self, session: Session, agents: Agents) -> None:
        self._session, self._dag, self._agents = session, session.dag, agents

    async def measure(self) -> Usage:
        return Usage.model_validate_json((await self._call("measure"))[0])

    async def prune(self, max_bytes: int) -> Usage:
        return Usage.model_validate_json((await self._call("prune", max_bytes))[0])

    async def save(self, file: Path, max_bytes: int) -> Transfer:
        transfer, archive = await self.archive(max_bytes)
        with engine_errors(), temporary_file(file.parent) as (stream, partial):
            stream.close()
            await archive.export(str(partial.absolute()))
            partial.chmod(0o644)
            partial.replace(file)
        return transfer

    async def load(self, file: Path, name: str) -> Transfer:
        return await self.take(await self._session.send_file(file), name)

    async def archive(self, max_bytes: int) -> tuple[Transfer, dagger.File]:
        """Write an archive, and return it as a file that is still in the engine."""
        answer, container = await self._call("save", max_bytes)
        return Transfer.model_validate_json(answer), container.file(places.ARCHIVE)

    async def take(self, file: dagger.File, name: str) -> Transfer:
        """Import an archive that is already in the engine."""
        return Transfer.model_validate_json((await self._call("load", name, file=file))[0])

    async def results(self) -> set[str]:
        """Return the keys of the step results that the volume has."""
        return set(json.loads((await self._call("results"))[0]))

    async def _call(
        self, method: str, *arguments: object, file: dagger.File | None = None
    ) -> tuple[str, dagger.Container]:
        # A volume's content is not part of Dagger's cache key, so a random value stops Dagger from
        # answering with an earlier call's result.
        request = {"method": method, "arguments": arguments, "call": uuid.uuid4().hex}
        with engine_errors():
            agent = await self._agents.add(await self._agents.bare(), "admin", request)
            agent = with_downloads(self._dag, with_steps(self._dag, agent))
            for name in VOLUMES:
                volume = self._dag.cache_volume(f"gpuwheel-{name}")
                agent = agent.with_mounted_cache(f"{places.STEPS}/v1/volumes/{name}", volume)
            if file:
                agent = agent.with_mounted_file(places.ARCHIVE, file)
            try:
                done = await agent.with_exec(START).sync()
            except dagger.ExecError as error:
                if reported := reported_error(error.stderr):
                    raise reported from None
                raise
            return await done.file(f"{places.RESULT}/answer.json").contents(), done
