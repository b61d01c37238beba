"""Reads an index's list of wheels. `publishing/manifest.py` defines and writes that file."""

import base64
import functools
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from gpuwheel.base.network import NETWORK_HINT, ca_file
from gpuwheel.errors import DownloadError, UsageError

FILE = "gpuwheel-index.json"
MAX_BYTES = 256 << 20
#: The form of a sub-index's name, which goes into addresses and commands.
LABEL = r"[a-z0-9]+(\.[a-z0-9]+)*"
_SECONDS = 60
# Most releases of a package have the same requirements as the one before.
_requirement, _specifier = functools.cache(Requirement), functools.cache(SpecifierSet)


class Code(NamedTuple):
    """A wheel's code for one GPU backend."""

    backend: str
    architectures: tuple[str, ...]
    compiles_at_run_time: bool
    #: The oldest driver, in the words of `gpuwheel.checks.profile`.
    driver: str


class Abilities(NamedTuple):
    """All that decides which GPUs a wheel can use, and what it needs for that."""

    code: tuple[Code, ...]
    interfaces: tuple[str, ...]
    partly: tuple[str, ...]
    needs: tuple[str, ...]
    falls_back: bool
    is_experimental: bool


@dataclass(frozen=True)
class Listed:
    """One wheel in one sub-index."""

    name: str
    label: str
    project: str
    version: Version
    tags: frozenset[Tag]
    requires_python: SpecifierSet
    requires: tuple[Requirement, ...]
    systems: tuple[str, ...]
    least: tuple[str, ...]
    cpu: str
    torch_build: str
    has_failed: bool
    abilities: Abilities

    @classmethod
    def of(cls, entry: dict[str, Any]) -> Self:
        """Read an entry of the list. It may have keys that a later gpuwheel added."""
        project, version, _, tags = parse_wheel_filename(entry["name"])
        label, torch_build = entry["backend"], entry.get("torch_build") or ""
        if not all(re.fullmatch(LABEL, word) for word in (label, torch_build or label)):
            raise ValueError(label)

        def words(key: str, table: dict[str, Any] = entry) -> tuple[str, ...]:
            return tuple(map(str, table.get(key, ())))

        code = tuple(
            Code(
                str(own["backend"]),
                words("architectures", own),
                bool(own["compiles_at_run_time"]),
                str(own["driver"] or ""),
            )
            for own in entry.get("code", ())
        )
        results = [test["result"] for test in entry.get("smoke", ())]
        lists = words("interfaces"), words("partly"), words("needs")
        falls_back, is_experimental = (
            bool(entry.get(key)) for key in ("falls_back", "experimental")
        )
        return cls(
            *(entry["name"], label, project, version, tags),
            requires_python=_specifier(entry.get("requires_python") or ""),
            requires=tuple(map(_requirement, words("requires"))),
            systems=words("systems"),
            least=words("least"),
            cpu=str(entry.get("cpu") or ""),
            torch_build=torch_build,
            has_failed=bool(entry.get("failed_rules")) or "failed" in results,
            abilities=Abilities(code, *lists, falls_back, is_experimental),
        )


def read_index(text: str) -> tuple[str, list[Listed]]:
    """Return an index's own address, and its wheels. `text` may name one of its pages."""
    address = _folder_address(text.strip())
    # The install commands name a sub-index, and so may a user.
    for top in dict.fromkeys([address, re.sub(r"(?<!/)/[^/]+$", "", address)]):
        if (content := _get(f"{top}/{FILE}")) is not None:
            return top, _parsed(content, top)
    raise UsageError(
        f"{address} has no {FILE}, so it is no index that gpuwheel has made.",
        "Give the address of the index's front page.",
    )


def _folder_address(text: str) -> str:
    if text and "://" not in text and (folder := Path(text).expanduser()).exists():
        text = folder.resolve().as_uri()
    if not (match := re.fullmatch(r"(?i)(https?|file)(://[^?#]*[^?#/])/*([?#].*)?", text)):
        raise UsageError(
            f"The index '{text}' is neither an address nor a folder.",
            "Give the address of its front page, which starts with https://.",
        )
    rest = re.sub(rf"/(index\.html|{re.escape(FILE)})$", "", match[2])
    return match[1].lower() + rest.replace(" ", "%20")


def _get(url: str) -> bytes | None:
    try:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        request = urllib.request.Request(parts._replace(netloc=host).geturl())
        request.add_header("User-Agent", "gpuwheel")
        if login:
            encoded = base64.b64encode(unquote(login if ":" in login else f"{login}:").encode())
            request.add_unredirected_header("Authorization", f"Basic {encoded.decode()}")
        tls = ssl.create_default_context(cafile=ca_file()) if parts.scheme == "https" else None
        with urllib.request.urlopen(request, timeout=_SECONDS, context=tls) as response:
            return bytes(response.read(MAX_BYTES + 1))
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        is_absent = isinstance(cause, FileNotFoundError | NotADirectoryError)
        if is_absent or getattr(error, "code", None) == http.HTTPStatus.NOT_FOUND:
            return None
        # The text of an invalid address may hold a part of its password.
        cause = cause if isinstance(error, OSError) else "it is no valid address or answer"
        raise DownloadError(f"Could not get {url}: {cause}.", NETWORK_HINT) from None


def _parsed(content: bytes, address: str) -> list[Listed]:
    if len(content) > MAX_BYTES:
        raise UsageError(f"The list of wheels at {address} has more than {MAX_BYTES >> 20} MiB.")
    try:
        if (document := json.loads(content))["index_version"] == 1:
            return list(map(Listed.of, document["wheels"]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise UsageError(
        f"The list of wheels at {address} is damaged, or a later gpuwheel wrote it.",
        "Upgrade gpuwheel, or use the command on the index's front page.",
    )
