"""Connects to a Dagger engine: by default, the one that Dagger's own variables name."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from urllib.parse import urlsplit

import anyio
import dagger
import psutil
from packaging.version import InvalidVersion, Version

from gpuwheel.base.concurrency import while_running
from gpuwheel.base.network import redact
from gpuwheel.engines.dagger.session import Session, cause_of, engine_errors
from gpuwheel.errors import EngineError

OLDEST_ENGINE = Version("0.21")
_SHUTDOWN_SECONDS = 10
_CLI, _RUNNER = "_EXPERIMENTAL_DAGGER_CLI_BIN", "_EXPERIMENTAL_DAGGER_RUNNER_HOST"
_SESSION = "DAGGER_SESSION_PORT"
_HINT = (
    f"Start Docker or Podman, or set {_RUNNER} to the address of a running engine,"
    " such as tcp://HOST:PORT."
)


@asynccontextmanager
async def connect(host: str | None = None) -> AsyncIterator[Session]:
    """Join the session of `dagger run`, or else start one through Dagger's command line.

    With `host`, it is a new session on the engine at that address.
    """
    if host or _SESSION not in os.environ:
        await _require_listener(host)
        # Otherwise the SDK would download its own `dagger`, which starts a second engine with an
        # empty cache.
        if installed := shutil.which("dagger"):
            os.environ.setdefault(_CLI, installed)
    stack, before = AsyncExitStack(), psutil.Process().children()
    started: list[psutil.Process] = []

    async def stop_waiting() -> None:
        # If the engine has died, Dagger's command line takes five minutes to exit.
        await anyio.sleep(_SHUTDOWN_SECONDS)
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    try:
        try:
            # The SDK's retries would wait without end for an engine that has died.
            connection = dagger.Connection(dagger.Config(retry=None))
            with _variables_for(host) if host else nullcontext():
                client = await stack.enter_async_context(connection)
        except dagger.DaggerError as error:
            cause = cause_of(error).splitlines()[-1].removeprefix("Error: ")
            raise EngineError(f"Could not connect to a Dagger engine: {cause}.", _HINT) from None
        started += set(psutil.Process().children()).difference(before)
        with engine_errors():
            _require_version(await client.version())
        yield Session(client)
    finally:
        # If the engine has died, closing fails too, but that error has already been reported.
        with suppress(dagger.DaggerError), anyio.CancelScope(shield=True):
            async with while_running(stop_waiting):
                await stack.aclose()


@contextmanager
def _variables_for(host: str) -> Iterator[None]:
    """The SDK takes an engine's address from nowhere but this process's variables."""
    before = {name: os.environ.pop(name) for name in (_RUNNER, _SESSION) if name in os.environ}
    os.environ[_RUNNER] = host
    try:
        yield
    finally:
        del os.environ[_RUNNER]
        os.environ.update(before)


async def _require_listener(host: str | None) -> None:
    """Fail at once if nothing listens for the engine. Dagger would keep trying for ten minutes."""
    address = host or os.environ.get(_RUNNER, "")
    try:
        parts = urlsplit(address)
        with anyio.fail_after(20):
            if parts.scheme == "tcp":
                await (await anyio.connect_tcp(parts.hostname or "", parts.port or 0)).aclose()
            elif parts.scheme == "unix":
                await (await anyio.connect_unix(parts.path)).aclose()
    except (OSError, ValueError):
        origin = "--engine-host" if host else _RUNNER
        raise EngineError(
            f"No Dagger engine answers at {redact(address)}.", f"Start it, or correct {origin}."
        ) from None


def _require_version(text: str) -> None:
    with suppress(InvalidVersion):  # A development build may have any name.
        if Version(text.partition("-")[0]) < OLDEST_ENGINE:
            raise EngineError(
                f"The Dagger engine is {text}, and gpuwheel needs {OLDEST_ENGINE} or later.",
                "Upgrade Dagger.",
            )
