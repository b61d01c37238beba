"""The client's side of a Dagger connection: it sends files and secrets, and opens tunnels."""

import ipaddress
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

import dagger
from anyio.to_thread import run_sync
from dagger import telemetry

from gpuwheel.base.concurrency import Once
from gpuwheel.base.immutable import digest_of
from gpuwheel.base.network import redact
from gpuwheel.engines.file_locks import free_slot
from gpuwheel.engines.store import EPOCH, Manifest, Store, remove_folder
from gpuwheel.errors import EngineError


class Session:
    """A connection from a program on the user's machine."""

    #: Whether the client shows a running step's output. In a module, Dagger's display shows it.
    follows_steps = True

    def __init__(self, client: dagger.Client) -> None:
        self.dag, self.name = client, uuid.uuid4().hex
        self._tunnels: Once[str] = Once()

    async def upload(self, store: Store, manifest: Manifest) -> dagger.Directory:
        """Send a tree to the engine, which identifies it by its content from then on."""
        with self._upload_folder(store, manifest) as folder:
            try:
                await run_sync(_lay_out, store, manifest, folder)
                return await self._send(folder)
            finally:
                remove_folder(folder)

    async def send_file(self, file: Path) -> dagger.File:
        """Return one of the client's files, which the engine reads when it needs it."""
        return self.dag.host().file(str(file.resolve()), no_cache=True)

    async def secret(self, name: str, text: str) -> dagger.Secret:
        """Return a secret whose name, and not its text, enters Dagger's cache keys."""
        return self.dag.set_secret(f"gpuwheel-{name}", text)

    async def reach(self, url: str) -> str:
        """Return the URL by which containers reach `url`. A loopback server gets a tunnel."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or 80
            is_loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
        except ValueError:
            return url
        # An https server gets no tunnel, since its certificate would not match the tunnel's name.
        if not is_loopback or parts.scheme == "https":
            return url

        async def open_tunnel() -> str:
            forward = dagger.PortForward(backend=port, frontend=port)
            service = await self.dag.host().service([forward], host=host).start()
            return await service.hostname()

        login, at, _ = parts.netloc.rpartition("@")
        alias = await self._tunnels.get(f"{host}:{port}", open_tunnel)
        return parts._replace(netloc=f"{login}{at}{alias}:{port}").geturl()

    def _upload_folder(self, store: Store, manifest: Manifest) -> AbstractContextManager[Path]:
        """Reserve the folder in which a tree is written before it is sent."""
        # Dagger sends only the files whose size or time has changed since it last saw a folder.
        # So trees with the same top-level names reuse one folder, and `_lay_out` derives each
        # file's time from its hash.
        top_level = digest_of(sorted({path.partition("/")[0] for path in manifest}))
        return free_slot(store.root / "uploads", top_level[:16])

    async def _send(self, folder: Path) -> dagger.Directory:
        return await self.dag.host().directory(str(folder), no_cache=True).sync()


class ModuleSession(Session):
    """The connection of a Dagger module's function, which has no access to the user's machine."""

    follows_steps = False

    def __init__(self, client: dagger.Client) -> None:
        super().__init__(client)
        self._secrets = Path(tempfile.mkdtemp(dir="/dev/shm"))

    async def send_file(self, file: Path) -> dagger.File:
        # A function can send only what lies below its working folder.
        (folder := Path(f"upload-{uuid.uuid4().hex}")).mkdir()
        try:
            await run_sync(shutil.copyfile, file, folder / "file")
            return (await self._send(folder)).file("file")
        finally:
            remove_folder(folder)

    async def secret(self, name: str, text: str) -> dagger.Secret:
        # `set_secret` would tie every step's key to the digest of the module's own source.
        (file := self._secrets / digest_of(name, text)).write_text(text, "utf-8")
        return self.dag.secret(f"file://{file}", cache_key=f"gpuwheel-{name}")

    async def reach(self, url: str) -> str:
        return url

    def _upload_folder(self, store: Store, manifest: Manifest) -> AbstractContextManager[Path]:
        return nullcontext(Path(f"upload-{uuid.uuid4().hex}"))

    async def _send(self, folder: Path) -> dagger.Directory:
        with plumbing():
            return await self.dag.current_module().workdir(str(folder)).sync()


def _lay_out(store: Store, manifest: Manifest, folder: Path) -> None:
    """Write a tree for uploading, with modes that do not depend on the umask."""
    remove_folder(folder)
    store.lay_out(manifest, folder, share=False)
    for path, entry in manifest.items():
        if entry.kind != "link":
            time = EPOCH * 10**9 + int(entry.value[:14], 16)
            os.utime(folder / path, ns=(time, time))
    for parent, _, _ in os.walk(folder):
        Path(parent).chmod(0o755)


def cause_of(error: dagger.DaggerError) -> str:
    """Return the message of a Dagger error, without its trace ID or any credentials."""
    words = [str(error).partition(" [traceparent:")[0].strip()]
    words += error.stderr.strip().splitlines()[-1:] if isinstance(error, dagger.ExecError) else []
    return redact(": ".join(words).rstrip("."))


@contextmanager
def plumbing() -> Iterator[None]:
    """Keep the calls that only prepare a step out of Dagger's display, unless it is verbose."""
    attributes = dict.fromkeys(("dagger.io/ui.internal", "dagger.io/ui.encapsulate"), True)
    with telemetry.get_tracer().start_as_current_span("prepare", attributes=attributes):
        yield


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turn the exceptions of Dagger's SDK into `EngineError`."""
    try:
        yield
    except dagger.DaggerError as error:
        if isinstance(error, dagger.QueryError):
            raise EngineError(f"The Dagger engine reports: {cause_of(error)}.") from None
        raise EngineError(
            "The connection to the Dagger engine was lost.",
            "Check that the engine is running, and run the same command again.",
        ) from None
