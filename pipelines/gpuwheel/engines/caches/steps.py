"""Tracks which results in a store are portable, meaning that another machine could reuse them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from gpuwheel.engines.store import Manifest, Store, write_atomically
from gpuwheel.engines.values import Step


class PortableResult(NamedTuple):
    """The key of a step's result, how long the step took, and when the result was last used."""

    key: str
    seconds: float
    used: float


def sees_machine(step: Step) -> bool:
    """Tell whether a step uses the machine's drivers or GPUs. No key can cover those."""
    return step.root == "host" or step.devices


def is_portable(step: Step) -> bool:
    """Tell whether a step's result is valid on any machine, and is worth exporting."""
    return not (sees_machine(step) or step.downloads)


def remember_step(store: Store, key: str, manifest: Manifest, seconds: float) -> None:
    """Cache a portable step's result, and record how long the step took."""
    store.remember(key, manifest)
    write_atomically(store.root / "steps" / key, f"{seconds:.1f}".encode())


def portable_results(store: Store, key: str = "[0-9a-f]*") -> Iterator[PortableResult]:
    """Yield every portable result in a store, or only the one with this key."""
    for path in (store.root / "steps").glob(key):
        with suppress(FileNotFoundError, ValueError):
            used = (store.root / "results" / path.name).stat().st_mtime
            yield PortableResult(path.name, float(path.read_bytes()), used)
