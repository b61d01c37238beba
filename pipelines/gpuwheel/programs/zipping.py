"""Writes a zip whose files are compressed on every core, with the same bytes on any number."""

import os
import stat
import zipfile
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_PIECE, _WINDOW = 1 << 21, 1 << 15


def write_zip(path: Path, files: Iterable[tuple[str, bytes, bool]], compression: int) -> None:
    """`files` are names, contents and whether each is executable. None gets a time."""
    cores = int(os.environ.get("GPUWHEEL_JOBS", "1"))
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        with ThreadPoolExecutor(cores) as pool:
            for name, content, executable in files:
                member = zipfile.ZipInfo(name)
                member.create_system = 3  # Unix, or else the mode would not count.
                member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
                stored = compression == zipfile.ZIP_STORED
                pieces = [content] if stored else _deflated(content, pool)
                member.compress_type, member.CRC = compression, zlib.crc32(content)
                member.file_size, member.compress_size = len(content), sum(map(len, pieces))
                # zipfile has no way to take data that is compressed already.
                member.header_offset = file.tell()
                file.writelines([member.FileHeader(), *pieces])
                archive.filelist.append(member)
        archive.start_dir = file.tell()


def _deflated(content: bytes, pool: ThreadPoolExecutor) -> list[bytes]:
    """Each piece knows the end of the one before, so that together they are one stream."""

    def piece(start: int) -> bytes:
        before = content[max(0, start - _WINDOW) : start]
        packer = zlib.compressobj(wbits=-zlib.MAX_WBITS, zdict=before)
        ending = zlib.Z_SYNC_FLUSH if start + _PIECE < len(content) else zlib.Z_FINISH
        return packer.compress(content[start : start + _PIECE]) + packer.flush(ending)

    return list(pool.map(piece, range(0, len(content) or 1, _PIECE)))
