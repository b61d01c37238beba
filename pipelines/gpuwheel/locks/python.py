"""Reads and writes `pylock.toml`, which pins the Python requirements of builds and tests by hash.

It is PEP 751's format, but with no addresses, so that any mirror can serve it. Each environment
of each build is one of its dependency groups.
"""

import collections
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import parse_toml
from gpuwheel.engines.lockfile import OWN_FOLDER
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import File, Tree
from gpuwheel.errors import UsageError
from gpuwheel.programs.pip.pins import name_and_version

FILE = f"{OWN_FOLDER}/pylock.toml"
#: By group, every file that may be installed.
Pins = Mapping[str, tuple[File, ...]]


def group_name(package: str, key: BuildKey, purpose: str, python: str) -> str:
    """Return the group of one environment. Link modes and CPU levels share theirs."""
    torch = re.findall(r"torch[^.]+(?:\.\d+)?", key.variant)
    words = [package, key.backend.replace("+", "-"), key.platform, *torch, purpose, python]
    return canonicalize_name("-".join(words))


async def find_pins(engine: Engine, source: Tree, folder: Path | None) -> Pins:
    """Return the lock in `folder`, or else the source's own, or no pins."""
    if folder and (file := folder / FILE).is_file():
        return parse_pins(file.read_bytes(), str(file))
    with suppress(FileNotFoundError):
        return parse_pins(await engine.read(source, FILE), FILE)
    return {}


def parse_pins(content: bytes, where: str) -> Pins:
    """Read a lock."""
    document, pins = parse_toml(content, where), collections.defaultdict[str, list[File]](list)
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        if (
            document["lock-version"].startswith("1.")
            and document["tool"]["gpuwheel"]["version"] == 1
        ):
            for package in document.get("packages", ()):
                listed = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
                files = [File(name=own["name"], sha256=own["hashes"]["sha256"]) for own in listed]
                for file in files:
                    name_and_version(file.name)
                for group in re.findall(
                    r"""["']([\w-]+)["'] in dependency_groups""", package["marker"]
                ):
                    pins[group] += files
            return {group: tuple(pins[group]) for group in document["dependency-groups"]}
    raise UsageError(
        f"{where} is damaged, or was not written by this gpuwheel.",
        "Restore it, or remove it and run `gpuwheel lock`.",
    )


def lock_text(pins: Pins) -> str:
    """Return the text of a lock, with one entry for each release of a package."""
    import tomlkit  # A build never needs it.

    files = collections.defaultdict[tuple[str, str], set[File]](set)
    groups = collections.defaultdict[tuple[str, str], set[str]](set)
    for group, own in pins.items():
        for file in own:
            files[release := name_and_version(file.name)].add(file)
            groups[release].add(group)
    packages = [
        {
            "name": name,
            "version": version,
            "marker": " or ".join(f"'{group}' in dependency_groups" for group in sorted(own)),
            **_listed(sorted(files[name, version], key=lambda file: file.name)),
        }
        for (name, version), own in sorted(groups.items())
    ]
    head = {"lock-version": "1.0", "created-by": "gpuwheel", "dependency-groups": sorted(pins)}
    return tomlkit.dumps(head | {"packages": packages, "tool": {"gpuwheel": {"version": 1}}})


def _listed(files: Sequence[File]) -> dict[str, object]:
    import tomlkit

    def row(file: File) -> object:
        name = tomlkit.string(file.name).as_string()
        return tomlkit.value(f'{{ name = {name}, hashes = {{ sha256 = "{file.sha256}" }} }}')

    wheels = tomlkit.array().multiline(True)
    wheels.extend(row(file) for file in files if file.name.endswith(".whl"))
    sdist = next((row(file) for file in files if not file.name.endswith(".whl")), None)
    return {key: value for key, value in (("sdist", sdist), ("wheels", wheels)) if value}
