"""Installs downloaded conda packages into a folder."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import rattler
from rattler.package_streaming import PackageArchive

from gpuwheel.engines.values import Package

_LICENSES = "info/licenses/"


async def install_packages(
    archives: Mapping[Package, Path], folder: Path, prefix: str, unpacked: Path
) -> None:
    """Install into `folder`, for use at the path `prefix`. Files are links into `unpacked`."""
    records = []
    for package, path in archives.items():
        info = await _read_info(path)
        with tempfile.TemporaryDirectory() as temporary:
            index = Path(temporary, "index.json")
            index.write_bytes(info["info/index.json"])
            record = rattler.PackageRecord.from_index_json(index, package.size)
        url, channel = path.as_uri(), path.parent.as_uri()
        records.append(rattler.RepoDataRecord(record, package.name, url, channel))
        for name, text in info.items():
            if name.startswith(_LICENSES):
                copy = folder / "conda-meta/licenses" / record.name.normalized
                copy /= name.removeprefix(_LICENSES)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(text)
    await rattler.install(
        records, folder, cache_dir=unpacked, alternative_target_prefix=prefix, show_progress=False
    )


async def _read_info(path: Path) -> dict[str, bytes]:
    archive = await PackageArchive.from_path(path)
    names = await archive.list_files("info")
    wanted = [name for name in names if name == "info/index.json" or name.startswith(_LICENSES)]
    contents = await archive.read_files(wanted)
    return {name: content for name, content in contents.items() if content is not None}
