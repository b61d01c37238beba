"""Turns the files that a project has built for Windows into a wheel for it."""

import fnmatch
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

from gpuwheel.programs.additions import add_libraries
from gpuwheel.programs.finishing import finish, prefix_files
from gpuwheel.programs.repair import Request
from gpuwheel.programs.step import fail, mount, mounted, read_request, run
from gpuwheel.programs.unpacked import UnpackedWheel

#: By a driver's library on Linux, its name here.
_DRIVERS = {"libvulkan.so.1": "vulkan-1.dll"}


def main(request: Request) -> None:
    """Leave the repaired wheel in `out/wheel`, and report its facts."""
    work, (built,) = mount("build"), mount("wheel").glob("*.whl")
    wheel = UnpackedWheel(built, work / "built")
    own = sorted({path.parent for top in mounted("src") for path in top.rglob("*.dll")})
    sources = [_set_prefix_aside(wheel.folder, work / "prefix", request), *own]
    wheel.drop_development_files(request["keep"])
    placed = {pattern: folder for pattern, folder in request["include"].items() if folder}
    bundled = list(add_libraries(wheel.folder, placed, sources).values())
    _arrange(wheel.folder)
    wheel.set_platform(request["tag"])

    drivers = [_DRIVERS[name] for name in request["driver_libraries"] if name in _DRIVERS]
    names = _matching(sources, [each for each in request["include"] if each not in placed])
    run(
        *(sys.executable, "-m", "delvewheel", "repair", "--analyze-existing", "--ignore-existing"),
        *("--with-mangle", "--strip", "--wheel-dir", work / "delved"),
        *(f"--add-path={folder}" for folder in sources),
        *(f"--exclude={name}" for name in (*drivers, *request["exclude"])),
        *(f"--include={name}" for name in names),
        wheel.pack(work, zipfile.ZIP_STORED),
        env=os.environ | {"PYTHONPATH": str(mount("toolchain") / "site"), "PATH": _binutils()},
    )
    (delved,) = (work / "delved").glob("*.whl")
    wheel = UnpackedWheel(delved, work / "repaired")
    # It has the command line, with this machine's paths.
    (wheel.dist_info / "DELVEWHEEL").unlink(missing_ok=True)
    added = {re.sub(r"-[0-9a-f]{32}", "", each.name) for each in wheel.folder.glob("*.libs/*")}
    bundled += [each for folder in sources for each in folder.iterdir() if each.name in added]
    imports = {name.lower() for each in _binaries(wheel.folder) for name in _imports(each)}
    left_out = [
        n for n in imports if any(fnmatch.fnmatch(n, p.lower()) for p in request["exclude"])
    ]
    wheel.add_requirements(sorted(left_out), "Requires-External")
    finish(wheel, request, bundled, {*left_out, *imports.intersection(drivers)}, left_out)


def _set_prefix_aside(root: Path, folder: Path, request: Request) -> Path:
    """Move what a vendored project has installed beside the package to where delvewheel looks."""
    folder.mkdir()
    stray = prefix_files(root) if request["ggml_owner"] else set()
    if not stray.issuperset(_binaries(root)):
        for path in sorted(stray):
            shutil.move(path, folder / path.name)
    return folder


def _arrange(root: Path) -> None:
    for plugins in mounted("plugins"):
        if not (homes := sorted(root.rglob("ggml.dll"), key=lambda path: len(path.parts))):
            fail('the wheel has no ggml.dll for plugins to go with. Set ggml.mode = "linked".')
        for plugin in plugins.glob("*/*"):
            shutil.copyfile(plugin, homes[-1].with_name(plugin.name))
    # The build backend ran on Linux, and has named each extension module for it.
    for path in [path for path in root.rglob("*") if path.is_file() and _is_pe(path)]:
        name = re.sub(r"\.abi3\.(so|pyd)$", ".pyd", path.name)
        name = re.sub(r"\.cpython-(\w+)-x86_64-linux-gnu\.(so|pyd)$", r".cp\1-win_amd64.pyd", name)
        path.rename(path.with_name(name))
    if not (binaries := _binaries(root)):
        fail("the project built a wheel with no code for Windows. Only CMake is told to build any.")
    for binary in binaries:
        binary.chmod(0o755)
    run(Path(_binutils(), "strip"), "--strip-unneeded", "--preserve-dates", *binaries)


def _matching(sources: list[Path], patterns: list[str]) -> list[str]:
    present = sorted({path.name for folder in sources for path in folder.iterdir()})
    for pattern in (each for each in patterns if not fnmatch.filter(present, each)):
        fail(f"repair.include names {pattern}, which deps.outputs does not have.")
    return [name for pattern in patterns for name in fnmatch.filter(present, pattern)]


def _binaries(root: Path) -> list[Path]:
    return sorted(p for p in root.rglob("*") if p.suffix in {".dll", ".exe", ".pyd"} and _is_pe(p))


def _is_pe(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"MZ"


def _imports(path: Path) -> list[str]:
    import pefile

    with pefile.PE(path, fast_load=True) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        return [each.dll.decode() for each in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]


def _binutils() -> str:
    return str(mount("toolchain") / "x86_64-w64-mingw32/bin")


if __name__ == "__main__":
    sys.path.append(str(mount("toolchain") / "site"))
    os.environ["SOURCE_DATE_EPOCH"] = "0"  # strip would write the time into each file.
    main(read_request())
