"""Locates and unpacks the packages that come from Debian or PyPI instead of conda.

Their files go below the environment's prefix, and none of their install scripts is run.
"""

import fnmatch
import io
import re
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from gpuwheel.base import network
from gpuwheel.engines.values import Package
from gpuwheel.errors import EngineError

if TYPE_CHECKING:
    from gpuwheel.engines.fetch import IndexFile

PYTORCH = "pytorch"
_AR_HEADER = 60


def is_deb_or_wheel(package: Package) -> bool:
    """Tell whether a package comes from Debian or PyPI."""
    return package.kind != "conda"


async def listing(channel: str) -> "list[IndexFile]":
    """Return the wheels of a channel, which is `pypi/PROJECT` or `pytorch/BUILD`."""
    from gpuwheel.engines.fetch import index_files  # A cached build needs no httpx.

    index, _, name = channel.partition("/")
    if index == PYTORCH:
        return await index_files("torch", f"{network.torch_index_url()}/{name}")
    return await index_files(name)


async def addresses(package: Package) -> list[str]:
    """Return the URLs from which a package can be downloaded, in the order to try them."""
    if package.kind == "wheel":
        return [file.url for file in await listing(package.channel) if file.name == package.name]
    if package.kind == "deb":
        path = f"{package.channel.removeprefix('debian/')}/{quote(package.name)}"
        return [f"{network.debian_url()}/{path}"]
    return [f"{network.channel_url(package.channel)}/{package.name}"]


def snapshot_address(package: Package) -> str | None:
    """Return where a Debian package remains when a later version has replaced it on the mirrors."""
    return f"{network.snapshot_url()}/file/{package.sha1}" if package.kind == "deb" else None


def unpack(package: Package, archive: Path, prefix: Path) -> None:
    """Put a package's files below `prefix`, and a Debian package's licence beside conda's."""
    folder = prefix / (package.into or "")
    if package.kind == "wheel" and package.into:
        _install_wheel(archive, folder, prefix / "bin")
        return
    if package.kind == "wheel":
        _unpack_wheel(archive, folder)
        return
    _unpack_deb(package, archive, folder)
    name = package.package_name
    if (copyright_file := folder / f"share/doc/{name}/copyright").is_file():
        (texts := prefix / "conda-meta/licenses" / name).mkdir(parents=True)
        shutil.copyfile(copyright_file, texts / "copyright")


def _install_wheel(archive: Path, folder: Path, programs: Path) -> None:
    with zipfile.ZipFile(archive) as wheel:
        for member in wheel.infolist():
            if program := re.fullmatch(r"[^/]+\.data/scripts/(.+)", member.filename):
                member.filename = program[1]
            path = Path(wheel.extract(member, programs if program else folder))
            if program or member.external_attr >> 16 & stat.S_IXUSR:
                path.chmod(0o755)


def _unpack_wheel(archive: Path, folder: Path) -> None:
    """Extract only a wheel's data files, which pip would put directly below the prefix."""
    with zipfile.ZipFile(archive) as wheel:
        for member in wheel.infolist():
            if match := re.fullmatch(r"[^/]+\.data/data/(.+)", member.filename):
                member.filename = match[1]
                # A file that conda installed is a hard link into the package cache, so writing to
                # it would damage the cache.
                if not (folder / member.filename).exists():
                    wheel.extract(member, folder)


def _unpack_deb(package: Package, archive: Path, folder: Path) -> None:
    def below_usr(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        if not (match := re.fullmatch(r"(?:\./)?usr/(.+)", member.name)):
            return None
        if any(fnmatch.fnmatch(match[1], pattern) for pattern in package.exclude):
            return None
        if member.issym() and member.linkname.startswith("/"):
            return None
        target = re.sub(r"^\./usr/", "", member.linkname) if member.islnk() else member.linkname
        safe = tarfile.data_filter(member.replace(name=match[1], linkname=target), destination)
        if not safe.isdir():
            Path(destination, safe.name).unlink(missing_ok=True)
        return safe

    with archive.open("rb") as file:
        file.seek(len(b"!<arch>\n"))
        while not (header := file.read(_AR_HEADER)).startswith(b"data.tar"):
            if len(header) < _AR_HEADER:
                raise EngineError(f"{package.name} is no Debian package.", "Check the lock.")
            size = int(header[48:58])
            file.seek(size + size % 2, io.SEEK_CUR)
        with tarfile.open(fileobj=file, mode="r:*") as files:
            files.extractall(folder, filter=below_usr)
