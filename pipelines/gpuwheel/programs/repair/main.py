"""Turns the wheel that a project built into one that can be given to others.

    unpack ─ prune ─ include ─ strip ─ bundle ─ declare ─ pack

The sequence is the same on every system. Each system's folder has a `Repairer` with what differs.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

from gpuwheel.checks.binary import System
from gpuwheel.programs.repair import foreign, ggml
from gpuwheel.programs.repair.bundling import Bundle, Exclusions
from gpuwheel.programs.repair.finish import finish
from gpuwheel.programs.repair.include import add_libraries
from gpuwheel.programs.repair.request import Request
from gpuwheel.programs.repair.run_time_kernels import with_only_run_time_kernels
from gpuwheel.programs.repair.torch import torch_requirement
from gpuwheel.programs.repair.unpacked import UnpackedWheel
from gpuwheel.programs.step import fail, mount, mounted


class Repairer(ABC):
    """The parts of a repair that depend on the system. `root` is an unpacked wheel's folder."""

    system: System
    #: The glob that matches the file name of a shared library.
    library_glob: str
    no_binaries_error = (
        "the project built a wheel with no native code for its processor, which needs no gpuwheel."
    )

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def binaries(self, root: Path) -> list[Path]:
        """Return the wheel's libraries and programs, sorted by path."""

    @abstractmethod
    def foreign(self, root: Path) -> list[Path]:
        """Return those of the binaries that are for another processor, and so are only data."""

    @abstractmethod
    def remove_prefix(self, root: Path, files: Collection[Path]) -> None:
        """Take an install prefix's `files` out of the wheel, without losing a needed library."""

    @abstractmethod
    def search_folders(self, project: list[Path], sdks: list[Path]) -> list[Path]:
        """Return where to look for libraries, in order, given the project's and SDKs' folders."""

    def include_destinations(self, default: str) -> dict[str, str]:
        """Return the globs of `repair.include` to copy in, each with its folder in the wheel."""
        return {glob: folder or default for glob, folder in self.request["include"].items()}

    @abstractmethod
    def normalise(self, root: Path) -> None:
        """Rename or remove the binaries that need it, before any binary is changed."""

    @abstractmethod
    def strip(self, paths: Sequence[Path]) -> None:
        """Remove the symbols that only a debugger reads."""

    @abstractmethod
    def bundle(self, wheel: UnpackedWheel, exclusions: Exclusions, folders: list[Path]) -> Bundle:
        """Link the binaries to the wheel's own libraries, and copy in others from `folders`."""

    @abstractmethod
    def link_included(self, root: Path, paths: Sequence[Path]) -> None:
        """Let the binaries open the included libraries by name. `paths` are relative to `root`."""


def repair(repairer: Repairer) -> None:
    """Leave the repaired wheel in `out/wheel`, and report its facts."""
    request = repairer.request
    (built,) = mount("wheel").glob("*.whl")
    wheel = UnpackedWheel(built, mount("build") / "built")
    folders = _search_folders(repairer)

    _prune(repairer, wheel)
    foreign.hold_back(wheel.folder, repairer.foreign(wheel.folder))
    destinations = repairer.include_destinations(f"{built.name.partition('-')[0]}.libs")
    included = add_libraries(wheel.folder, destinations, folders)
    for plugins in mounted("plugins"):
        ggml.add_plugins(plugins, repairer.binaries(wheel.folder), repairer.system)
    _strip(repairer, wheel.folder)
    late = with_only_run_time_kernels(wheel.folder, repairer.binaries(wheel.folder))

    if torch := request.get("torch"):
        binaries = repairer.binaries(wheel.folder)
        wheel.add_requirements([torch_requirement(torch, wheel.folder, binaries)])
    # The requirements are read now, since bundling adds those of the vendor's runtimes.
    excluded = [*request["exclude"], *(torch["libraries"] if torch else ())]
    exclusions = Exclusions(excluded, wheel.required)
    bundle = repairer.bundle(wheel, exclusions, folders)
    repairer.link_included(bundle.wheel.folder, list(included))
    foreign.put_back(bundle.wheel.folder)

    needs = _declare(bundle, exclusions)
    originals = [*bundle.originals, *included.values()]
    finish(bundle.wheel, request, originals, needs, bundle.left_out, late)


def _search_folders(repairer: Repairer) -> list[Path]:
    libraries = (path for top in mounted("src") for path in top.rglob(repairer.library_glob))
    sdks = repairer.request["sdks"]
    return repairer.search_folders(
        project=sorted({path.parent for path in libraries}),
        sdks=[mount(name) / folder for name, folders in sdks.items() for folder in folders],
    )


def _prune(repairer: Repairer, wheel: UnpackedWheel) -> None:
    stray = ggml.stray_files(wheel.folder, repairer.request)
    # If the wheel has no other binaries, the package opens its libraries where they are.
    if stray and not stray.issuperset(repairer.binaries(wheel.folder)):
        repairer.remove_prefix(wheel.folder, stray)
    wheel.drop_development_files(repairer.request["keep"])


def _strip(repairer: Repairer, root: Path) -> None:
    repairer.normalise(root)
    if not (binaries := repairer.binaries(root)):
        fail(repairer.no_binaries_error)
    for binary in binaries:
        binary.chmod(0o755)  # On Debian, CMake installs libraries without the execute bit.
    # This comes before any relinking, since strip damages a file whose sections patchelf has moved
    # (auditwheel#716).
    repairer.strip(binaries)


def _declare(bundle: Bundle, exclusions: Exclusions) -> set[str]:
    """Return the libraries that the user's machine must have, and name them in the metadata."""
    needs = bundle.drivers | bundle.system_runtimes | exclusions.unprovided(bundle.left_out)
    bundle.wheel.add_requirements(sorted(needs - bundle.drivers), "Requires-External")
    return needs
