"""Pairs a config's platforms with the backends that can be built for each."""

from collections.abc import Collection

from gpuwheel.config import Config
from gpuwheel.engines.protocol import Engine
from gpuwheel.errors import UsageError
from gpuwheel.platforms import DEFAULT_PLATFORM, Platform, find_platform
from gpuwheel.selection import Choice, choose


def pair_up(config: Config, locks: Collection[str]) -> list[tuple[Platform, tuple[Choice, ...]]]:
    """Return each wheel's platform and backends, which are none if the config has none.

    Only a backend that is named and fits no platform is refused, so one config can serve them all.
    """
    platforms = list(dict.fromkeys(map(find_platform, config.platforms or [DEFAULT_PLATFORM])))
    wheels = choose(config.backends, locks) or [()]
    pairs = [(p, wheel) for p in platforms for wheel in wheels if not _unfit(p, wheel)]
    for wheel in choose([each for each in config.backends if each != "all"], locks):
        if all(wheel != other for _, other in pairs):
            raise _refusal(platforms[0], wheel)
    for platform in (each for each in platforms if all(each is not p for p, _ in pairs)):
        raise _refusal(platform, wheels[0])
    return pairs


def require_builder(name: str, engine: Engine) -> None:
    """Refuse a platform that an engine cannot build for, and name a machine that can."""
    if (platform := find_platform(name)).builder not in engine.capabilities.platforms:
        raise UsageError(
            f"Wheels for {platform.name} need an engine on {platform.builder}.",
            f"Build with Dagger, or on a runner such as {platform.runner}.",
        )


def _unfit(platform: Platform, wheel: tuple[Choice, ...]) -> list[str]:
    return [c.backend for c in wheel if platform.backends and c.backend not in platform.backends]


def _refusal(platform: Platform, wheel: tuple[Choice, ...]) -> UsageError:
    return UsageError(
        f"gpuwheel cannot build {_unfit(platform, wheel)[0]} for {platform.name}:"
        f" {platform.backend_limit}.",
        f"For that platform, give --backend one of: {', '.join(platform.backends or ())}.",
    )
