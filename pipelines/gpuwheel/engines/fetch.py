"""Downloads files and checks their hashes, and lists a project's files on the package index."""

import functools
import hashlib
import html
import re
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from gpuwheel.base.network import NETWORK_HINT, ca_file, index_url, with_login
from gpuwheel.engines.protocol import SILENT, Monitor
from gpuwheel.engines.retries import with_retries
from gpuwheel.engines.store import temporary_file
from gpuwheel.engines.values import File
from gpuwheel.errors import HashMismatchError, UsageError


class IndexFile(NamedTuple):
    name: str
    url: str
    #: It is empty if the index does not give it.
    sha256: str


async def download(
    file: File,
    url: str,
    destination: Path,
    progress: Callable[[int, int], None],
    monitor: Monitor = SILENT,
    *,
    throttles: bool = False,
) -> None:
    """Download `file` to `destination`. After a transient error, only the rest is asked for."""
    with temporary_file(destination.parent.parent) as (output, partial):
        transfer = _Transfer(url, output, progress)
        await with_retries(url, transfer.go_on, monitor, throttles=throttles, reached=output.tell)
        output.close()
        if transfer.digest.hexdigest() != file.sha256:
            raise HashMismatchError(file.name, file.sha256, transfer.digest.hexdigest())
        destination.parent.mkdir(exist_ok=True)
        partial.chmod(0o444)
        partial.replace(destination)


async def get(url: str) -> bytes:
    """Return what is at `url`."""

    async def once() -> bytes:
        async with client() as http:
            return (
                (await http.get(url, headers={"Accept": "text/html, */*;q=0.1"}))
                .raise_for_status()
                .content
            )

    return await with_retries(url, once)


async def index_files(project: str, index: str | None = None) -> list[IndexFile]:
    """Return a project's files on an index, which defaults to the user's package index."""
    # The page is parsed by hand, because the Dagger agent's Python does not have pypi-simple.
    page = f"{(index or index_url() or 'https://pypi.org/simple').rstrip('/')}/{project}/"
    links = re.findall(r"""href=["']([^"'#]+)(?:#sha256=(\w{64}))?""", (await get(page)).decode())
    urls = [
        (with_login(urljoin(page, html.unescape(link)), page), sha256) for link, sha256 in links
    ]
    return [
        IndexFile(unquote(urlsplit(url).path.rpartition("/")[2]), url, sha256)
        for url, sha256 in urls
    ]


class _Transfer:
    """One file's download, which each attempt takes up where the last broke off."""

    def __init__(self, url: str, output: IO[bytes], progress: Callable[[int, int], None]) -> None:
        self._url, self._output, self._progress = url, output, progress
        self.digest = hashlib.sha256()

    async def go_on(self) -> None:
        # Some servers label a .tar.gz as gzip-encoded. The hash is that of the bytes as they are
        # sent.
        headers, start = {"Accept-Encoding": "identity"}, self._output.tell()
        headers |= {"Range": f"bytes={start}-"} if start else {}
        async with client() as http, http.stream("GET", self._url, headers=headers) as response:
            status, span = response.status_code, response.headers.get("Content-Range", "")
            if start and status in {206, 416} and not span.startswith(f"bytes {start}-"):
                self._start_over()
                raise httpx.HTTPError("the server did not send the rest of the file")
            response.raise_for_status()
            if status != 206:
                self._start_over()
            length = int(response.headers.get("Content-Length", 0))
            total = length and self._output.tell() + length
            async for chunk in response.aiter_raw():
                self.digest.update(chunk)
                self._output.write(chunk)
                self._progress(self._output.tell(), total)

    def _start_over(self) -> None:
        self.digest = hashlib.sha256()
        self._output.seek(0)
        self._output.truncate()


def client() -> httpx.AsyncClient:
    """Return a client with the user's CA and proxies."""
    return httpx.AsyncClient(verify=_tls(ca_file()), follow_redirects=True, timeout=120)


@functools.cache
def _tls(cafile: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=cafile) if cafile else httpx.create_ssl_context()
    except ssl.SSLError:
        raise UsageError(f"The CA file {cafile} holds no PEM certificate.", NETWORK_HINT) from None
