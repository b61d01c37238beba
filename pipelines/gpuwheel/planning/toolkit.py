"""Settles how one target builds a backend: for which architectures, and with which runtimes."""

from collections.abc import Mapping, Sequence

from gpuwheel.backends import Backend, backend_names, find_backend
from gpuwheel.checks.architectures import in_order
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.schema import Config
from gpuwheel.config.values import architecture_words
from gpuwheel.engines.lockfile import Lock
from gpuwheel.errors import UsageError
from gpuwheel.kinds.base import ToolkitUse
from gpuwheel.locks.cuda_routes import compiler_for
from gpuwheel.model.target import Toolkit
from gpuwheel.platforms import Platform


def plan_toolkit(
    spec: BackendSpec, lock: Lock | None, config: Config, platform: Platform, use: ToolkitUse
) -> Toolkit:
    """Return a backend's options, or reject those that its compiler or vendor does not offer."""
    backend, supported = find_backend(spec.backend), lock.architectures if lock else ()
    asked = list(backend.compiled_for(_asked(backend, config), supported))
    for name in asked:
        if name.partition(":")[0] not in supported:
            raise UsageError(
                f"The compiler of {spec.name} has no architecture {name}.",
                f"It has: {', '.join(known for known in supported if 'compute_' not in known)}.",
            )
    built = asked or backend.default_architectures(spec.version, supported, use.as_built)
    if config.runtime and backend.policies and config.runtime not in backend.policies:
        raise UsageError(
            f"The runtime of {backend.name} cannot be {config.runtime}: {backend.policy_limit}.",
            f"Choose from: {', '.join(backend.policies)}.",
        )
    versions = lock.versions("sdk") if lock else {}
    return Toolkit(
        backend=backend.name,
        version=spec.version,
        architectures=tuple(in_order(set(map(use.as_built, built)))),
        chosen=bool(asked),
        policy=(config.runtime or backend.policies[0]) if backend.policies else None,
        runtimes=platform.runtimes(backend.runtimes(versions) if versions else ()),
        software_device=use.software_device,
        compiler=compiler_for(spec, platform, config.cuda_compiler),
    )


def owner(word: str) -> str:
    """Return the backend that an architecture belongs to."""
    for name in backend_names():
        if find_backend(name).architectures(word):
            return name
    raise _unknown(word)


def require_owners(words: Sequence[str], specs: Sequence[BackendSpec]) -> None:
    """Reject an architecture that belongs to none of the chosen backends."""
    chosen = {spec.backend for spec in specs}
    for word in words:
        if (name := owner(word)) not in chosen:
            raise UsageError(
                f"The architecture {word} is one of {name}'s, which is not being built.",
                f"Add --backend {name}, or remove it.",
            )


def without_architectures(
    defines: Mapping[str, str], specs: Sequence[BackendSpec]
) -> dict[str, str]:
    """Return the user's defines without those that `plan_toolkit` reads as --arch."""
    read = {name for spec in specs for name in find_backend(spec.backend).architecture_defines}
    return {name: value for name, value in defines.items() if name not in read}


def _asked(backend: Backend, config: Config) -> list[str]:
    """Return the architectures that --arch or CMake's defines name, or else its variables."""
    given = {"--arch": [word for word in config.arch if backend.architectures(word)]}
    for name in sorted(set(backend.architecture_defines).intersection(config.define)):
        given[name] = architecture_words(config.define[name])
        for word in given[name]:
            if not backend.architectures(word):
                raise _unknown(word)
    if not (given := {origin: words for origin, words in given.items() if words}):
        given = _in_variables(backend, config.environment)
    meanings = {}
    for origin, words in given.items():
        read = backend.architectures if origin == "--arch" else backend.cmake_architectures
        meanings[origin] = [name for word in words for name in read(word)]
    # `--arch 75` agrees with CMake's 75, which adds PTX to it.
    as_written = {
        frozenset(name for word in words for name in backend.architectures(word))
        for words in given.values()
    }
    if len(as_written) > 1 and len(set(map(frozenset, meanings.values()))) > 1:
        raise UsageError(
            f"{' and '.join(given)} name different architectures.", "Keep only --arch."
        )
    return list(dict.fromkeys(name for names in meanings.values() for name in names))


def _in_variables(backend: Backend, environment: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the first variable that lists architectures. Any other value is the project's own."""
    for name in (*backend.architecture_defines, *backend.architecture_variables):
        words = architecture_words(environment.get(name, ""))
        if words and all(map(backend.architectures, words)):
            return {name: words}
    return {}


def _unknown(word: str) -> UsageError:
    hint = (
        'Write it as in 8.6, sm_86, 8.6+PTX, all-major, gfx1100, spir64 or "RTX 3060", or leave it'
        " out for current cards."
    )
    if word == "native":
        return UsageError("A wheel for 'native' would run only on this machine's GPU.", hint)
    return UsageError(f"'{word}' is not the name of a GPU architecture.", hint)
