"""Packs an sdist again, so that equal files give equal bytes."""

import gzip
import hashlib
import os
import tarfile
from pathlib import Path


def normalise(sdist: Path, folder: Path) -> dict[str, str]:
    """Write the sdist into `folder` with no time, owner or umask. Return its name and hash."""
    folder.mkdir()
    with (
        tarfile.open(sdist) as source,
        gzip.GzipFile(folder / sdist.name, "wb", mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for member in sorted(source.getmembers(), key=lambda member: member.name):
            clean = tarfile.TarInfo(member.name)
            clean.mtime = int(os.environ["SOURCE_DATE_EPOCH"])
            clean.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
            if member.isdir() or member.issym():
                clean.type, clean.linkname = member.type, member.linkname
                archive.addfile(clean)
            elif content := source.extractfile(member):
                clean.size = content.seek(0, os.SEEK_END)
                content.seek(0)
                archive.addfile(clean, content)
    with (folder / sdist.name).open("rb") as file:
        return {"name": sdist.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
