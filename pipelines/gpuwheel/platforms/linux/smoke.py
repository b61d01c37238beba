"""The smoke test on Linux, where the floor is a glibc and a C++ runtime."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from gpuwheel.checks.elf import read_elf
from gpuwheel.checks.policy import system_libraries
from gpuwheel.programs.smoke import Request, SmokeError, main
from gpuwheel.programs.step import mount, mounted, read_request, run

_LOADER = "ld-linux-x86-64.so.2"
# Loaded up front, so that no later library brings in the host's newer copy of one.
_GLIBC = ("libanl.so.1", "libdl.so.2", "libmvec.so.1", "libresolv.so.2", "librt.so.1")


def enter_floor(python: Path, request: Request) -> dict[str, str]:
    """Check the wheel's libraries against the floor, and make `python` run on it."""
    floor, venv = mount("floor") / "lib64", python.parents[1]
    (wheel,), (packages,) = mount("wheel").glob("*.whl"), venv.glob("lib/python3*/site-packages")
    allowed = system_libraries(request["tag"]).union(request["driver_libraries"])
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if (packages / name).is_file():
                _require_resolution(packages / name, name, floor, venv, allowed)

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
    run(patchelf, *(word for name in _GLIBC for word in ("--add-needed", name)), python)
    # A library with a RUNPATH is not served by the interpreter's RPATH.
    links = mount("tmp") / "driver"
    links.mkdir()
    for name in request["driver_libraries"]:
        for folder in drivers:
            (links / name).symlink_to(f"{folder}/{name}")
    return {"LD_LIBRARY_PATH": str(links)}


def _require_resolution(
    path: Path, name: str, floor: Path, venv: Path, allowed: frozenset[str]
) -> None:
    """Ask the floor's own loader. conda's Python would lend a wheel its libgomp and libstdc++."""
    with path.open("rb") as file:
        elf = read_elf(file)
    if not elf or not elf.needed:
        return
    trace = subprocess.run(
        [floor / _LOADER, "--inhibit-cache", "--library-path", floor, path],
        env={"LD_TRACE_LOADED_OBJECTS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    places = dict(re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", trace.stdout, re.MULTILINE))
    for library in elf.needed:
        if library not in allowed and not places.get(library, "").startswith(f"{venv}/"):
            raise SmokeError(
                f"{name} needs {library}, which is not in the wheel,"
                " the manylinux policy or the driver."
            )
    if too_new := re.search(r"([^/\s]+): version `(\S+)' not found", trace.stdout):
        raise SmokeError(
            f"{name} needs {too_new[2]}, which the floor's {too_new[1]} is too old for."
        )
    if trace.returncode:
        raise SmokeError(f"the loader refuses {name}: {trace.stdout.strip()}")


if __name__ == "__main__":
    main(read_request(), enter_floor)
