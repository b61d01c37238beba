"""Repairs a wheel for Linux, with patchelf and auditwheel."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from gpuwheel.checks.formats.elf import find_elves, read_elf
from gpuwheel.checks.manylinux import outside_libraries, system_libraries
from gpuwheel.programs.repair.bundling import (
    Bundle,
    Exclusions,
    fail_for_missing_library,
    run_bundler,
)
from gpuwheel.programs.repair.linux.libraries import (
    add_to_search_paths,
    drop_unless_needed,
    link_bundled_libraries,
    relink,
)
from gpuwheel.programs.repair.linux.runtimes import opened_runtimes, provide_runtimes
from gpuwheel.programs.repair.linux.symbols import require_promised_symbols
from gpuwheel.programs.repair.main import Repairer, repair
from gpuwheel.programs.repair.scripts import move_linked_programs
from gpuwheel.programs.repair.unpacked import UnpackedWheel
from gpuwheel.programs.step import fail, mount, read_request, run


class LinuxRepairer(Repairer):
    """Serves the build machine's own processor, and Arm as a cross target."""

    system = "linux"
    library_glob = "*.so*"

    @property
    def _machine(self) -> str:
        return self.request["tag"].split("_", 3)[3]

    @property
    def _is_cross_build(self) -> bool:
        return self._machine != os.uname().machine

    def binaries(self, root: Path) -> list[Path]:
        return list(find_elves(root))

    def foreign(self, root: Path) -> list[Path]:
        machines = {path: elf.machine for path, elf in find_elves(root).items()}
        own = {path.name for path, machine in machines.items() if machine == self._machine}
        for path, machine in machines.items():
            # A project that ships a library for every processor has one for the target too.
            if self._is_cross_build and machine == os.uname().machine and path.name not in own:
                fail(
                    f"{path.relative_to(root)} is for {machine}, and not for {self._machine}. Have"
                    " the project compile it with $CC or $CXX, or leave it out of the wheel."
                )
        return [path for path, machine in machines.items() if machine != self._machine]

    def remove_prefix(self, root: Path, files: Collection[Path]) -> None:
        drop_unless_needed(root, files)

    def search_folders(self, project: list[Path], sdks: list[Path]) -> list[Path]:
        if self._is_cross_build:
            return [*project, *sdks, *mount("toolchain").glob(f"lib/gcc/{self._machine}-*/*")]
        image = _folders_of_image() if self.request["bundle_from_root"] else []
        return [*project, *sdks, mount("toolchain") / "lib", *image]

    def normalise(self, root: Path) -> None:
        # The build backend has named each extension module for the build machine's processor.
        built, wanted = (f"-{name}-linux-gnu.so" for name in (os.uname().machine, self._machine))
        for path in list(root.rglob(f"*.cpython-*{built}")):
            path.rename(path.with_name(path.name.removesuffix(built) + wanted))

    def strip(self, paths: Sequence[Path]) -> None:
        run("strip", "--strip-unneeded", *paths)

    def bundle(self, wheel: UnpackedWheel, exclusions: Exclusions, folders: list[Path]) -> Bundle:
        tag, drivers = self.request["tag"], self.request["driver_libraries"]
        present, elves = system_libraries(tag).union(drivers), find_elves(wheel.folder)
        needs = {path: set(elf.needed) - present for path, elf in elves.items()}
        move_linked_programs(wheel.folder, needs)
        relink(wheel.folder, self.request["private_suffix"])
        wheel.set_platform(f"linux_{self._machine}")
        runtimes = self.request["runtimes"]
        patterns = [runtime["libraries"] for runtime in runtimes]

        def stays_outside(name: str) -> bool:
            provided = name in outside_libraries(tag, drivers, patterns, [name])
            return provided or exclusions.covers(name) or _is_libpython(name)

        staging = mount("build") / "bundled"
        originals, outside = self._stage_libraries(wheel.folder, stays_outside, folders, staging)
        libpython = set(filter(_is_libpython, outside))
        outside -= libpython | system_libraries(tag)
        if originals or libpython:
            wheel = self._run_auditwheel(wheel, outside, staging)
        left_out = set(filter(exclusions.covers, outside))
        opened = opened_runtimes(wheel.folder, folders, exclusions.covers) if runtimes else {}
        return Bundle(
            wheel,
            originals=[*originals, *provide_runtimes(wheel, runtimes, folders, left_out, opened)],
            left_out=left_out,
            drivers=outside.intersection(drivers),
            system_runtimes={
                name
                for name in outside.union(*opened.values())
                for runtime in runtimes
                if runtime["policy"] == "system" and re.fullmatch(runtime["libraries"], name)
            },
        )

    def link_included(self, root: Path, paths: Sequence[Path]) -> None:
        if paths:
            add_to_search_paths(root, paths)

    def _stage_libraries(
        self, root: Path, stays_outside: Callable[[str], bool], folders: list[Path], staging: Path
    ) -> tuple[list[Path], set[str]]:
        """Put in `staging` a stripped copy of each library that auditwheel must bundle.

        Return their originals in `folders`, and the names of the libraries that stay outside.
        """
        staging.mkdir()
        elves = find_elves(root)
        known, outside = {path.name for path in elves}, set()
        pending = [(path.relative_to(root), elf) for path, elf in elves.items()]
        originals = []
        for binary, elf in pending:
            for name in elf.needed:
                if name in known:
                    continue
                known.add(name)
                if stays_outside(name):
                    outside.add(name)
                    continue
                candidates = [folder / name for folder in folders]
                if not (original := next(filter(Path.exists, candidates), None)):
                    fail_for_missing_library(binary, name)
                originals.append(original.resolve())
                self.strip([shutil.copyfile(original, staging / name)])
                with original.open("rb") as file:
                    if library := read_elf(file):
                        pending.append((Path(name), library))
        return originals, outside

    def _run_auditwheel(
        self, wheel: UnpackedWheel, excluded: set[str], staging: Path
    ) -> UnpackedWheel:
        """Bundle the staged libraries and unlink libpython. The check stage judges the result."""
        own = {str(path.relative_to(wheel.folder)): path for path in self.binaries(wheel.folder)}
        staged = {path.name: path for path in sorted(staging.iterdir())}
        require_promised_symbols(own | staged, self.request["tag"])
        # auditwheel accepts no tag of another processor than its own.
        policy = "auto" if self._is_cross_build else self.request["tag"]
        wheel = run_bundler(
            wheel,
            *("auditwheel", "repair", "--plat", policy, "--only-plat", "-z", "0"),
            "--disable-isa-ext-check",
            *(f"--exclude={name}" for name in sorted(excluded)),
            env={"LD_LIBRARY_PATH": str(staging)},
        )
        link_bundled_libraries(wheel.folder)
        return wheel


def _is_libpython(name: str) -> bool:
    return name.startswith("libpython")


def _folders_of_image() -> list[Path]:
    """Return the library folders of the user's own image."""
    prefixes = [*os.environ.get("CMAKE_PREFIX_PATH", "").split(":"), "/usr/local", "/usr"]
    below = ("lib64", "lib/x86_64-linux-gnu", "lib")
    named = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    return named + [Path(prefix, name) for prefix in prefixes if prefix for name in below]


if __name__ == "__main__":
    os.environ["PATH"] += f":{mount('tools') / 'bin'}"
    repair(LinuxRepairer(read_request()))
