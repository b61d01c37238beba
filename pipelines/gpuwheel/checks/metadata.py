"""Reads a wheel's name, version, tags, requirements and importable packages."""

import base64
import email
import hashlib
import re
import zipfile
from pathlib import Path
from typing import TypedDict

from packaging.utils import parse_wheel_filename


class Facts(TypedDict):
    """What later stages and the record need to know of a wheel."""

    name: str
    sha256: str
    size: int
    version: str
    tags: list[str]
    requires: list[str]
    imports: list[str]


def record_hash(digest: bytes, algorithm: str = "sha256") -> str:
    """Format a hash as a wheel's RECORD file does."""
    return f"{algorithm}=" + base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def describe(path: Path) -> Facts:
    """Return a wheel's facts."""
    _, version, _, tags = parse_wheel_filename(path.name)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        files = sorted(name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        metadata = email.message_from_string(
            archive.read(files[0]).decode(errors="replace") if files else ""
        )
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "name": path.name,
        "sha256": sha256,
        "size": path.stat().st_size,
        "version": str(version),
        "tags": sorted(map(str, tags)),
        "requires": (requires := metadata.get_all("Requires-Dist", [])),
        "imports": _after_torch(importable(names), names, requires),
    }


def _after_torch(modules: list[str], paths: list[str], requires: list[str]) -> list[str]:
    """A bare extension of torch is for use once torch is loaded. A package must see to that."""
    bare = {path.partition(".")[0] for path in paths if re.fullmatch(r"[^/]+\.(so|pyd)", path)}
    if bare.isdisjoint(modules) or not any(
        re.fullmatch(r"torch(?![\w.-])[^;]*", text) for text in requires
    ):
        return modules
    return [*(name for name in modules if name not in bare), "torch", *sorted(bare & {*modules})]


def importable(paths: list[str]) -> list[str]:
    """Return the outermost packages and modules, also where they lie in a namespace package."""
    module = re.compile(
        r"((?:\w+/)*?\w+)(?:/__init__\.py|\.py|\.(?:abi3|cpython-[\w-]+)\.so|(?:\.[\w-]+)?\.pyd)"
    )
    found = sorted(match[1] for path in paths if (match := module.fullmatch(path)))
    outermost = [
        path for path in found if not any(path.startswith(f"{parent}/") for parent in found)
    ]
    names = [path.replace("/", ".") for path in outermost]
    # Leave a private extension module for its package to import, unless there is nothing else.
    return [name for name in names if not name.startswith("_")] or names
