"""Finds torch's wheels for Linux on x86-64: on PyPI, or on PyTorch's own index."""

import functools
import json
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pydantic import Field

from gpuwheel.base.immutable import Frozen, digest_of
from gpuwheel.config.torch import release_of
from gpuwheel.engines.deb_and_pypi import PYTORCH, listing
from gpuwheel.engines.lockfile import FOLDER
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Environment, File, Package
from gpuwheel.errors import RefusedError

SHIPPED = FOLDER / "torch.json"
#: The first release with a stable ABI.
FIRST_STABLE = Version("2.9")
_PYPI = "pypi/torch"
_WHEEL = re.compile(
    r"torch-[\d.]+(\+[a-z\d.]+)?(-\d+)?-cp3\d+-cp3(\d\d+t?)-[\w.]*linux[\w.]*_x86_64\.whl"
)


class Torch(Frozen):
    """One build of one version of torch."""

    #: As its wheels spell it, such as 2.11.0 or 2.11.0+cpu.
    version: str
    #: What PyTorch calls the build, such as cu130, rocm6.4 or cpu.
    variant: str
    wheels: dict[str, Package]
    #: Whether the project's wheels use only torch's stable ABI, and so serve other releases too.
    stable_abi: bool = Field(False, exclude_if=lambda stable: not stable)

    @property
    def release(self) -> str:
        """Such as 2.11. Its patch releases share an ABI."""
        return release_of(self.version)

    @property
    def is_on_pypi(self) -> bool:
        """Whether `pip install torch` gives this build."""
        return "+" not in self.version

    def beside(self, python: str, environment: Environment) -> Environment:
        """Return a Python's environment with this torch in its `site` folder, and no other."""
        packages = (package for package in environment.packages if package.package_name != "torch")
        return environment.model_copy(update={"packages": (*packages, self.wheels[python])})


@functools.cache
def cuda_on_pypi() -> dict[str, str]:
    """Return the CUDA version of each known release on PyPI, oldest release first."""
    table: dict[str, str] = tomllib.loads((FOLDER / "torch.toml").read_text("utf-8"))["cuda"]
    return table


@functools.cache
def on_pypi(release: str) -> Torch:
    """Return the newest version of a known release that PyPI had when gpuwheel was made."""
    return Torch.model_validate(json.loads(SHIPPED.read_bytes())["releases"][release])


def variant_on_pypi(release: str) -> str | None:
    """Return which build of a release PyPI has, if gpuwheel knows that release."""
    return (cuda := cuda_on_pypi().get(release)) and f"cu{cuda.replace('.', '')}"


@dataclass(frozen=True)
class TorchFinder:
    """Takes a torch from the project's pins, from the shipped list, or from an index."""

    store: Store
    pinned: Sequence[File] = ()

    async def find(self, version: str, variant: str) -> Torch | None:
        """Return a build of a release or a version. An index is asked once for each cache."""
        is_on_pypi = variant_on_pypi(release := release_of(version)) == variant
        channel = _PYPI if is_on_pypi else f"{PYTORCH}/{variant}"
        pinned = newest(self.pinned, version, variant, channel)
        version = pinned.version.partition("+")[0] if pinned else version
        if is_on_pypi and version in {release, on_pypi(release).version}:
            return on_pypi(release)
        if (known := self.store.recall(key := digest_of("torch", version, variant))) is None:
            if not (found := newest(await _files(channel), version, variant, channel)):
                return None
            self.store.remember(key, known := found.model_dump())
        torch = Torch.model_validate(known)
        return (
            torch.model_copy(update={"wheels": torch.wheels | pinned.wheels}) if pinned else torch
        )


async def _files(channel: str) -> list[File]:
    try:
        listed = await listing(channel)
    except RefusedError as refusal:
        # PyTorch's index is a bucket of files, and so forbids what it does not have.
        if refusal.status not in {403, 404}:
            raise
        return []
    return [File(name=file.name, sha256=file.sha256) for file in listed if file.sha256]


def newest(files: Sequence[File], version: str, variant: str, channel: str) -> Torch | None:
    """Return the newest version among a channel's files that `version` stands for."""
    found: dict[Version, dict[str, Package]] = {}
    fitting = [file for file in files if _WHEEL.fullmatch(file.name)]
    # Of two files for one Python, installers take the one with the higher build number.
    for file in sorted(fitting, key=lambda file: parse_wheel_filename(file.name)[2]):
        own, python = parse_wheel_filename(file.name)[1], _WHEEL.sub(r"3.\3", file.name)
        is_build = own.local == (None if channel == _PYPI else variant)
        if is_build and version in {own.public, release_of(own.public)}:
            found.setdefault(own, {})[python] = Package(
                channel=channel, name=file.name, sha256=file.sha256, size=0, into="site"
            )
    if not found:
        return None
    return Torch(version=str(max(found)), variant=variant, wheels=found[max(found)])


async def shipped_text() -> str:
    """Return the text of `SHIPPED`, with the files that PyPI has now."""
    from gpuwheel.engines.fetch import client

    files, lines = await _files(_PYPI), []
    urls = {file.name: file.url for file in await listing(_PYPI)}
    async with client() as http:
        for release in cuda_on_pypi():
            torch = newest(files, release, str(variant_on_pypi(release)), _PYPI)
            assert torch, f"PyPI has no torch {release}."
            table = torch.model_dump()
            for wheel in table["wheels"].values():
                answer = (await http.head(urls[wheel["name"]])).raise_for_status()
                wheel["size"] = int(answer.headers["Content-Length"])
            lines.append(f"  {json.dumps(release)}: {json.dumps(table)}")
    return '{"version": 1, "releases": {\n' + ",\n".join(lines) + "\n}}\n"
