"""Installs downloaded conda packages into a folder."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import rattler
from rattler.exceptions import InstallerError
from rattler.package_streaming import PackageArchive

from gpuwheel.engines.values import Package
from gpuwheel.errors import EngineError


async def install_packages(
    archives: Mapping[Package, Path], folder: Path, prefix: str, unpacked: Path
) -> None:
    """Install into `folder`, for use at the path `prefix`. Files are links into `unpacked`."""
    records = [await _record(package, path) for package, path in archives.items()]
    try:
        await rattler.install(
            records, folder, unpacked, alternative_target_prefix=prefix, show_progress=False
        )
    except InstallerError as error:
        raise EngineError(
            f"Could not install into {folder}: {error}.", "Check that its disk has room."
        ) from None
    # Licence texts are among a package's metadata, which is not installed.
    for file in list(folder.glob("conda-meta/*.json")):
        installed = json.loads(file.read_bytes())
        if (texts := Path(installed["extracted_package_dir"], "info/licenses")).is_dir():
            shutil.copytree(texts, folder / "conda-meta/licenses" / installed["name"])


async def _record(package: Package, path: Path) -> rattler.RepoDataRecord:
    archive = await PackageArchive.from_path(path)
    with tempfile.TemporaryDirectory() as temporary:
        index = Path(temporary, "index.json")
        index.write_bytes(await archive.read_file("info/index.json") or b"")
        record = rattler.PackageRecord.from_index_json(index, package.size)
    # rattler knows an unpacked package by its name alone, unless it is given the hash.
    record.sha256 = bytes.fromhex(package.sha256)
    return rattler.RepoDataRecord(record, package.name, path.as_uri(), path.parent.as_uri())
