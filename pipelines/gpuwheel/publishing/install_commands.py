"""Writes the commands that install one wheel from an index, and no other build of its package."""

import collections
import functools
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuwheel.base.network import TORCH_INDEX
from gpuwheel.config.torch import RELEASE_WORD
from gpuwheel.publishing.manifest import ManifestEntry


class InstallCommands:
    """The commands for one index's wheels. `index` is the address of the front page's folder."""

    def __init__(self, wheels: Iterable[ManifestEntry], index: str) -> None:
        self._index = index.rstrip("/")
        self._offered = collections.defaultdict[tuple[str, str], list[ManifestEntry]](list)
        for wheel in wheels:
            self._offered[wheel.backend, wheel.project].append(wheel)
        # Most releases of a package have the same requirements as the one before.
        self._newest = functools.cache(self._find_newest)
        self._releases = functools.cache(self._find_releases)

    def of(self, wheel: ManifestEntry) -> dict[str, str]:
        """Return the command of each installer."""
        wheels = self._with_local_requirements(wheel)
        url = f"{self._index}/{wheel.backend}/"
        own = " ".join(map(_pin, wheels))
        # Without this pin, an installer may take another torch in order to get a newer wheel.
        pins = own + "".join(
            f' "torch=={release}.*"' for release in RELEASE_WORD.findall(wheel.backend)
        )
        more = [f"{TORCH_INDEX}/{wheel.torch_build}"] if wheel.torch_build else []
        for_pip = "".join(f" --extra-index-url {index}" for index in more)
        for_uv = "".join(f" --index {index}" for index in (url, *more))
        # pip takes the highest version from any index, so only a local version (`+cu126`) in the
        # pin makes it choose this index's wheel.
        if all(entry.version.local for entry in wheels):
            pip, reinstall = f"pip install {pins} --extra-index-url {url}{for_pip}", ""
        else:
            # --index-url would leave in force the extra indexes of pip's variables and configs.
            links = " ".join(f"--find-links {url}{entry.project}/" for entry in wheels)
            pip = f"pip install --force-reinstall --no-deps {own} --no-index {links}"
            pip += f"\npip install {pins}{for_pip}"
            reinstall = "".join(f" --reinstall-package {entry.project}" for entry in wheels)
        # uv stays with the first index that has a package, and asks PyPI last.
        return {
            "pip": pip,
            "uv": f"uv pip install {pins}{for_uv}{reinstall}",
            "uv project": f"uv add {pins}{for_uv}",
        }

    def _with_local_requirements(self, wheel: ManifestEntry) -> list[ManifestEntry]:
        """Return the wheel and those that it requires from its sub-index, which need pins too."""
        found = [wheel]
        for entry in found:
            for requirement in entry.requires:
                newest = self._newest(requirement, wheel.backend, wheel.systems)
                if newest and all(other.project != newest.project for other in found):
                    found.append(newest)
        return found

    def _find_newest(
        self, text: str, backend: str, systems: tuple[str, ...]
    ) -> ManifestEntry | None:
        requirement = Requirement(text)
        offered = self._releases(canonicalize_name(requirement.name), backend, systems)
        fitting = list(requirement.specifier.filter(offered))
        return offered[max(fitting)] if fitting else None

    def _find_releases(
        self, project: str, backend: str, systems: tuple[str, ...]
    ) -> dict[Version, ManifestEntry]:
        offered = self._offered[backend, project]
        return {entry.version: entry for entry in offered if set(entry.systems) & set(systems)}


def _pin(wheel: ManifestEntry) -> str:
    # `==1.0` also matches `1.0+cpu`, which installers take for the newer of the two.
    return f'"{wheel.project}{"==" if wheel.version.local else "==="}{wheel.version}"'
