"""Solves toolchain definitions into locks: `python -m gpuwheel.relock NAME...`."""

import json
import sys
import tomllib

import anyio
import rattler

from gpuwheel.engines.values import Package
from gpuwheel.locks import FOLDER, lock_path
from gpuwheel.network import channel_url

CHANNEL = "conda-forge"
SUBDIR = "linux-64"
# Every package has to run on the root file system, so the solver is told of no newer glibc.
VIRTUAL_PACKAGES = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


async def solve(specs: list[str]) -> list[Package]:
    """Return the packages that satisfy `specs`, by name."""
    records = await rattler.solve(
        [channel_url(CHANNEL)],
        specs,
        platforms=[rattler.Subdir(SUBDIR), rattler.Subdir("noarch")],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in VIRTUAL_PACKAGES.items()
        ],
    )
    return [
        Package(
            channel=f"{CHANNEL}/{record.subdir}",
            name=record.file_name,
            sha256=(record.sha256 or b"").hex(),
            size=record.size or 0,
        )
        for record in sorted(records, key=lambda record: record.file_name)
    ]


async def relock(name: str) -> None:
    """Write the lock of one definition, a package a line so that its diffs can be read."""
    definition = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    blocks = []
    for environment, table in definition["environments"].items():
        packages = await solve(table["specs"])
        lines = ",\n".join(f"    {json.dumps(package.model_dump())}" for package in packages)
        blocks.append(f"  {json.dumps(environment)}: [\n{lines}\n  ]")
    text = '{"version": 1, "environments": {\n' + ",\n".join(blocks) + "\n}}\n"
    lock_path(name, SUBDIR).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        anyio.run(relock, argument)
