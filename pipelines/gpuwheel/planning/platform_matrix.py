"""Pairs a config's platforms with the backends that can be built for each."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gpuwheel.backends import find_backend
from gpuwheel.config.backend_spec import WheelSpecs, choose
from gpuwheel.config.schema import Config, PackageConfig
from gpuwheel.errors import UsageError
from gpuwheel.locks.cuda_routes import missing_route
from gpuwheel.platforms import DEFAULT_PLATFORM, Platform, platforms_named
from gpuwheel.platforms.builders import build_routes, own_platform


class Pair(NamedTuple):
    """An entry of `matrix.include`, in the config's words."""

    backend: str
    platform: str


def pair_up(
    config: Config, locks: Collection[str], builders: Collection[str] = (DEFAULT_PLATFORM,)
) -> list[tuple[Platform, WheelSpecs]]:
    """Return each wheel's platform and backends. With no backend in the config, a wheel has none.

    `builders` are the platforms that the engine runs steps on.
    """
    more = included(config)
    names = config.platforms or [own_platform(builders).name]
    pairs = _product(config.backends, names, locks, builders) if config.backends or not more else {}
    for pair in more:
        pairs = {**pairs, **_product([pair.backend], [pair.platform], locks, builders)}
    return [(route, wheel) for (_, wheel), route in pairs.items()]


def included(config: Config) -> list[Pair]:
    """Return the pairs of `matrix.include`."""
    return [Pair(*text.split()) for text in config.matrix.include]


def is_for(package: PackageConfig, platform: Platform) -> bool:
    """Tell whether a package is built for one of the config's platforms."""
    own = (other for name in package.platforms for other in platforms_named(name))
    return not package.platforms or any(other.tag == platform.tag for other in own)


def nothing_left() -> UsageError:
    """Return the error for a plan with no target."""
    return UsageError(
        "The config leaves out every build that was chosen.",
        "Choose others, or change matrix.exclude or the packages' platforms.",
    )


def _product(
    backends: Sequence[str], names: Sequence[str], locks: Collection[str], builders: Collection[str]
) -> dict[tuple[str, WheelSpecs], Platform]:
    """Return the route for each platform's tag and each wheel that fits it.

    A backend is rejected only if it is named and fits no platform, so that one config can serve
    several platforms.
    """
    wheels = choose(backends, locks) or [()]
    systems = [build_routes(name, builders) for name in names]
    pairs: dict[tuple[str, WheelSpecs], Platform] = {}
    for routes in systems:
        fitting = [(route, wheel) for wheel in wheels for route in routes if _fits(route, wheel)]
        if not fitting:
            raise _cannot_build(routes, wheels[0])
        for route, wheel in fitting:
            pairs.setdefault((route.tag, wheel), route)
    for wheel in choose([word for word in backends if word != "all"], locks):
        if all(wheel != other for _, other in pairs):
            raise _cannot_build(systems[0], wheel)
    return pairs


def can_take(name: str, wheels: Collection[WheelSpecs], builders: Collection[str]) -> bool:
    """Tell whether any of the wheels can be built for a platform."""
    routes = build_routes(name, builders)
    return any(_fits(route, wheel) for route in routes for wheel in wheels)


def _fits(platform: Platform, wheel: WheelSpecs) -> bool:
    return not (_unfit(platform, wheel) or any(missing_route(spec, platform) for spec in wheel))


def _unfit(platform: Platform, wheel: WheelSpecs) -> list[str]:
    """Return those of a wheel's backends that a platform cannot build."""
    if platform.backends:
        return [spec.backend for spec in wheel if spec.backend not in platform.backends]
    return [spec.backend for spec in wheel if find_backend(spec.backend).system]


def _cannot_build(routes: list[Platform], wheel: WheelSpecs) -> UsageError:
    if fitting := [route for route in routes if not _unfit(route, wheel)]:
        return next(filter(None, (missing_route(spec, fitting[0]) for spec in wheel)))
    widest = max(routes, key=lambda route: len(route.backends or ()))
    backend = find_backend(_unfit(widest, wheel)[0])
    message = f"gpuwheel cannot build {backend.name} for {routes[0].name}"
    if backend.system:
        hint = f"Add --platform {backend.system}."
        return UsageError(f"{message}: only {backend.system} has it.", hint)
    return UsageError(
        f"{message}: {widest.backend_limit}.",
        f"For that platform, give --backend one of: {', '.join(widest.backends or ())}.",
    )
