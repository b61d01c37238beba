"""The smoke test on Linux, where the floor is a glibc and a C++ runtime."""

import re
import shutil
import subprocess
import zipfile
from collections.abc import Sequence
from pathlib import Path

from gpuwheel.checks.elf import read_elf
from gpuwheel.checks.policy import outside_libraries, system_libraries
from gpuwheel.programs.smoke import Request, SmokeError, main
from gpuwheel.programs.step import mount, mounted, read_request, run

_LOADER = "ld-linux-x86-64.so.2"
# Loaded up front, so that no later library brings in the host's newer copy of one.
_GLIBC = ("libanl.so.1", "libdl.so.2", "libmvec.so.1", "libresolv.so.2", "librt.so.1")
_CXX = ("libgcc_s.so.1", "libstdc++.so.6")


def enter_floor(python: Path, request: Request) -> dict[str, str]:
    """Check the wheel's libraries against the floor, and make `python` run on it."""
    floor, venv = mount("floor") / "lib64", python.parents[1]
    (wheel,), packages = mount("wheel").glob("*.whl"), max(venv.glob("lib/python3*/site-packages"))
    outside = _outside_folders(request)
    with zipfile.ZipFile(wheel) as archive:
        files = [packages / name for name in archive.namelist() if (packages / name).is_file()]
    for path in files:
        with path.open("rb") as file:
            elf = read_elf(file)
        if elf and elf.needed:
            name = str(path.relative_to(packages))
            _require_libraries(path, name, elf.needed, venv, request)
            vendors = outside_libraries(
                request["tag"], request["driver_libraries"], request["runtimes"], elf.needed
            )
            if vendors.intersection(elf.needed) - system_libraries(request["tag"]):
                _require_symbols(path, name, outside, request)

    # An engine without isolation ignores the step's root, so the interpreter itself names the
    # floor's loader. The floor's libraries come last: a software driver needs a newer libstdc++.
    interpreter = python.resolve()
    python.unlink()
    shutil.copyfile(interpreter, python)
    python.chmod(0o755)
    drivers = [str(folder / "lib") for folder in mounted("drivers")]
    search = ":".join([*drivers, str(mount("python") / "lib"), str(floor)])
    patchelf = mount("tools") / "bin/patchelf"
    run(
        patchelf,
        "--set-interpreter",
        floor / _LOADER,
        "--force-rpath",
        "--set-rpath",
        search,
        python,
    )
    # A machine has one C++ runtime, which is new enough for its driver.
    first = [name for name in _GLIBC if (floor / name).exists()]
    first += [name for name in _CXX for top in drivers if Path(top, name).exists()]
    run(patchelf, *(word for name in first for word in ("--add-needed", name)), python)
    # A library with a RUNPATH is not served by the interpreter's RPATH.
    return {"LD_LIBRARY_PATH": ":".join(map(str, outside))}


def _outside_folders(request: Request) -> list[Path]:
    """Return the folders of what a user's machine provides: the driver, and its own runtimes."""
    (links := mount("tmp") / "driver").mkdir()
    for name in request["driver_libraries"]:
        # A stub's file has no number after its name.
        places = (f"lib/{name}", f"targets/*/lib/stubs/{name.rstrip('.0123456789')}")
        found = [path for top in mounted("drivers") for place in places for path in top.glob(place)]
        if found:
            (links / name).symlink_to(found[0])
    return [links, *(mount("sdk") / folder for folder in request["runtime_folders"])]


def _trace(path: Path, folders: list[Path], **more: str) -> subprocess.CompletedProcess[str]:
    """Ask the floor's own loader. conda's Python would lend a wheel its libgomp and libstdc++."""
    floor = mount("floor") / "lib64"
    search = ":".join(map(str, [floor, *folders]))
    return subprocess.run(
        [floor / _LOADER, "--inhibit-cache", "--library-path", search, path],
        env={"LD_TRACE_LOADED_OBJECTS": "1", **more},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def _require_libraries(
    path: Path, name: str, needed: Sequence[str], venv: Path, request: Request
) -> None:
    trace = _trace(path, [])
    allowed = outside_libraries(
        request["tag"], request["driver_libraries"], request["system_runtimes"], needed
    )
    places = dict(re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", trace.stdout, re.MULTILINE))
    for library in needed:
        if library not in allowed and not places.get(library, "").startswith(f"{venv}/"):
            raise SmokeError(
                f"{name} needs {library}, which is not in the wheel,"
                " the manylinux policy, the driver or a package that the wheel requires."
            )
    if too_new := re.search(r"([^/\s]+): version `(\S+)' not found", trace.stdout):
        raise SmokeError(
            f"{name} needs {too_new[2]}, which the floor's {too_new[1]} is too old for."
        )
    if trace.returncode:
        raise SmokeError(f"the loader refuses {name}: {trace.stdout.strip()}")


def _require_symbols(path: Path, name: str, outside: list[Path], request: Request) -> None:
    """Bind every symbol now. Without a device, most would otherwise never be looked up."""
    trace = _trace(path, outside, LD_BIND_NOW="1", LD_WARN="1").stdout
    if absent := re.findall(r"^\t(\S+) => not found", trace, re.MULTILINE):
        theirs = outside_libraries(
            request["tag"], request["driver_libraries"], request["system_runtimes"], absent
        )
        if lacking := [each for each in absent if each not in theirs]:
            raise SmokeError(f"a library of {name} needs {lacking[0]}, which nothing provides.")
        # Such as that of another of the wheel's backends, which is tried with its own driver.
        print(f"skipped the symbols of {name}: this test has no {absent[0]}")
        return
    undefined = re.findall(
        rf"^undefined symbol: (?!_?Py)(.+)\t\({re.escape(str(path))}\)$", trace, re.M
    )
    if undefined:
        raise SmokeError(
            f"{name} needs the symbol {undefined[0]}, which none of its libraries has."
        )


if __name__ == "__main__":
    main(read_request(), enter_floor)
