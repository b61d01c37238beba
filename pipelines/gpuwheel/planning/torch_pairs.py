"""Pairs the releases of torch with a backend, and gives each the toolkit that it was built with."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from packaging.version import Version

from gpuwheel.backends import find_backend
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.torch import NEWEST, STABLE, release_of
from gpuwheel.locks.torch import FIRST_STABLE, Torch, TorchFinder, cuda_on_pypi, on_pypi
from gpuwheel.planning.torch_use import TorchUse


class TorchPair(NamedTuple):
    """A backend, and the torch that its wheels are built against."""

    spec: BackendSpec
    torch: Torch

    @property
    def word(self) -> str:
        """What it adds to a build's key."""
        return STABLE if self.torch.stable_abi else f"torch{self.torch.release}"


async def torch_pairs(
    use: TorchUse, written: BackendSpec, locks: Collection[str], finder: TorchFinder
) -> tuple[list[TorchPair], dict[str, str]]:
    """Return the pairs, and why each version that was asked for has none.

    `written` has its version as the user wrote it: absent, major, or major and minor.
    """
    pairs, reasons = [], {}
    for asked in use.asked or (NEWEST,):
        versions = reversed(cuda_on_pypi()) if asked == NEWEST else [asked]
        if not (allowed := [version for version in versions if _is_allowed(version, use)]):
            reasons[asked] = f"the project requires torch{use.allowed}"
        elif pair := await _first_pair(allowed, use, written, locks, finder):
            pairs.append(pair)
        else:
            reasons[asked] = _why_not(asked, written)
    # One wheel on the stable ABI serves every release, and the newest has all the headers.
    pairs.sort(key=lambda pair: Version(pair.torch.version))
    return list({(pair.spec, pair.word): pair for pair in pairs}.values()), reasons


def _is_allowed(version: str, use: TorchUse) -> bool:
    if version != release_of(version):
        return version in use.allowed
    return any(f"{version}.{patch}" in use.allowed for patch in range(10))


async def _first_pair(
    versions: Sequence[str],
    use: TorchUse,
    written: BackendSpec,
    locks: Collection[str],
    finder: TorchFinder,
) -> TorchPair | None:
    backend = find_backend(written.backend)
    candidates = [
        (version, toolkit)
        for version in versions
        for toolkit in _toolkits(version, written, locks, use.stable_abi)
    ]
    if written.backend == "cuda":
        # What PyPI has comes first, so that `pip install torch` gives the torch of the build.
        candidates.sort(key=lambda pair: cuda_on_pypi().get(release_of(pair[0])) != pair[1])
    for version, toolkit in candidates:
        variant = backend.label(toolkit) if toolkit else "cpu"
        if torch := await finder.find(_exact(version, use), variant):
            if use.stable_abi and written.backend == "cuda":
                toolkit = _oldest_cuda(written, str(toolkit))
            own = torch.model_copy(update={"stable_abi": use.stable_abi})
            return TorchPair(BackendSpec(written.backend, toolkit), own)
    return None


def _toolkits(
    version: str, written: BackendSpec, locks: Collection[str], stable_abi: bool
) -> Sequence[str | None]:
    """Return the versions of the toolkit to look for a build of torch with, the best first."""
    if not find_backend(written.backend).default_version:
        return [None]
    usual = cuda_on_pypi().get(release_of(version)) if written.backend == "cuda" else None
    wanted = written.version or ""
    # On the stable ABI, only the major version has to agree.
    prefix = wanted.partition(".")[0] if stable_abi else wanted
    if usual and (not prefix or f"{usual}.".startswith(f"{prefix}.")):
        return [usual]
    if "." in wanted:
        return [wanted]
    names = (name for name in locks if name.startswith(written.name))
    return sorted((name.removeprefix(written.backend) for name in names), key=Version, reverse=True)


def _exact(version: str, use: TorchUse) -> str:
    """Return the patch release that the project insists on, if it rules out the newest."""
    if version not in cuda_on_pypi() or (newest := on_pypi(version).version) in use.allowed:
        return version
    patches = (f"{version}.{patch}" for patch in range(Version(newest).micro, -1, -1))
    return next(filter(use.allowed.contains, patches), version)


def _oldest_cuda(written: BackendSpec, toolkit: str) -> str:
    """A wheel for every release must do with the oldest CUDA libraries that any of them pins."""
    if "." in (written.version or ""):
        return str(written.version)
    major = toolkit.partition(".")[0]
    stable = (cuda for release, cuda in cuda_on_pypi().items() if Version(release) >= FIRST_STABLE)
    return next((cuda for cuda in stable if cuda.startswith(f"{major}.")), toolkit)


def _why_not(asked: str, written: BackendSpec) -> str:
    usual = cuda_on_pypi().get(release_of(asked)) if written.backend == "cuda" else None
    instead = f", and PyPI's build is for cuda{usual}" if usual else ""
    return f"PyTorch's index has no such build for {written.name}{instead}"
