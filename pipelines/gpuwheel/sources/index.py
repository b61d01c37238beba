"""Finds the sdist of `name==version` on the package index."""

from urllib.parse import urlsplit

from anyio.to_thread import run_sync
from packaging.utils import InvalidSdistFilename, parse_sdist_filename

from gpuwheel.engines.protocol import Locate
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import File
from gpuwheel.errors import DownloadError, HashMismatchError, UsageError
from gpuwheel.frozen import digest_of
from gpuwheel.network import NETWORK_HINT, ca_file, index_url, redact
from gpuwheel.sources.spec import Release


async def find_sdist(release: Release, sha256: str | None, store: Store) -> tuple[File, Locate]:
    """Return the release's sdist. A release never changes, so the index is asked only once."""
    key = digest_of("release", str(release), sha256 or redact(index_url() or ""))
    url: str | None = None

    async def ask() -> tuple[File, str]:
        return await run_sync(_ask_index, release, sha256, abandon_on_cancel=True)

    if known := store.recall(key):
        file = File.model_validate(known)
    else:
        file, url = await ask()
        store.remember(key, file.model_dump())

    async def locate() -> str:
        return url or (await ask())[1]

    return file, locate


def _ask_index(release: Release, pinned: str | None) -> tuple[File, str]:
    import pypi_simple  # Slow to import, and a cached build never gets here.
    import requests

    endpoint = index_url() or pypi_simple.PYPI_SIMPLE_ENDPOINT
    try:
        with pypi_simple.PyPISimple(endpoint) as client:
            client.s.verify = ca_file() or True
            packages = client.get_project_page(release.name, timeout=60).packages
    except pypi_simple.NoSuchProjectError:
        message = f"The package index has no project '{release.name}'."
        raise UsageError(message, "Check the spelling.") from None
    except (requests.RequestException, ValueError) as error:
        message = redact(f"Could not ask {endpoint} about {release.name}: {type(error).__name__}.")
        raise DownloadError(message, NETWORK_HINT) from None

    sdists = {}
    for package in packages:
        try:
            sdists[parse_sdist_filename(package.filename)[1]] = package
        except InvalidSdistFilename:
            continue
    if (sdist := sdists.get(release.version)) is None:
        newest = ", ".join(map(str, sorted(sdists, reverse=True)[:5]))
        hint = f"The newest with one: {newest}." if sdists else "Give the project's git URL."
        raise UsageError(f"The package index has no sdist of {release}.", hint)
    listed = sdist.digests.get("sha256")
    if pinned and listed and pinned != listed:
        raise HashMismatchError(sdist.filename, pinned, listed)
    if not (sha256 := pinned or listed):
        raise UsageError(f"The index gives no sha256 for {sdist.filename}.", "Add --sha256 HASH.")
    # As pip does, log in for a file that is on the index's own server.
    file, server = urlsplit(sdist.url), urlsplit(endpoint).netloc
    url = file._replace(netloc=server).geturl() if server.endswith(f"@{file.netloc}") else sdist.url
    return File(name=sdist.filename, sha256=sha256), url
