"""What is particular to each system that wheels are built for."""

import re
from collections.abc import Collection

from gpuwheel.errors import UsageError, suggest
from gpuwheel.platforms.arm import LinuxArm
from gpuwheel.platforms.base import Platform
from gpuwheel.platforms.linux import Linux
from gpuwheel.platforms.macos import AppleSilicon, IntelMac
from gpuwheel.platforms.windows import Windows, WindowsWithCuda
from gpuwheel.platforms.windows.native import NativeWindows

__all__ = ["DEFAULT_PLATFORM", "Platform", "find_platform"]

DEFAULT_PLATFORM = Linux.name
#: A system's name alone, such as `windows`, means its first entry here.
PLATFORMS: dict[str, Platform] = {
    platform.name: platform
    for platform in (
        Linux(),
        LinuxArm(),
        Windows(),
        NativeWindows(),
        WindowsWithCuda(),
        AppleSilicon(),
        IntelMac(),
    )
}
_SYSTEMS = {
    "linux": r"(many)?linux[\d_]*?",
    "windows": "win(dows)?",
    "macos": r"(mac(osx?)?|osx|darwin)(_\d+_\d+)?",
}
_MACHINES = {"x86_64": "x86.64|amd64|x?64|intel", "aarch64|arm64": "arm(64)?|aarch64"}


def find_platform(name: str) -> Platform:
    """Return the platform called `name`, as gpuwheel, a wheel's tag, conda or Docker writes it."""
    return platforms_named(name)[0]


def platforms_named(name: str) -> list[Platform]:
    """Return every platform that a name may mean, the usual one first."""
    for system, spellings in _SYSTEMS.items():
        for machine, aliases in {r"\w+": "", **_MACHINES}.items():
            pattern = rf"({spellings})[-_/]?({aliases})(?P<compiler>[-_](msvc|mingw))?"
            if match := re.fullmatch(pattern, name.strip().lower()):
                compiler = (match["compiler"] or "(-msvc)?").replace("_", "-")
                own = re.compile(rf"{system}-({machine}){compiler}")
                if found := [PLATFORMS[key] for key in PLATFORMS if own.fullmatch(key)]:
                    return found
                raise UsageError(
                    f"gpuwheel has no toolchain for {name.strip()}, on any machine.",
                    f"Choose from: {', '.join(PLATFORMS)}.",
                )
    systems = {key.partition("-")[0] for key in PLATFORMS}
    raise UsageError(f"gpuwheel cannot build wheels for {name}.", suggest(name, systems))


def platform_for_tags(tags: Collection[str], builders: Collection[str]) -> Platform | None:
    """Return a platform that installs a wheel, preferring one that `builders` can test on."""
    fitting = [
        platform
        for platform in PLATFORMS.values()
        if any(re.fullmatch(platform.tags, tag) for tag in tags)
    ]
    return min(fitting, key=lambda platform: platform.builder not in builders, default=None)
