"""One module for each backend, found by its name."""

import functools
import importlib
import pkgutil

from gpuwheel.backends.base import Backend
from gpuwheel.errors import UsageError, suggest

__all__ = ["Backend", "backend_names", "find_backend"]


def backend_names() -> list[str]:
    """Return the name of every backend."""
    return [name for name in _modules() if name != "base"]


def find_backend(name: str) -> Backend:
    """Return the backend called `name`."""
    if name not in backend_names():
        raise UsageError(f"There is no backend '{name}'.", suggest(name, backend_names()))
    backend: Backend = importlib.import_module(f"{__name__}.{name}").BACKEND
    return backend


@functools.cache
def _modules() -> tuple[str, ...]:
    return tuple(module.name for module in pkgutil.iter_modules(__path__))
