"""Narrows a config to the backends and platforms that the command line chooses."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from gpuwheel.config.backend_spec import WheelSpecs, choose, read_backend
from gpuwheel.config.schema import Config
from gpuwheel.engines.lockfile import shipped_locks
from gpuwheel.planning.platform_matrix import Pair, can_take, included
from gpuwheel.planning.split import with_extras_listed
from gpuwheel.planning.toolkit import owner
from gpuwheel.platforms import DEFAULT_PLATFORM, find_platform
from gpuwheel.platforms.builders import build_routes, own_platform

#: The backends and the platforms that are paired with each other, and the pairs beyond those.
_Narrowed = tuple[tuple[str, ...], tuple[str, ...], list[Pair]]


def with_options(config: Config, options: Config, builders: Collection[str]) -> Config:
    """Return the config with the options' keys replaced.

    A config describes all its builds. The chosen backends keep their versions, architectures and
    platforms from it, and the chosen platforms their backends. Its lists of link modes and CPU
    levels stay, since they name the wheels. `builders` are the platforms that the engine runs
    steps on.
    """
    config = with_extras_listed(config)
    lists = {key: own for key in ("link", "cpu") if isinstance(own := getattr(config, key), tuple)}
    merged = config.overridden_by(options).model_copy(update=lists)
    if not (options.backends or options.platforms):
        return merged
    narrow = _for_backends if options.backends else _for_platforms
    backends, platforms, pairs = narrow(config, options, builders)
    wheels = _wheels([*backends, *(pair.backend for pair in pairs)])
    chosen = {spec.backend for wheel in wheels for spec in wheel}
    changes = {
        "backends": backends,
        "platforms": platforms,
        "arch": options.arch or tuple(word for word in config.arch if owner(word) in chosen),
        "matrix": merged.matrix.model_copy(update={"include": tuple(map(" ".join, pairs))}),
    }
    return merged.model_copy(update=changes)


def _for_backends(config: Config, options: Config, builders: Collection[str]) -> _Narrowed:
    pairs = included(config)
    known = [*config.backends, *(pair.backend for pair in pairs)]
    if options.platforms:
        # A version that is only included for another platform is not meant.
        near = [
            pair.backend for pair in pairs if _among(pair.platform, options.platforms, builders)
        ]
        known = [*config.backends, *near]
    backends = tuple(word for text in options.backends for word in _versions(text, known))
    if options.platforms:
        return backends, options.platforms, []
    pairs = [pair for pair in pairs if _wheels([pair.backend])[0] in _wheels(backends)]
    only_included = set(_wheels([pair.backend for pair in pairs])) - set(_wheels(config.backends))
    backends = tuple(word for word in backends if not only_included >= set(_wheels([word])))
    fitting = tuple(
        name for name in config.platforms if can_take(name, _wheels(backends), builders)
    )
    # With no platform left, the error names one of the config's.
    return backends, fitting or config.platforms, pairs


def _for_platforms(config: Config, options: Config, builders: Collection[str]) -> _Narrowed:
    pairs = [
        pair for pair in included(config) if _among(pair.platform, options.platforms, builders)
    ]
    usual = config.platforms or [own_platform(builders).name]
    platforms = tuple(
        name
        for name in options.platforms
        if _among(name, usual, builders)
        or not _among(name, [pair.platform for pair in pairs], builders)
    )
    fitting = tuple(
        word
        for word in config.backends
        if any(can_take(name, _wheels([word]), builders) for name in platforms)
    )
    # With no backend left, the error names one of the config's.
    return fitting or (config.backends if platforms else ()), platforms, pairs


def _wheels(backends: Sequence[str]) -> list[WheelSpecs]:
    return choose(backends, shipped_locks(find_platform(DEFAULT_PLATFORM).subdir))


def _among(platform: str, others: Iterable[str], builders: Collection[str]) -> bool:
    tags = {build_routes(name, builders)[0].tag for name in others}
    return build_routes(platform, builders)[0].tag in tags


def _versions(text: str, configured: Sequence[str]) -> Iterator[str]:
    """Return a wheel's backends, once for each version that the config has of a bare one."""
    words = [word for wheel in configured for word in wheel.split("+")]

    def meant(word: str) -> list[str]:
        if not (bare := read_backend(word)) or bare.version:
            return [word]
        specs = zip(words, map(read_backend, words), strict=True)
        return [own for own, spec in specs if spec and spec.backend == bare.backend] or [word]

    return map("+".join, itertools.product(*map(meant, text.split("+"))))
