"""Pairs a config's platforms with the backends that can be built for each, and by which engine."""

from collections.abc import Collection

from gpuwheel import machine
from gpuwheel.backends import find_backend
from gpuwheel.config import Config
from gpuwheel.engines.protocol import Engine
from gpuwheel.errors import UsageError
from gpuwheel.platforms import DEFAULT_PLATFORM, PLATFORMS, Platform, find_platform, spelt
from gpuwheel.selection import Choice, choose

Wheel = tuple[Choice, ...]


def pair_up(
    config: Config, locks: Collection[str], builders: Collection[str] = (DEFAULT_PLATFORM,)
) -> list[tuple[Platform, Wheel]]:
    """Return each wheel's platform and backends, which are none if the config has none.

    Only a backend that is named and fits no platform is refused, so one config can serve them all.
    `builders` are the engine's platforms.
    """
    wheels = choose(config.backends, locks) or [()]
    systems = [ways(name, builders) for name in config.platforms or [own_platform(builders).name]]
    pairs: dict[tuple[str, Wheel], Platform] = {}
    for system in systems:
        fitting = [(way, wheel) for wheel in wheels for way in system if not _unfit(way, wheel)]
        if not fitting:
            raise _refusal(system, wheels[0])
        for way, wheel in fitting:
            pairs.setdefault((way.tag, wheel), way)
    for wheel in choose([each for each in config.backends if each != "all"], locks):
        if all(wheel != other for _, other in pairs):
            raise _refusal(systems[0], wheel)
    return [(way, wheel) for (_, wheel), way in pairs.items()]


def own_platform(builders: Collection[str]) -> Platform:
    """Return the platform that an engine builds for unless it is told otherwise."""
    native = (each for each in PLATFORMS.values() if each.builder in builders and not each.emulator)
    return next(native, find_platform(DEFAULT_PLATFORM))


def ways(name: str, builders: Collection[str]) -> list[Platform]:
    """Return the ways to build for what a name means, those of the engine first."""
    meant, own = spelt(name), own_platform(builders)
    tag = own.tag if own in meant else meant[0].tag
    return sorted((p for p in meant if p.tag == tag), key=lambda p: p.builder not in builders)


def can_build(name: str, engine: Engine) -> bool:
    """Tell whether an engine can build for a platform."""
    return find_platform(name).builder in engine.capabilities.platforms


def require_builder(name: str, engine: Engine) -> None:
    """Refuse a platform that an engine cannot build for, and name a machine that can."""
    if can_build(name, engine):
        return
    platform = find_platform(name)
    hint = f"Build them on a runner such as {platform.runner}, with --engine host."
    if platform.builder == DEFAULT_PLATFORM:
        hint = f"Build with Dagger, or on a runner such as {platform.runner}."
        if own_platform([machine.PLATFORM]).builder != DEFAULT_PLATFORM:
            hint += " For this machine's own wheels, give --engine host."
    elif platform.builder == machine.PLATFORM:
        hint = "On this machine, that is --engine host."
    raise UsageError(f"Wheels for {platform.name} need an engine on {platform.builder}.", hint)


def _unfit(platform: Platform, wheel: Wheel) -> list[str]:
    if platform.backends:
        return [each.backend for each in wheel if each.backend not in platform.backends]
    return [each.backend for each in wheel if find_backend(each.backend).system]


def _refusal(system: list[Platform], wheel: Wheel) -> UsageError:
    widest = max(system, key=lambda each: len(each.backends or ()))
    backend = find_backend(_unfit(widest, wheel)[0])
    message = f"gpuwheel cannot build {backend.name} for {system[0].name}"
    if backend.system:
        hint = f"Add --platform {backend.system}."
        return UsageError(f"{message}: only {backend.system} has it.", hint)
    return UsageError(
        f"{message}: {widest.backend_limit}.",
        f"For that platform, give --backend one of: {', '.join(widest.backends or ())}.",
    )
