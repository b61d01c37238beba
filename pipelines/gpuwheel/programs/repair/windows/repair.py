"""Repairs a wheel for Windows, with delvewheel."""

import dataclasses
import fnmatch
import os
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from gpuwheel.programs.repair.bundling import Bundle, Exclusions
from gpuwheel.programs.repair.main import Repairer, repair
from gpuwheel.programs.repair.prefix import aside_folder, set_aside
from gpuwheel.programs.repair.unpacked import UnpackedWheel
from gpuwheel.programs.repair.windows import mingw
from gpuwheel.programs.repair.windows.beside import copy_beside, installed_folder
from gpuwheel.programs.repair.windows.binaries import (
    find_binaries,
    imported_by_any,
    is_pe,
    is_x86_64,
)
from gpuwheel.programs.repair.windows.delve import run_delvewheel
from gpuwheel.programs.repair.windows.private_names import make_private
from gpuwheel.programs.repair.windows.runtimes import provide_runtimes
from gpuwheel.programs.repair.windows.search import add_to_search_path
from gpuwheel.programs.step import activate, fail, mount, read_request

#: The name on Windows of a driver's library, by its name on Linux.
_DRIVERS = {"libvulkan.so.1": "vulkan-1.dll"}


class WindowsRepairer(Repairer):
    """Runs on Windows after a build with MSVC, and on Linux after one with MinGW."""

    system = "windows"
    library_glob = "*.dll"
    no_binaries_error = (
        "the project built a wheel with no code for Windows. On Linux, only CMake builds any."
    )

    def binaries(self, root: Path) -> list[Path]:
        return find_binaries(root)

    def foreign(self, root: Path) -> list[Path]:
        return [path for path in find_binaries(root) if not is_x86_64(path)]

    def remove_prefix(self, root: Path, files: Collection[Path]) -> None:
        set_aside(files)

    def search_folders(self, project: list[Path], sdks: list[Path]) -> list[Path]:
        # MSVC's own runtimes are searched, since System32 may have an older msvcp140.dll.
        redist = os.environ.get("VCTOOLSREDISTDIR")
        msvc = sorted(Path(redist).glob("x64/Microsoft.VC*")) if redist else []
        folders = (*project, *msvc, mingw.folder("lib"), *sdks)
        return [aside_folder(), *(folder for folder in folders if any(folder.glob("*.dll")))]

    def include_destinations(self, default: str) -> dict[str, str]:
        # delvewheel adds the libraries that have no folder of their own.
        return {glob: folder for glob, folder in self.request["include"].items() if folder}

    def normalise(self, root: Path) -> None:
        # A build backend that ran on Linux has named each extension module for Linux.
        for path in [path for path in root.rglob("*") if path.is_file() and is_pe(path)]:
            name = re.sub(r"\.abi3\.(so|pyd)$", ".pyd", path.name)
            name = re.sub(
                r"\.cpython-(\w+)-x86_64-linux-gnu\.(so|pyd)$", r".cp\1-win_amd64.pyd", name
            )
            path.rename(path.with_name(name))

    def strip(self, paths: Sequence[Path]) -> None:
        # Only MinGW's binaries need this. MSVC keeps symbols in files of their own.
        if mingw.is_used():
            mingw.strip(paths)

    def bundle(self, wheel: UnpackedWheel, exclusions: Exclusions, folders: list[Path]) -> Bundle:
        wheel.set_platform(self.request["tag"])
        # Windows ignores the case of a DLL's name, so all names here are in lower case.
        globs = [glob.lower() for glob in exclusions.globs]
        exclusions = dataclasses.replace(exclusions, globs=globs)
        imported = imported_by_any(find_binaries(wheel.folder))
        drivers = imported.intersection(
            _DRIVERS.get(name, name) for name in self.request["driver_libraries"]
        )
        left_out = set(filter(exclusions.covers, imported))
        policies, runtime_folders = provide_runtimes(
            wheel, self.request["runtimes"], imported - left_out
        )
        excluded = {*drivers, *globs, *left_out, *policies}
        included = [glob for glob, folder in self.request["include"].items() if not folder]
        wheel, bundled = run_delvewheel(wheel, folders, excluded, _matching(folders, included))
        if suffix := self.request["private_suffix"]:
            make_private(wheel.folder, suffix, bundled)
        copy_beside(wheel.folder, bundled)

        # delvewheel patches the package to find its DLLs, but not for a plain LoadLibrary.
        holders = {folder.name for folder in wheel.folder.glob("*.libs")}
        holders |= {str(installed_folder(wheel.folder, path)) for path in bundled}
        add_to_search_path(wheel.folder, sorted(holders), runtime_folders, self.request["plugin"])
        # The bundled DLLs may import more of the excluded ones.
        left_out |= set(filter(exclusions.covers, imported_by_any(find_binaries(wheel.folder))))
        return Bundle(
            wheel,
            originals=_originals(bundled, folders),
            left_out=left_out,
            # A driver's library that the config excludes is declared like any other excluded one.
            drivers=drivers - exclusions.unprovided(left_out),
            system_runtimes={name for name, policy in policies.items() if policy == "system"},
        )

    def link_included(self, root: Path, paths: Sequence[Path]) -> None:
        """Do nothing: a DLL has no search path, and `bundle` has given the package one."""


def _originals(bundled: list[Path], folders: list[Path]) -> list[Path]:
    """Return the files that delvewheel has copied in. It puts a hash in their names."""
    names = {re.sub(r"-[0-9a-f]{32}", "", path.name).lower() for path in bundled}
    return [path for folder in folders for path in folder.iterdir() if path.name.lower() in names]


def _matching(folders: list[Path], globs: list[str]) -> list[str]:
    present = sorted({path.name for folder in folders for path in folder.iterdir()})
    for glob in globs:
        if not fnmatch.filter(present, glob):
            fail(f"repair.include names {glob}, which deps.outputs does not have.")
    return [name for glob in globs for name in fnmatch.filter(present, glob)]


if __name__ == "__main__":
    sys.path.append(str(mount("toolchain") / "site"))  # On Linux, pefile is in the toolchain.
    os.environ["SOURCE_DATE_EPOCH"] = "0"  # Otherwise strip writes the time into each file.
    activate()
    repair(WindowsRepairer(read_request()))
