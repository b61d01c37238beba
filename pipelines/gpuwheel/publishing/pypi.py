"""Uploads to PyPI, or to another server with its API, with twine."""

import datetime
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import pypi_simple
import requests
from anyio.to_thread import run_sync
from packaging.version import InvalidVersion, Version

from gpuwheel.base.formatting import size
from gpuwheel.base.network import NETWORK_HINT, ca_file, redact
from gpuwheel.base.spellings import hide
from gpuwheel.errors import DownloadError, GpuwheelError, UsageError
from gpuwheel.publishing.distributions import BuiltWheel, Distribution
from gpuwheel.publishing.results import Published
from gpuwheel.publishing.split import absent_partners, plugins_of

DEFAULT_LIMIT = 100 << 20
#: PyPI takes no new file for a release that is older than this.
OPEN_DAYS = 14
#: The upload address and the simple API's address of each server that is known by name.
_KNOWN = {
    "pypi": ("https://upload.pypi.org/legacy/", pypi_simple.PYPI_SIMPLE_ENDPOINT),
    "testpypi": ("https://test.pypi.org/legacy/", "https://test.pypi.org/simple/"),
}


@dataclass(frozen=True)
class Server:
    """An index that takes uploads."""

    name: str
    upload_url: str
    simple_url: str
    #: Whether it has PyPI's rules for versions, tags and requirements.
    is_pypi: bool
    limit: int | None

    @classmethod
    def named(cls, text: str, simple_url: str | None, limit: int | None) -> "Server":
        """Return `pypi`, `testpypi`, or the server at an address."""
        for name, (upload, simple) in _KNOWN.items():
            if text == name or urlsplit(text).hostname == urlsplit(upload).hostname:
                return cls(name, upload, simple_url or simple, True, limit or DEFAULT_LIMIT)
        base = re.sub(r"(/legacy)?/*$", "", text)
        return cls(text, text, simple_url or f"{base}/simple/", False, limit)

    def require_acceptable(self, files: Sequence[Distribution]) -> None:
        """Reject the files that the server would reject, without asking it."""
        seen: set[str] = set()
        for file in files:
            if rejection := self._rejection(file, seen):
                raise UsageError(
                    f"{self.name} would refuse {file.name}: {rejection[0]}.", rejection[1]
                )
            seen.add(file.name)

    async def plan(self, files: Sequence[Distribution]) -> tuple[list[Published], list[str]]:
        """Say which files the server has, and what could not be checked.

        A changed file is an error, and so is a new file for a release that PyPI has closed.
        """
        pages = {
            project: await run_sync(self._files_of, project, abandon_on_cancel=True)
            for project in dict.fromkeys(file.project for file in files)
        }
        listed = {
            old.filename: old.digests.get("sha256") for page in pages.values() for old in page
        }
        skipped = []
        for file in files:
            if self.is_pypi and file.name not in listed:
                skipped += self._require_open(file, pages[file.project])
            if (theirs := listed.get(file.name, file.sha256)) != file.sha256:
                what = "other bytes" if theirs else "no sha256 to compare"
                raise UsageError(
                    f"{self.name} has {file.name} already, with {what}, and replaces no file.",
                    "Raise the version.",
                )
        planned = [
            Published(
                destination=self.name,
                name=file.name,
                action="present" if file.name in listed else "added",
            )
            for file in files
        ]
        return planned, list(dict.fromkeys(skipped))

    async def require_partners(self, wheels: Sequence[BuiltWheel]) -> None:
        """Reject a base wheel whose plugin the server will not have, or has from another build."""
        for wheel, name in absent_partners(wheels):
            page = await run_sync(self._files_of, name, abandon_on_cancel=True)
            theirs = {old.filename: old for old in page if _version_of(old) == wheel.version}
            if not theirs and name in plugins_of(wheel):
                raise UsageError(
                    f"An extra of {wheel.name} requires {name} {wheel.version}, which is neither"
                    f" among these files nor on {self.name}.",
                    "Nothing was uploaded. Add that wheel, or take its backend out of the config.",
                )
            for base in wheel.record.siblings if wheel.record else ():
                if (old := theirs.get(base.name)) and old.digests.get("sha256") != base.sha256:
                    raise UsageError(
                        f"{wheel.name} was tested with another {base.name} than {self.name} has.",
                        "Nothing was uploaded. Raise the version, and build all the backends.",
                    )

    async def upload(self, file: Distribution, attestation: Path | None = None) -> None:
        """Upload a file with twine's own credentials: variables, .pypirc, or a CI's identity."""
        place = ["--repository", self.name] if self.is_pypi else ["--repository-url", self.name]
        options = ["--non-interactive", "--disable-progress-bar", *place]
        options += ["--cert", certificates] if (certificates := ca_file()) else []
        options += ["--attestations", str(attestation)] if attestation else []
        argv = [sys.executable, "-P", "-m", "twine", "--no-color", "upload", *options]
        # TWINE_REPOSITORY_URL would send the file to another server than the one that was checked.
        env = {name: text for name, text in os.environ.items() if name != "TWINE_REPOSITORY_URL"}
        # A CI gives an empty value for a secret that is not set, and twine would try no other way.
        env = {name: text for name, text in env.items() if text or not name.startswith("TWINE_")}
        result = await anyio.run_process(
            [*argv, str(file.path.absolute())], env=env | {"COLUMNS": "1000"}, check=False
        )
        if result.returncode:
            output = (result.stdout + result.stderr).decode(errors="replace")
            output = hide(output, [os.environ.get("TWINE_PASSWORD", "").strip()])
            cause = output.partition("ERROR")[2] or output.strip().rpartition("\n")[2]
            raise GpuwheelError(
                f"twine could not upload {file.name}: {' '.join(cause.split())[:600]}",
                "Check TWINE_USERNAME and TWINE_PASSWORD, or the project's trusted publisher."
                " Then run the same command to go on.",
            )

    def _rejection(self, file: Distribution, seen: set[str]) -> tuple[str, str] | None:
        """Return why the server would reject a file and what to do about it, or None."""
        if file.name in seen:
            return "two files have that name", "Give each backend a suffix."
        if self.limit and file.size > self.limit:
            return (
                f"it has {size(file.size)}, and the limit is {size(self.limit)}",
                "If your project has a higher limit, set publish.pypi-max-size.",
            )
        if self.is_pypi and file.version.local:
            return "its version has a `+`", "Build it with suffix = true or local-version = false."
        if self.is_pypi and isinstance(file, BuiltWheel):
            if any(tag.startswith("linux_") for tag in file.contents.platforms):
                return "its tag is neither manylinux nor musllinux", "Repair it."
            if any(
                requirement.url
                for named in file.contents.requirements.values()
                for requirement in named
            ):
                return "it requires a package by its address", "Require that by name."
        return None

    def _require_open(
        self, file: Distribution, page: Sequence[pypi_simple.DistributionPackage]
    ) -> list[str]:
        """Reject a new file for a closed release. Return a note if the release's age is unknown."""
        # A release begins with its first file. A yanked file counts too, and 1.0 is 1.0.0.
        times = [old.upload_time for old in page if _version_of(old) == file.version]
        release = f"{file.project} {file.version}"
        known = [time.replace(tzinfo=time.tzinfo or datetime.UTC) for time in times if time]
        if not known:
            unknown = f"The age of {release} was not checked: its page gives no upload times."
            return [unknown] if times else []
        if datetime.datetime.now(datetime.UTC) - min(known) > datetime.timedelta(days=OPEN_DAYS):
            raise UsageError(
                f"{self.name} would refuse {file.name}: {release} was released on"
                f" {min(known):%Y-%m-%d}, and a release takes new files for only {OPEN_DAYS} days.",
                "Nothing was uploaded. Raise the version, if only to a post-release.",
            )
        return []

    def _files_of(self, project: str) -> list[pypi_simple.DistributionPackage]:
        login = os.environ.get("TWINE_USERNAME", "__token__"), os.environ.get("TWINE_PASSWORD")
        same = urlsplit(self.simple_url)[:2] == urlsplit(self.upload_url)[:2]
        auth = login if login[1] and same and not self.is_pypi else None
        try:
            # Given an equal choice, PyPI answers with HTML, which has no upload times.
            accept = pypi_simple.ACCEPT_JSON_PREFERRED
            with pypi_simple.PyPISimple(self.simple_url, auth=auth, accept=accept) as client:
                client.s.verify = ca_file() or True
                client.s.hooks["response"].append(_stay_on_the_server)
                return client.get_project_page(project, timeout=60).packages
        except pypi_simple.NoSuchProjectError:
            return []
        except (requests.RequestException, ValueError) as error:
            message = f"Could not ask {self.simple_url} about {project}: {type(error).__name__}."
            hint = f"Set publish.pypi-simple-url if that is not its simple API. {NETWORK_HINT}"
            raise DownloadError(redact(message), hint) from None


def _version_of(file: pypi_simple.DistributionPackage) -> Version | None:
    try:
        return Version(file.version or "")
    except InvalidVersion:
        return None


def _stay_on_the_server(response: requests.Response, **_: object) -> None:
    """Treat a redirect to another host as a 404.

    A private index redirects to PyPI for a project that it does not have.
    """
    onward = urlsplit(response.headers.get("Location", "")).hostname
    if response.is_redirect and onward not in {None, urlsplit(response.url).hostname}:
        response.status_code = 404
