"""Downloads a file and checks its hash."""

import functools
import hashlib
import ssl
from collections.abc import Callable
from pathlib import Path

import anyio
import httpx

from gpuwheel.engines.store import temporary_file
from gpuwheel.engines.values import File
from gpuwheel.errors import DownloadError, HashMismatchError, UsageError
from gpuwheel.network import NETWORK_HINT, ca_file, redact

_PAUSES = (0.5, 2.0, None)
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


async def download(
    file: File, url: str, destination: Path, progress: Callable[[int, int], None]
) -> None:
    """Put `file` at `destination`, trying three times where the fault may pass."""
    for pause in _PAUSES:
        try:
            return await _download_once(file, url, destination, progress)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            cause, passing = f"the server answered {status}", status in _PASSING_STATUSES
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause, passing = str(error) or type(error).__name__, True
        if pause is None or not passing:
            break
        await anyio.sleep(pause)
    raise DownloadError(redact(f"Could not download {url}: {cause}."), NETWORK_HINT)


async def _download_once(
    file: File, url: str, destination: Path, progress: Callable[[int, int], None]
) -> None:
    digest = hashlib.sha256()
    # Some servers label a .tar.gz as gzip-encoded. The hash is that of the bytes as they are sent.
    headers = {"Accept-Encoding": "identity"}
    async with (
        httpx.AsyncClient(verify=_tls(ca_file()), follow_redirects=True, timeout=120) as client,
        client.stream("GET", url, headers=headers) as response,
    ):
        response.raise_for_status()
        total = int(response.headers.get("Content-Length", 0))
        with temporary_file(destination.parent.parent) as (output, partial):
            async for chunk in response.aiter_raw():
                digest.update(chunk)
                output.write(chunk)
                progress(response.num_bytes_downloaded, total)
            output.close()
            if digest.hexdigest() != file.sha256:
                raise HashMismatchError(file.name, file.sha256, digest.hexdigest())
            destination.parent.mkdir(exist_ok=True)
            partial.chmod(0o444)
            partial.replace(destination)


@functools.cache
def _tls(cafile: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=cafile) if cafile else httpx.create_ssl_context()
    except ssl.SSLError:
        raise UsageError(f"The CA file {cafile} holds no PEM certificate.", NETWORK_HINT) from None
