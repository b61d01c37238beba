"""The messages that the client and an agent exchange."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, NoReturn, TextIO

from gpuwheel.base.immutable import Frozen, digest_of
from gpuwheel.engines.dagger.agent.places import MEMORY, PROGRAM, RESULT, SESSION, SETTINGS, SHARED
from gpuwheel.engines.protocol import Monitor
from gpuwheel.engines.store import Manifest
from gpuwheel.engines.values import Step
from gpuwheel.errors import GpuwheelError, UsageError

_STALE_SECONDS = 2 * 24 * 3600


class Settings(Frozen):
    """The client's mirror, proxies and CA, and a step's secrets."""

    variables: dict[str, str]
    certificates: str | None
    secrets: dict[str, str]


class Result(Frozen):
    """How an agent's work ended."""

    #: The name of the session for which the agent ran. A session with another name has got this
    #: result from Dagger's cache.
    session: str
    exit_code: int = 0
    files: Manifest = {}  # noqa: RUF012
    #: Whether the files came from gpuwheel's own store of results, so that the step did not run.
    recalled: bool = False


def read_request() -> Any:
    """Return what the client asks of this agent."""
    return json.loads(Path(PROGRAM, "request.json").read_bytes())


def adopt_settings() -> dict[str, str]:
    """Apply the client's network settings to this process, and return the step's secrets."""
    if not Path(SETTINGS).exists():
        return {}
    settings = Settings.model_validate_json(Path(SETTINGS).read_bytes())
    for name in settings.variables:
        # The Dagger engine sets its own proxy variables, in both upper and lower case.
        os.environ.pop(name.swapcase(), None)
    os.environ.update(settings.variables)
    if settings.certificates:
        (file := Path(MEMORY, "certificates.pem")).write_text(settings.certificates)
        os.environ["SSL_CERT_FILE"] = str(file)
    return settings.secrets


def requested_step(request: Any) -> Step:
    """Return the step in a request, with its secrets. This also adopts the client's settings."""
    return Step.model_validate({**request["step"], "name": "", "secrets": adopt_settings()})


def stored_key(step: Step) -> str:
    """Return the key of a step's result in the volume of results."""
    return digest_of("dagger", step.key)


def exit_with(error: GpuwheelError) -> NoReturn:
    """End an agent, with the error as a last line of JSON that `reported_error` can read."""
    sys.exit(json.dumps({"error": error.message, "hint": error.hint, "exit_code": error.exit_code}))


def reported_error(stderr: str) -> GpuwheelError | None:
    """Return the error that an agent gave to `exit_with`, or None if it failed in another way."""
    if not (last_line := stderr.strip().rpartition("\n")[2]).startswith('{"error"'):
        return None
    fields = json.loads(last_line)
    kind = UsageError if fields["exit_code"] == UsageError.exit_code else GpuwheelError
    return kind(fields["error"], fields["hint"])


class Journal(Monitor):
    """A monitor that writes each call as a line of JSON, which the client can read at once."""

    def __init__(self, name: str) -> None:
        self._session = Path(SESSION).read_text()
        self._path = Path(SHARED, f"{self._session}-{name}.events")
        for old in Path(SHARED).glob("*.events"):
            try:
                if time.time() - old.stat().st_mtime > _STALE_SECONDS:
                    old.unlink()
            except FileNotFoundError:
                pass  # The agent that wrote this file has just finished.
        self._file: TextIO = self._path.open("w", 1)
        self._reported = 0.0

    def line(self, text: str) -> None:
        print(text, flush=True)
        self._write("line", text)

    def downloaded(self, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._reported > 1:
            self._reported = time.monotonic()
            self._write("downloaded", done, total)

    def waiting(self, reason: str) -> None:
        print(f"waiting: {reason}", flush=True)
        self._write("waiting", reason)

    def damage(self, text: str) -> None:
        """Pass on a report of damage in one of the engine's volumes."""
        self._write("damage", text)

    def finish(
        self, exit_code: int = 0, files: Manifest | None = None, *, recalled: bool = False
    ) -> None:
        """Write the result and all the events to the folder that the client reads."""
        self._file.close()
        Path(RESULT, "events").write_bytes(self._path.read_bytes())
        self._path.unlink()
        result = Result(
            session=self._session, exit_code=exit_code, files=files or {}, recalled=recalled
        )
        Path(RESULT, "result.json").write_text(json.dumps(result.model_dump()))

    def _write(self, *event: object) -> None:
        self._file.write(f"{json.dumps(event)}\n")
