"""Installs a Python on an empty Dagger engine, without using an image registry.

The client uploads a minimal root file system, called the seed. The micromamba in the seed then
downloads the Python on the engine's side.
"""

import json
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import certifi
import dagger
from anyio.to_thread import run_sync

from gpuwheel.base import network
from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.dagger.agent import places
from gpuwheel.engines.dagger.session import Session, cause_of
from gpuwheel.engines.download_cache import Downloads
from gpuwheel.engines.lockfile import load_lock
from gpuwheel.engines.protocol import Monitor
from gpuwheel.engines.store import Manifest, Store
from gpuwheel.engines.values import Package
from gpuwheel.errors import DownloadError

SUBDIR, PLATFORM = "linux-64", dagger.Platform("linux/amd64")

_GLIBC = ("libc", "libdl", "libm", "libnss_dns", "libnss_files", "libpthread", "libresolv", "librt")
_PACKAGES = f"{places.PYTHON}/lib/python3.12/site-packages"
_LIBRARIES = "x86_64-conda-linux-gnu/sysroot/lib64"
#: The files that the seed takes from each package.
_SEED = {
    "micromamba": ["bin/micromamba"],
    "sysroot_linux-64": [
        f"{_LIBRARIES}/{name}.so.[0-9]" for name in (*_GLIBC, "libutil", "ld-linux-x86-64")
    ],
}


async def seed(store: Store, downloads: Downloads, monitor: Monitor) -> Manifest:
    """Return a root with glibc and micromamba in `lib64`. It is all that the client uploads."""
    locked = load_lock("dagger", SUBDIR).environment("seed").packages
    packages = [package for package in locked if package.package_name in _SEED]
    key = digest_of("seed", _SEED, [package.sha256 for package in packages])
    if manifest := await run_sync(store.recall_intact, key):
        return manifest
    archives = await downloads.packages(packages, monitor)
    return await run_sync(store.derive, key, lambda: _extract(archives, store))


async def install_python(session: Session, container: dagger.Container) -> dagger.Directory:
    """Return the agents' Python, which the engine downloads and installs by itself."""
    packages = load_lock("dagger", SUBDIR).environment("agent").packages
    channels = {
        name: network.channel_url(name) for name in {package.channel for package in packages}
    }
    reached = {name: await session.reach(url) for name, url in channels.items()}
    urls = [
        f"{reached[package.channel]}/{package.name}#sha256:{package.sha256}" for package in packages
    ]
    settings: dict[str, object] = {"ssl_verify": "/certificates.pem"}
    address = urlsplit(channels[packages[0].channel])
    proxies = urllib.request.getproxies_environment()
    if urllib.request.proxy_bypass_environment(address.netloc.rpartition("@")[2]):  # type: ignore[attr-defined]
        proxies = {}
    if proxy := proxies.get(address.scheme) or proxies.get("all"):
        settings["proxy_servers"] = {address.scheme: await session.reach(proxy)}
    secrets = {
        "explicit.txt": "\n".join(["@EXPLICIT", *urls, ""]),
        "settings.yaml": json.dumps(settings),
        "certificates.pem": Path(network.ca_file() or certifi.where()).read_text("utf-8", "ignore"),
    }
    for name, text in secrets.items():
        container = container.with_mounted_secret(f"/{name}", await session.secret(name, text))
    install = ["install", "--yes", "--no-pyc", "--prefix", places.PYTHON]
    container = (
        # The list of URLs is a secret, since a mirror's URL may hold a login. Secrets are not part
        # of Dagger's cache key, so this digest represents the list there.
        container.with_env_variable("PACKAGES", digest_of([package.sha256 for package in packages]))
        .with_env_variable("HOME", "/tmp")
        .with_env_variable("MAMBA_ROOT_PREFIX", "/tmp/mamba")
        # micromamba writes the URLs into both of these folders, so they are kept in memory.
        .with_mounted_temp("/tmp")
        .with_mounted_temp(f"{places.PYTHON}/conda-meta")
        .with_exec(
            ["/lib64/micromamba", "--rc-file=/settings.yaml", *install, "--file=/explicit.txt"]
        )
        # micromamba could compile the bytecode only with a shell, which the seed lacks.
        .with_exec([f"{places.PYTHON}/bin/python", "-m", "compileall", "-q", _PACKAGES])
    )
    try:
        return await container.directory(places.PYTHON).sync()
    except dagger.ExecError as error:
        cause = " ".join(" ".join(error.stderr.strip().splitlines()[-4:]).split()) or cause_of(
            error
        )
        raise DownloadError(
            network.redact(f"The Dagger engine could not download gpuwheel's own Python: {cause}"),
            network.NETWORK_HINT,
        ) from None


def _extract(archives: dict[Package, Path], store: Store) -> Manifest:
    from rattler import package_streaming  # rattler is slow to import, and this runs only once.

    manifest = {}
    for package, archive in archives.items():
        with tempfile.TemporaryDirectory() as folder:
            package_streaming.extract(archive, Path(folder))
            for pattern in _SEED[package.package_name]:
                (file,) = Path(folder).glob(pattern)
                manifest[f"lib64/{file.name}"] = store.add_path(file.resolve())
    return manifest
