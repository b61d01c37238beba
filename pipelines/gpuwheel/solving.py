"""Solves the definitions in `toolchains/` into packages that are locked by hash."""

import hashlib
import lzma
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import rattler
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from gpuwheel import network
from gpuwheel.engines.download import get, index_files
from gpuwheel.engines.values import Package
from gpuwheel.errors import DownloadError, HashMismatchError, UsageError
from gpuwheel.locks import FOLDER

CHANNEL = "conda-forge"
SUBDIR = "linux-64"
# Every package has to run on the root file system, so the solver is told of no newer glibc.
VIRTUAL_PACKAGES = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}

_PURE = "py3-none-any.whl"

Table = dict[str, Any]


def read_definition(name: str, version: str = "") -> dict[str, Table] | None:
    """Return the environments of `name`, from that version's own file or else from a template."""
    for path in (FOLDER / f"{name}{version}.toml", FOLDER / f"{name}.toml"):
        if path.is_file():
            text = path.read_text("utf-8").replace("{version}", version)
            tables: dict[str, Table] = tomllib.loads(text)["environments"]
            return tables
    return None


async def solve(
    specs: Sequence[str], glibc: str | None = None, subdir: str = SUBDIR
) -> list[Package]:
    """Return the conda packages that satisfy `specs`, by name. `glibc` is a lower floor's."""
    system = VIRTUAL_PACKAGES | ({"__glibc": glibc} if glibc else {})
    system = {"__win": "10"} if subdir.startswith("win") else system
    try:
        records = await rattler.solve(
            [network.channel_url(CHANNEL)],
            specs,
            platforms=[rattler.Subdir(subdir), rattler.Subdir("noarch")],
            virtual_packages=[
                rattler.GenericVirtualPackage(
                    rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
                )
                for name, version in system.items()
            ],
        )
    except (SolverError, InvalidMatchSpecError) as error:
        cause = "\n  ".join(str(error).strip().splitlines()[:12])
        raise UsageError(
            f"{CHANNEL} has no packages that fit together as asked:\n  {cause}",
            "Check the version, and each package's name. Write a version as in 'fftw 3.3.*'.",
        ) from None
    except GatewayError as error:
        message = network.redact(f"Could not read {CHANNEL}: {error}.")
        raise DownloadError(message, network.NETWORK_HINT) from None
    return [
        Package(
            channel=f"{CHANNEL}/{record.subdir}",
            name=record.file_name,
            sha256=(record.sha256 or b"").hex(),
            size=record.size or 0,
        )
        for record in sorted(records, key=lambda record: record.file_name)
    ]


async def find_foreign(table: Table) -> list[Package]:
    """Return an environment's packages from PyPI and Debian. Their own needs are not followed."""
    found = [await _newest_wheel(Requirement(text)) for text in table.get("pypi", ())]
    for group in table.get("debian", ()):
        index: dict[str, Mapping[str, str]] = {}
        for suite in reversed(group["suites"]):
            index |= await _debian_index(suite)
        found += [await _debian_package(index[name], group) for name in group["packages"]]
    return found


async def _newest_wheel(requirement: Requirement) -> Package:
    fitting = {}
    for file in await index_files(requirement.name):
        if re.search(rf"manylinux.*x86_64\.whl$|{_PURE}$", file.name):
            fitting[parse_wheel_filename(file.name)[1]] = file
    if not (version := max(requirement.specifier.filter(fitting), default=None)):
        raise UsageError(f"The package index has no {requirement}.", "Choose another version.")
    content = await get(fitting[version].url)
    return Package(
        channel=f"pypi/{requirement.name}",
        name=fitting[version].name,
        sha256=hashlib.sha256(content).hexdigest(),
        size=len(content),
        into="site" if fitting[version].name.endswith(_PURE) else None,
    )


async def _debian_index(suite: str) -> dict[str, Mapping[str, str]]:
    url = f"{network.debian_url()}/dists/{suite}/main/binary-amd64/Packages.xz"
    stanzas = lzma.decompress(await get(url)).decode().strip().split("\n\n")
    rows = (dict(line.partition(": ")[::2] for line in each.split("\n")) for each in stanzas)
    return {row["Package"]: row for row in rows}


async def _debian_package(row: Mapping[str, str], group: Table) -> Package:
    folder, _, name = row["Filename"].rpartition("/")
    # The index has no SHA-1, which is what the snapshot archive knows a file by.
    content = await get(f"{network.debian_url()}/{row['Filename']}")
    if (sha256 := hashlib.sha256(content).hexdigest()) != row["SHA256"]:
        raise HashMismatchError(name, row["SHA256"], sha256)
    return Package(
        channel=f"debian/{folder}",
        name=name,
        sha256=sha256,
        size=len(content),
        sha1=hashlib.sha1(content).hexdigest(),
        into=group.get("into"),
        exclude=group.get("exclude", ()),
    )
