"""Reads the locks in `toolchains/`."""

import functools
from pathlib import Path
from typing import Literal

from gpuwheel.engines.values import Environment, Package
from gpuwheel.frozen import Frozen

_INSTALLED = Path(__file__).parent / "toolchains"
FOLDER = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[2] / "toolchains"


class Lock(Frozen):
    """The solved environments of one toolchain definition, for one conda platform."""

    version: Literal[1]
    environments: dict[str, tuple[Package, ...]]

    def environment(self, name: str, mount: str | None = None) -> Environment:
        """Return the environment `name`, to be mounted under that name or under `mount`."""
        return Environment(mount=mount or name, packages=self.environments[name])


def lock_path(name: str, subdir: str) -> Path:
    """Return where the lock of the definition `name` is kept."""
    return FOLDER / f"{name}.{subdir}.lock.json"


@functools.cache
def load_lock(name: str, subdir: str) -> Lock:
    """Read a lock that ships with gpuwheel."""
    return Lock.model_validate_json(lock_path(name, subdir).read_bytes())
