"""What is particular to each system that wheels are built for."""

from gpuwheel.errors import UsageError, suggest
from gpuwheel.platforms.base import Platform
from gpuwheel.platforms.linux import Linux

__all__ = ["Platform", "find_platform"]

_PLATFORMS: dict[str, Platform] = {Linux.name: Linux()}


def find_platform(name: str) -> Platform:
    """Return the platform called `name`."""
    if name not in _PLATFORMS:
        raise UsageError(f"gpuwheel cannot build wheels for {name}.", suggest(name, _PLATFORMS))
    return _PLATFORMS[name]
