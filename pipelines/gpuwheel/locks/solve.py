"""Solves the definitions in `toolchains/` into packages that are locked by hash."""

import hashlib
import lzma
import re
from collections.abc import Mapping, Sequence

import rattler
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from gpuwheel.base import network
from gpuwheel.engines.deb_and_pypi import is_deb_or_wheel
from gpuwheel.engines.fetch import get, index_files
from gpuwheel.engines.lockfile import Lock, Table
from gpuwheel.engines.rust_threads import settled
from gpuwheel.engines.values import Package
from gpuwheel.errors import DownloadError, HashMismatchError, UsageError

CHANNEL = "conda-forge"
SUBDIR = "linux-64"
# Every package has to run on the root file system, so the solver is told of no newer glibc.
VIRTUAL_PACKAGES = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}

# MoltenVK asks for macOS 14. That limits the machine that builds, and not the wheels.
_SYSTEMS = {"win": {"__win": "10"}, "osx": {"__osx": "14.0", "__unix": "0"}}
_PURE = "py3-none-any.whl"
#: By conda's platform, how the names of the wheels for it end.
_WHEELS = {
    SUBDIR: r"(py3-none|cp312-cp312|abi3)-manylinux.*x86_64",
    "linux-aarch64": r"(py3-none|cp312-cp312|abi3)-manylinux.*aarch64",
    "win-64": r"(py3-none|cp312-cp312|abi3)-win_amd64",
    "osx-64": r"(py3-none|cp312-cp312|abi3)-macosx_.*(x86_64|universal2)",
    "osx-arm64": r"(py3-none|cp312-cp312|abi3)-macosx_.*(arm64|universal2)",
}


async def solve(
    specs: Sequence[str], glibc: str | None = None, subdir: str = SUBDIR
) -> list[Package]:
    """Return the conda packages that satisfy `specs`, by name. `glibc` is a lower floor's."""
    system = VIRTUAL_PACKAGES | ({"__glibc": glibc} if glibc else {})
    system = _SYSTEMS.get(subdir.partition("-")[0], system)
    try:
        solving = rattler.solve(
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
        records = await settled(solving)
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


async def solve_definition(
    tables: dict[str, Table],
    extra: Sequence[str] = (),
    kept: Lock | None = None,
    subdir: str = SUBDIR,
) -> Lock:
    """Lock every environment, with `extra` in the SDK. Debian's and PyPI's packages may be kept."""
    locked: dict[str, tuple[Package, ...]] = {}
    for name, table in tables.items():
        specs = [*table["specs"], *(extra if name == "sdk" else ())]
        conda = await solve(specs, subdir=table.get("subdir", subdir))
        if kept:
            before = kept.environments.get(name, ())
            others = list(filter(is_deb_or_wheel, before))
        else:
            others = await find_debs_and_wheels(table, table.get("subdir", subdir))
        locked[name] = (*conda, *others)
    return Lock(version=1, environments=locked, extra=tuple(extra))


async def find_debs_and_wheels(table: Table, subdir: str = SUBDIR) -> list[Package]:
    """Return an environment's packages from PyPI and Debian. Their own needs are not followed."""
    found = [await _newest_wheel(Requirement(text), subdir) for text in table.get("pypi", ())]
    for group in table.get("debian", ()):
        index: dict[str, Mapping[str, str]] = {}
        for suite in reversed(group["suites"]):
            index |= await _debian_index(suite, group.get("architecture", "amd64"))
        found += [await _debian_package(index[name], group) for name in group["packages"]]
    return found


async def _newest_wheel(requirement: Requirement, subdir: str) -> Package:
    fitting = {}
    for file in await index_files(requirement.name):
        if re.search(rf"{_WHEELS[subdir]}\.whl$|{_PURE}$", file.name):
            fitting[parse_wheel_filename(file.name)[1]] = file
    if not (version := max(requirement.specifier.filter(fitting), default=None)):
        raise UsageError(f"The package index has no {requirement}.", "Choose another version.")
    content = await get(fitting[version].url)
    is_library = fitting[version].name.endswith(_PURE) or "-abi3-" in fitting[version].name
    return Package(
        channel=f"pypi/{requirement.name}",
        name=fitting[version].name,
        sha256=hashlib.sha256(content).hexdigest(),
        size=len(content),
        into="site" if is_library or subdir != SUBDIR else None,
    )


async def _debian_index(suite: str, architecture: str) -> dict[str, Mapping[str, str]]:
    url = f"{network.debian_url()}/dists/{suite}/main/binary-{architecture}/Packages.xz"
    stanzas = lzma.decompress(await get(url)).decode().strip().split("\n\n")
    rows = (dict(line.partition(": ")[::2] for line in stanza.split("\n")) for stanza in stanzas)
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
