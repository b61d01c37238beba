"""Lists the locked environments that a target needs."""

from collections.abc import Mapping, Sequence

from gpuwheel.engines.lockfile import Lock, load_lock
from gpuwheel.engines.values import Environment
from gpuwheel.locks.extra_packages import FOR_TORCH
from gpuwheel.platforms import Platform


def name_endings(backends: Sequence[str]) -> dict[str, str]:
    """Return what each of a target's backends adds to the names of its environments.

    The first backend's SDK is called `sdk`, and a second backend's `sdkvulkan`.
    """
    return {backend: backend if position else "" for position, backend in enumerate(backends)}


def base_environments(platform: Platform, *more: str) -> dict[str, Environment]:
    """Return the environments that every step needs, and `more` of the base lock's."""
    base = load_lock("base", platform.subdir)
    return {name: base.environment(name) for name in (*platform.root_environments, "tools", *more)}


def checker(platform: Platform) -> Environment:
    """Return the Python of the check stage, which takes the place of `tools` there."""
    return load_lock("checker", platform.subdir).environment("checker", "tools")


def environments(
    platform: Platform,
    locks: Mapping[str, Lock | None],
    pythons: Sequence[str],
    tag: str | None = None,
    *,
    without: Sequence[str] = (),
) -> dict[str, Environment]:
    """Return a target's environments, given the lock of each of its backends.

    `without` names those to leave out, for work that does not go through every stage.
    """
    found = base_environments(platform, "toolchain")
    for backend, ending in name_endings(list(locks)).items():
        if lock := locks[backend]:
            names = (name for name in lock.environments if name != FOR_TORCH)
            found |= {name + ending: lock.environment(name) for name in names}
    found["checker"] = checker(platform)
    interpreters = load_lock("python", platform.subdir)
    found |= {version: interpreters.environment(version, "python") for version in pythons}
    found = platform.environments_for(found, tag or platform.tag)
    return {name: environment for name, environment in found.items() if name not in without}
