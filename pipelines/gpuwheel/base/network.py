"""The user's mirrors, proxies and CA file. None of them enters a cache key or a record."""

import configparser
import os
import re
import ssl
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from gpuwheel.base import shared_cache
from gpuwheel.base.credentials import SECRET_VARIABLE
from gpuwheel.base.credentials import redact as redact
from gpuwheel.errors import UsageError

NETWORK_HINT = (
    "Check the network. To use a mirror, set CONDA_CHANNEL_ALIAS, PIP_INDEX_URL,"
    " GPUWHEEL_DEBIAN_MIRROR or GPUWHEEL_TORCH_INDEX. To use a proxy, set HTTPS_PROXY, and for a"
    " private CA, SSL_CERT_FILE."
)

REMOTE_CACHE_VARIABLE = "GPUWHEEL_REMOTE_CACHE"
CHANNEL_VARIABLE = "CONDA_CHANNEL_ALIAS"
DEBIAN_VARIABLE, _SNAPSHOT_VARIABLE = "GPUWHEEL_DEBIAN_MIRROR", "GPUWHEEL_DEBIAN_SNAPSHOT"
TORCH_INDEX, TORCH_VARIABLE = "https://download.pytorch.org/whl", "GPUWHEEL_TORCH_INDEX"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT")
INDEX_VARIABLE = "PIP_INDEX_URL"
_INDEX_VARIABLES = (INDEX_VARIABLE, "UV_DEFAULT_INDEX", "UV_INDEX_URL")


def channel_url(channel: str) -> str:
    """Return the address of a conda channel, under `CONDA_CHANNEL_ALIAS` if that is set."""
    if alias := os.environ.get(CHANNEL_VARIABLE):
        return f"{alias.rstrip('/')}/{channel}"
    import rattler  # rattler is slow to import, and a cached build never gets here.

    name, _, subdir = channel.partition("/")
    return f"{rattler.Channel(name).base_url}{subdir}".rstrip("/")


def debian_url() -> str:
    """Return the address of the Debian archive, or of the user's mirror."""
    return (os.environ.get(DEBIAN_VARIABLE) or "https://deb.debian.org/debian").rstrip("/")


def snapshot_url() -> str:
    """Return the address of the archive that keeps every file that Debian has ever had."""
    return (os.environ.get(_SNAPSHOT_VARIABLE) or "https://snapshot.debian.org").rstrip("/")


def torch_index_url() -> str:
    """Return the address below which PyTorch has an index for each build, or the user's mirror."""
    return (os.environ.get(TORCH_VARIABLE) or TORCH_INDEX).rstrip("/")


def mirrors() -> dict[str, str]:
    """Return the variables that make another process use the same mirrors as this one."""
    names = (CHANNEL_VARIABLE, DEBIAN_VARIABLE, _SNAPSHOT_VARIABLE, TORCH_VARIABLE)
    chosen = {name: os.environ.get(name) for name in names} | {INDEX_VARIABLE: index_url()}
    return {name: value for name, value in chosen.items() if value}


def index_url() -> str | None:
    """Return the package index that the user chose for pip or uv, if any."""
    return _first_set(_INDEX_VARIABLES) or _pip_setting("index-url")


def with_variables(urls: Iterable[str]) -> dict[str, str]:
    """Return the value of each `${GPUWHEEL_*}` variable that these URLs use for a login."""
    names = [name for url in urls for name in SECRET_VARIABLE.findall(url)]
    for name in (name for name in names if name in shared_cache.VARIABLES):
        raise UsageError(
            f"extra-index uses the variable {name}, which is for the cache's server alone.",
            "Give the index a variable of its own.",
        )
    for name in (name for name in names if not os.environ.get(name)):
        raise UsageError(f"extra-index uses the variable {name}, which is not set.", "Set it.")
    return {name: os.environ[name].strip() for name in names}


def remote_cache() -> str | None:
    """Return the user's server for the compiler cache, in the form of ccache's `remote_storage`."""
    if not (setting := " ".join(os.environ.get(REMOTE_CACHE_VARIABLE, "").split())):
        return None
    if not (scheme := re.match(r"(?i)(http|redis)://[^\s/|]", setting)):
        raise UsageError(
            f"{REMOTE_CACHE_VARIABLE} is not an http:// or redis:// address, as ccache needs.",
            "For a server with TLS, run a tunnel to it. For a folder, use `gpuwheel cache export`.",
        )
    return scheme[1].lower() + setting[scheme.end(1) :]


def require_valid_caches() -> None:
    """Reject a bad setting for the compiler's server or the shared cache."""
    remote_cache()
    shared_cache.shared_cache_settings()


def with_login(url: str, index: str) -> str:
    """Add the index's login to a file's URL if both are on the same server, as pip does."""
    file, server = urlsplit(url), urlsplit(index).netloc
    return file._replace(netloc=server).geturl() if server.endswith(f"@{file.netloc}") else url


def ca_file() -> str | None:
    """Return the user's bundle of CA certificates, or else the system's, if there is one."""
    chosen = (*map(os.environ.get, CA_VARIABLES), _pip_setting("cert"))
    files = (*chosen, ssl.get_default_verify_paths().cafile)
    return next((file for file in files if file and os.access(file, os.R_OK)), None)


def proxies() -> dict[str, str]:
    """Return the proxy variables that are set, in either letter case."""
    return {name: value for name, value in os.environ.items() if name.lower() in _PROXY_VARIABLES}


def _first_set(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _pip_setting(key: str) -> str | None:
    parser = configparser.RawConfigParser(strict=False)
    files = [
        Path("/etc/pip.conf"),
        Path.home() / ".pip/pip.conf",
        platformdirs.user_config_path("pip") / "pip.conf",
        Path(os.environ.get("PIP_CONFIG_FILE") or os.devnull),
    ]
    for file in files:
        try:
            parser.read(file, "utf-8-sig")
        except (configparser.Error, UnicodeDecodeError):
            # The parser's own message would quote the line, and any password in it.
            raise UsageError(
                f"{file} is not a valid pip config.", "Correct or remove it."
            ) from None
    return parser.get("global", key, fallback=None)
