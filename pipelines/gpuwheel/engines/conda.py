"""Installs downloaded packages into a folder."""

import functools
import json
import re
import shutil
import sys
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import rattler
from anyio.to_thread import run_sync
from rattler.exceptions import InstallerError

from gpuwheel.engines.bytecode import prepare_bytecode
from gpuwheel.engines.damage import report_damage
from gpuwheel.engines.deb_and_pypi import is_deb_or_wheel, unpack
from gpuwheel.engines.inventory import OF_PACKAGE, Inventory
from gpuwheel.engines.rust_threads import settled
from gpuwheel.engines.store import remove_folder
from gpuwheel.engines.values import Package
from gpuwheel.errors import EngineError

_LONGEST_INSTALL_SECONDS = 3600


async def install_packages(
    archives: Mapping[Package, Path], folder: Path, prefix: str, unpacked: Path
) -> None:
    """Install into `folder`, for use at the path `prefix`. Files are links into `unpacked`."""
    records = [
        _record(package, path) for package, path in archives.items() if package.kind == "conda"
    ]
    # The packages may be for another platform, whose binaries store their prefix differently.
    subdir = next((record.subdir for record in records if record.subdir != "noarch"), None)
    # The class was called Platform before py-rattler 0.30, and the Dagger agent has such an older
    # version.
    subdir_class = getattr(rattler, "Subdir", None) or vars(rattler)["Platform"]
    runs_here = subdir == str(subdir_class.current())
    if subdir and not runs_here:
        # rattler would unpack two platforms' packages of the same name into one folder.
        unpacked /= subdir
    names = (re.sub(r"\.(conda|tar\.bz2)$", "", record.file_name) for record in records)
    await run_sync(_discard_damaged, sources := [unpacked / name for name in names])
    try:
        installing = rattler.install(
            records,
            folder,
            unpacked,
            platform=subdir_class(subdir) if subdir else None,
            alternative_target_prefix=prefix,
            show_progress=False,
        )
        await settled(installing)
    except InstallerError as error:
        raise EngineError(
            f"Could not install into {folder}: {error}.", "Check that its disk has room."
        ) from None
    for source in sources:
        # Windows cannot replace an open file, and another installation may be replacing its hard
        # links to this package's bytecode.
        take = Inventory(source, OF_PACKAGE).take
        await run_sync(functools.partial(take, bytecode=sys.platform != "win32"))
    # Licence texts are part of a package's metadata, which rattler does not install.
    for file in list(folder.glob("conda-meta/*.json")):
        installed = json.loads(file.read_bytes())
        if (texts := Path(installed["extracted_package_dir"], "info/licenses")).is_dir():
            shutil.copytree(texts, folder / "conda-meta/licenses" / installed["name"])
    for package in filter(is_deb_or_wheel, archives):
        await run_sync(unpack, package, archives[package], folder)
    await run_sync(functools.partial(prepare_bytecode, folder, runs_here=runs_here))


def _discard_damaged(packages: list[Path]) -> None:
    """Remove the unpacked packages that are damaged. rattler would link their files unread."""
    for folder in packages:
        # The folder may not be there yet, or another installation may remove it first.
        with suppress(FileNotFoundError):
            if (folder / OF_PACKAGE).exists():
                if not Inventory(folder, OF_PACKAGE).matches(read_all=True):
                    _discard(folder)
                    report_damage(f"the package {folder.name}")
            elif time.time() - folder.stat().st_mtime > _LONGEST_INSTALL_SECONDS:
                _discard(folder)  # Nobody is installing it, and nothing says what it should hold.


def _discard(folder: Path) -> None:
    remove_folder(folder.rename(folder.with_name(uuid.uuid4().hex)))


def _record(package: Package, path: Path) -> rattler.RepoDataRecord:
    # rattler 0.30's PackageArchive rejects the zip64 fields that some packages have.
    index = rattler.IndexJson.from_package_archive(path)
    record = rattler.PackageRecord(
        index.name,
        str(index.version),
        index.build,
        index.build_number,
        package.channel.rpartition("/")[2],
        noarch=index.noarch,
        depends=index.depends,
        python_site_packages_path=index.python_site_packages_path,
        size=package.size,
        # Without the hash, rattler would identify an unpacked package by its name alone.
        sha256=bytes.fromhex(package.sha256),
    )
    return rattler.RepoDataRecord(record, package.name, path.as_uri(), path.parent.as_uri())
