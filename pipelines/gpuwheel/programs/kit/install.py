"""Installs a kit's wheel in a folder of its own, in front of this Python's packages.

It makes no virtual environment, since that would not see the packages of a virtual environment
that the kit is started from.
"""

import configparser
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

# This runs a script without putting the script's own folder on the path.
_RUN_SCRIPT = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
PYTHON_COMMAND = (sys.executable, "-c", _RUN_SCRIPT)
_FIND = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).origin or '')"


def install(wheels: Sequence[Path], root: Path, runtime_folders: Sequence[str]) -> dict[str, str]:
    """Unpack wheels below `root`, and return the variables with which processes find them."""
    site, programs = root / "lib/python3/site-packages", root / "bin"
    programs.mkdir(parents=True)
    for wheel in wheels:
        _unpack(wheel, root, site, programs)
    _write_launchers(site, programs)
    if any(site.glob("*.pth")):  # Python reads these only in its own folders.
        (site / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(site)!a})\n")

    # The wheel looks for the vendor's libraries beside itself, but they are in this Python.
    runtimes = [Path(top, folder) for top in sys.path for folder in runtime_folders]
    first: dict[str, Sequence[Path | str]] = {
        "PYTHONPATH": [site],
        "PATH": [programs, Path(sys.executable).parent, sysconfig.get_path("scripts")],
        "LD_LIBRARY_PATH": [folder for folder in runtimes if folder.is_dir()],
    }
    return dict(os.environ) | {
        name: os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))
        for name, folders in first.items()
        if folders
    }


def imported_from_elsewhere(
    packages: Sequence[str], root: Path, env: Mapping[str, str]
) -> str | None:
    """Return the file of another copy that would be imported, as an editable install's can be."""
    for package in packages:
        argv = [sys.executable, "-c", _FIND, package]
        origin = subprocess.run(
            argv, env=env, cwd=root, capture_output=True, text=True
        ).stdout.strip()
        if origin and root.resolve() not in Path(origin).resolve().parents:
            return origin
    return None


def _unpack(wheel: Path, root: Path, site: Path, programs: Path) -> None:
    places = {"purelib": site, "platlib": site, "scripts": programs}
    with zipfile.ZipFile(wheel) as archive:
        for member in (member for member in archive.infolist() if not member.is_dir()):
            data = re.fullmatch(r"[^/]+\.data/(\w+)/(.+)", member.filename)
            member.filename = data[2] if data else member.filename
            path = Path(archive.extract(member, places.get(data[1], root) if data else site))
            path.chmod(0o755)
            if path.parent == programs:
                path.write_bytes(
                    re.sub(rb"^#!pythonw?\b", b"#!/usr/bin/env python", path.read_bytes())
                )


def _write_launchers(site: Path, programs: Path) -> None:
    """Make `python` this Python, and make the wheel's console scripts."""
    commands = (
        {}
        if sys.platform == "win32"
        else {name: [sys.executable] for name in ("python", "python3")}
    )
    points = configparser.ConfigParser(delimiters=["="], interpolation=None)
    points.optionxform = str  # type: ignore[assignment, method-assign]
    points.read(site.glob("*.dist-info/entry_points.txt"), "utf-8")
    for name, target in points["console_scripts"].items() if "console_scripts" in points else ():
        module, _, function = target.partition("[")[0].replace(" ", "").partition(":")
        code = f"import importlib, sys; sys.exit(importlib.import_module('{module}').{function}())"
        commands[name] = [sys.executable, "-c", code]
    for name, argv in commands.items():
        if sys.platform == "win32":
            (programs / f"{name}.bat").write_text(f"@{subprocess.list2cmdline(argv)} %*\n")
        else:
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
            (programs / name).chmod(0o755)
