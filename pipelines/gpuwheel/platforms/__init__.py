"""What is particular to each system that wheels are built for."""

import re

from gpuwheel.errors import UsageError, suggest
from gpuwheel.platforms.base import Platform
from gpuwheel.platforms.linux import Linux
from gpuwheel.platforms.windows import Windows

__all__ = ["DEFAULT_PLATFORM", "Platform", "find_platform"]

DEFAULT_PLATFORM = Linux.name
_PLATFORMS: dict[str, Platform] = {each.name: each for each in (Linux(), Windows())}
_SYSTEMS = {
    "linux": r"(many)?linux[\d_]*?",
    "windows": "win(dows)?",
    "macos": "mac(osx?)?|osx|darwin",
}
_MACHINES = {"x86_64": "x86.64|amd64|x?64|", "arm64": "arm64|aarch64"}


def find_platform(name: str) -> Platform:
    """Return the platform called `name`, as we, a wheel's tag, conda or Docker would write it."""
    for system, spellings in _SYSTEMS.items():
        for machine, machines in _MACHINES.items():
            if re.fullmatch(rf"({spellings})[-_/]?({machines})", name.strip().lower()):
                if found := _PLATFORMS.get(f"{system}-{machine}"):
                    return found
                raise UsageError(
                    f"gpuwheel has no toolchain for {system} on {machine}, on any machine.",
                    f"Choose from: {', '.join(_PLATFORMS)}.",
                )
    systems = {each.partition("-")[0] for each in _PLATFORMS}
    raise UsageError(f"gpuwheel cannot build wheels for {name}.", suggest(name, systems))
