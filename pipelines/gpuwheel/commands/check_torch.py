"""Fetches the symbols of the torch that `gpuwheel check --torch` holds a wheel against."""

import re
import tempfile
import zipfile
from pathlib import Path

from anyio.to_thread import run_sync

from gpuwheel.base import machine
from gpuwheel.base.immutable import digest_of
from gpuwheel.checks.torch_abi import TorchSymbols, read_symbols
from gpuwheel.config.torch import NEWEST, release_of
from gpuwheel.engines.download_cache import Downloads
from gpuwheel.engines.store import Store
from gpuwheel.errors import UsageError
from gpuwheel.locks.pythons import DEFAULT_PYTHON
from gpuwheel.locks.torch import TorchFinder, cuda_on_pypi, variant_on_pypi
from gpuwheel.runner.reporter import Reporter


async def symbols_of_torch(asked: str, wheel: str, reporter: Reporter) -> TorchSymbols:
    """Return those of PyPI's build, or of the ROCm build that the wheel's file name asks for."""
    if not re.search(r"linux\w*_x86_64", wheel):
        raise UsageError(
            f"--torch is for wheels for Linux on x86-64, unlike {wheel}.", "Remove it."
        )
    (store := Store(machine.cache_folder())).tag()
    version = list(cuda_on_pypi())[-1] if asked == NEWEST else asked
    named = re.search(r"rocm\d+\.\d+", wheel)
    variant = named[0] if named else variant_on_pypi(release_of(version))
    if not (variant and (torch := await TorchFinder(store).find(version, variant))):
        raise UsageError(
            f"gpuwheel knows no torch {version} for {wheel}.",
            f"It knows these releases: {', '.join(cuda_on_pypi())}.",
        )
    # The libraries have the same symbols for every Python.
    package = torch.wheels.get(DEFAULT_PYTHON) or next(iter(torch.wheels.values()))
    if (known := store.recall(key := digest_of("torch symbols", package.sha256))) is None:
        with reporter.activity("", "download", package.name) as activity:
            paths = await Downloads(store).packages([package], activity)
        found = await run_sync(_read, torch.version, paths[package], store.root)
        store.remember(key, known := {name: sorted(own) for name, own in found.libraries.items()})
    return TorchSymbols(torch.version, {name: frozenset(own) for name, own in known.items()})


def _read(version: str, wheel: Path, scratch: Path) -> TorchSymbols:
    with tempfile.TemporaryDirectory(dir=scratch) as folder, zipfile.ZipFile(wheel) as archive:
        names = filter(
            re.compile(r"torch/lib/lib(c10|shm|torch)\w*\.so").fullmatch, archive.namelist()
        )
        archive.extractall(folder, list(names))
        return read_symbols(version, Path(folder, "torch/lib"))
