"""Reads and writes files on S3 or an HTTPS server. Trouble there never fails a build."""

import os
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import HTTPStore, S3Store

from gpuwheel.base import network
from gpuwheel.base.formatting import printable
from gpuwheel.base.shared_cache import VARIABLE, SharedCacheSettings
from gpuwheel.engines.damage import LOG
from gpuwheel.errors import UsageError

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

#: A larger file is neither stored nor fetched. An upload over HTTPS is held in memory.
MAX_BYTES = 1 << 30
_SILENCE = timedelta(seconds=5)
_RETRIES: "RetryConfig" = {"max_retries": 2, "retry_timeout": timedelta(seconds=3)}


class RemoteStore:
    """After its first error it says why, and stops doing what has failed."""

    def __init__(self, settings: SharedCacheSettings) -> None:
        self.can_read, self.can_write = True, not settings.read_only
        self._url = settings.url
        try:
            # No answer is due while a body is being sent, so only a download can time out early.
            self._reader = _open(settings, {"read_timeout": _SILENCE})
            self._writer = _open(settings, {})
        except (BaseError, ValueError):
            raise UsageError(
                f"{VARIABLE} cannot be opened as {settings.url}.",
                "Check that address, and for S3 the AWS_* variables.",
            ) from None

    def download(self, name: str, file: Path) -> bool:
        """Write one of the store's files to `file`, and tell whether there was one."""
        if not self.can_read:
            return False
        try:
            found = self._reader.get(name)
            if found.meta["size"] > MAX_BYTES:
                return False
            with file.open("wb") as stream:
                stream.writelines(found.stream())
        except FileNotFoundError:
            return False
        except BaseError as error:
            if self.can_read:
                self.can_read = self.can_write = False
                self._warn("is not used", error)
            return False
        return True

    def upload(self, name: str, file: Path) -> None:
        """Store a file, in place of any that has its name."""
        if self.can_write and file.stat().st_size <= MAX_BYTES:
            try:
                self._writer.put(name, file, use_multipart=isinstance(self._writer, S3Store))
            except (BaseError, FileNotFoundError) as error:
                self.can_write = False
                self._warn("is only read", error)

    def _warn(self, outcome: str, error: Exception) -> None:
        # A server's answer may repeat the request's credentials, so only the first line is shown.
        cause = printable(network.redact(str(error).partition("\n")[0].partition("<")[0])[:300])
        if isinstance(error, PermissionDeniedError | UnauthenticatedError):
            cause = "it refuses these credentials"
        LOG.warning("the shared cache %s %s in this run: %s", self._url, outcome, cause)


def _open(settings: SharedCacheSettings, more: "ClientConfig") -> HTTPStore | S3Store:
    options: ClientConfig = {
        "allow_http": True,
        "connect_timeout": _SILENCE,
        "timeout": timedelta(minutes=10),
        **more,
    }
    if certificates := network.ca_file():
        options["root_certificate"] = Path(certificates).read_bytes()
    if not settings.url.startswith("s3:"):
        if settings.authorization:
            options["default_headers"] = {"Authorization": settings.authorization}
        return HTTPStore.from_url(settings.url, client_options=options, retry_config=_RETRIES)
    # With no credentials at all, the library would ask a cloud's metadata service for some.
    signs = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS")
    is_anonymous = not any(value and name.startswith(signs) for name, value in os.environ.items())
    return S3Store.from_url(
        settings.url, skip_signature=is_anonymous, client_options=options, retry_config=_RETRIES
    )
