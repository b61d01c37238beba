"""The smoke test of a wheel for Arm, on an Arm Python under QEMU."""

import shlex
import shutil
from pathlib import Path

from gpuwheel.programs.smoke.linux.loader import Loader, require_loadable
from gpuwheel.programs.smoke.main import main
from gpuwheel.programs.smoke.request import Request
from gpuwheel.programs.step import mount, mounted, read_request, run
from gpuwheel.programs.venv import install_for_cross_target

_LOADER = "ld-linux-aarch64.so.1"
_DEBIAN = "lib/aarch64-linux-gnu"


def install(folder: Path, wheel: Path) -> Path:
    """Make an environment without uv, which cannot run its Python. Return its `python` script."""
    target = mount("target")
    library = max(target.glob("lib/python3*/os.py")).parent
    install_for_cross_target(
        "aarch64-manylinux_2_28", folder / "lib" / library.name / "site-packages", wheel
    )
    (folder / "pyvenv.cfg").write_text(f"home = {target / 'bin'}\n")
    (command := folder / "bin/python").parent.mkdir()
    shutil.copyfile(target / "bin/python", interpreter := folder / "bin/interpreter")
    interpreter.chmod(0o755)
    # Mesa needs a newer glibc than the baseline's, so Python runs on the drivers' glibc if there is
    # one. `enter_floor` checks separately that the wheel loads on the baseline.
    system = _lavapipe() or [_baseline_glibc()]
    run(
        *(mount("tools") / "bin/patchelf", "--set-interpreter", system[0] / _LOADER),
        *("--force-rpath", "--set-rpath", ":".join(map(str, [*system, target / "lib"]))),
        interpreter,
    )
    # With this script as its argv[0], Python starts its child processes through QEMU too.
    search = ":".join(
        map(str, [system[0], *_nvidias(), *([] if _lavapipe() else [_cxx_runtime()])])
    )
    words = [str(_qemu()), "-0", str(command), "-E", f"LD_LIBRARY_PATH={search}"]
    words.append(str(interpreter))
    command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    command.chmod(0o755)
    return command


def enter_floor(python: Path, request: Request, notes: list[str]) -> dict[str, str]:
    """Check the wheel's libraries against the baseline's glibc."""
    loader = Loader(_baseline_glibc() / _LOADER, (_baseline_glibc(), _cxx_runtime()), _qemu())
    # Debian's Vulkan loader cannot be loaded on the baseline, so no symbol is looked up in it.
    notes += require_loadable(loader, python.parents[1], _nvidias(), request)
    stubs = (path for drivers in mounted("drivers") for path in drivers.glob("lib/*.so.1"))
    notes += [f"a stub library took the place of the driver's {stub.name}" for stub in stubs]
    env = {"GPUWHEEL_EMULATOR": "QEMU"}
    for folder in _lavapipe():
        (described := mount("tmp") / "lavapipe.json").write_text(
            '{"file_format_version": "1.0.0", "ICD": {"api_version": "1.3.0",'
            f' "library_path": "{folder}/libvulkan_lvp.so"}}}}'
        )
        env["VK_DRIVER_FILES"] = str(described)
    return env


def _lavapipe() -> list[Path]:
    return [folder for drivers in mounted("drivers") for folder in drivers.glob(_DEBIAN)]


def _nvidias() -> list[Path]:
    """Return the folders of the driver's stubs, and of a runtime that users install themselves."""
    stubs = [] if _lavapipe() else [drivers / "lib" for drivers in mounted("drivers")]
    return [*stubs, *(path for sdk in mounted("sdk") for path in sorted(sdk.glob("site/*/*/lib")))]


def _cxx_runtime() -> Path:
    """These are newer than the baseline's. The check has held the wheel to its tag's versions."""
    if not (folder := mount("tmp") / "runtime").exists():
        folder.mkdir()
        for name in ("libgcc_s.so.1", "libstdc++.so.6"):
            (folder / name).symlink_to(mount("target") / "lib" / name)
    return folder


def _baseline_glibc() -> Path:
    return mount("floor") / "aarch64-conda-linux-gnu/sysroot/lib64"


def _qemu() -> Path:
    return mount("floor") / "bin/qemu-execve-aarch64"


if __name__ == "__main__":
    main(read_request(), enter_floor, install)
