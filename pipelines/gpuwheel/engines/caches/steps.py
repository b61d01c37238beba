"""Notes which of a store's results are steps' that another machine could use."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from gpuwheel.engines.store import Manifest, Store, write_atomically
from gpuwheel.engines.values import Step


class Note(NamedTuple):
    """A step's result, how long it took to make, and when it was last used."""

    key: str
    seconds: float
    used: float


def is_portable(step: Step) -> bool:
    """Tell whether a step's result is worth carrying, and holds on any machine."""
    return not (step.root == "host" or step.devices or step.downloads)


def remember_step(store: Store, key: str, manifest: Manifest, seconds: float) -> None:
    """Keep a portable step's result."""
    store.remember(key, manifest)
    write_atomically(store.root / "steps" / key, f"{seconds:.1f}".encode())


def notes(store: Store) -> Iterator[Note]:
    """Yield the note of each portable result."""
    for path in (store.root / "steps").glob("[0-9a-f]*"):
        with suppress(FileNotFoundError, ValueError):
            used = (store.root / "results" / path.name).stat().st_mtime
            yield Note(path.name, float(path.read_bytes()), used)
