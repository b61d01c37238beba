"""The smoke test on Linux, where the baseline is the oldest supported glibc and C++ runtime."""

import shutil
from pathlib import Path

from gpuwheel.programs.smoke.linked import torch_folders, vendor_folders
from gpuwheel.programs.smoke.linux.loader import Loader, require_loadable
from gpuwheel.programs.smoke.main import main
from gpuwheel.programs.smoke.request import Request
from gpuwheel.programs.step import mount, mounted, read_request, run

_LOADER = "ld-linux-x86-64.so.2"
# These are loaded first, so that no later library brings in the host's newer copy of one.
_GLIBC = ("libanl.so.1", "libdl.so.2", "libmvec.so.1", "libresolv.so.2", "librt.so.1")
_CXX = ("libgcc_s.so.1", "libstdc++.so.6")


def enter_floor(python: Path, request: Request, notes: list[str]) -> dict[str, str]:
    """Check the wheel's libraries against the baseline, and make `python` run on it."""
    baseline, venv = mount("floor") / "lib64", python.parents[1]
    outside = [*_outside_folders(request, notes), *vendor_folders(venv)]
    loader = Loader(baseline / _LOADER, (baseline,))
    notes += require_loadable(loader, venv, [*outside, *torch_folders()], request)

    # The host engine cannot change the root file system, so the interpreter itself names the
    # baseline's loader. The baseline's libraries come last in its search path, since a software
    # driver needs a newer libstdc++.
    interpreter = python.resolve()
    python.unlink()
    shutil.copyfile(interpreter, python)
    python.chmod(0o755)
    drivers = [str(folder / "lib") for folder in mounted("drivers")]
    search = ":".join([*drivers, str(mount("python") / "lib"), str(baseline)])
    patchelf = mount("tools") / "bin/patchelf"
    run(
        patchelf,
        "--set-interpreter",
        baseline / _LOADER,
        "--force-rpath",
        "--set-rpath",
        search,
        python,
    )
    # A real machine has one C++ runtime. It is loaded first too, since a library with a RUNPATH
    # would otherwise get the host's.
    first = [*(name for name in _GLIBC if (baseline / name).exists()), *_CXX]
    run(patchelf, *(word for name in first for word in ("--add-needed", name)), python)
    # A library with a RUNPATH is not served by the interpreter's RPATH.
    return {"LD_LIBRARY_PATH": ":".join(map(str, outside))}


def _outside_folders(request: Request, notes: list[str]) -> list[Path]:
    """Return the folders of what a user's machine provides: the driver, and its own runtimes."""
    (links := mount("tmp") / "driver").mkdir()
    for name in request["driver_libraries"]:
        # The file name of a toolkit's stub library has no version number.
        globs = (f"lib/{name}", f"targets/*/lib/stubs/{name.rstrip('.0123456789')}")
        found = [path for top in mounted("drivers") for glob in globs for path in top.glob(glob)]
        if found:
            (links / name).symlink_to(found[0])
            if found[0].parent.name == "stubs":
                notes.append(f"a stub library took the place of the driver's {name}")
    return [links, *(mount("sdk") / folder for folder in request["runtime_folders"])]


if __name__ == "__main__":
    main(read_request(), enter_floor)
