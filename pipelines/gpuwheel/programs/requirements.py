"""Downloads the wheels that satisfy a list of requirements."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from gpuwheel.programs.pip.indexes import with_logins
from gpuwheel.programs.pip.pins import Pin, by_hash, constraints, unpinned
from gpuwheel.programs.pip.stand_ins import (
    StandIn,
    explained,
    file_name,
    needs_exact,
    write_constraints,
)
from gpuwheel.programs.step import fail, mount, python_of, read_request, write_report

FILES = ("pip/_manylinux.py", "pip/cross.py")
_CONFLICT = re.compile(r"^The conflict is caused by:\n((?: +\S.*\n)+)", re.M)


class CrossTarget(TypedDict):
    """A cross build's platform: its tag, and its values for the markers of requirements."""

    tag: str
    markers: dict[str, str]


class Request(TypedDict):
    requirements: list[str]
    #: More indexes. Their logins may be variables, which the step has as secrets.
    indexes: list[str]
    cross_target: NotRequired[CrossTarget]
    #: The packages that this run has built, and whether they have their exact versions.
    stand_ins: NotRequired[list[StandIn]]
    exact: NotRequired[bool]
    #: The files that a lock allows, or that a recorded build used.
    pins: NotRequired[list[Pin]]
    from_record: NotRequired[bool]


def main(request: Request) -> None:
    """Leave the wheels in `out/wheels`, and report their hashes and the stand-ins used."""
    wheels, own = mount("out") / "wheels", Path(__file__).parent / "pip"
    pip = ["-m", "pip", "wheel", f"--wheel-dir={wheels}"]
    if cross := request.get("cross_target"):
        pip = [str(own / "cross.py"), json.dumps(cross["markers"]), "download"]
        pip += [f"--platform={tag}" for tag in _with_older(cross["tag"])]
        pip += ["--only-binary=:all:", f"--dest={wheels}"]
    env = os.environ | {"PYTHONPATH": str(own)}
    env["PIP_CONFIG_FILE"] = os.devnull
    env["PIP_EXTRA_INDEX_URL"] = " ".join(with_logins(request["indexes"]))
    pip += ["--disable-pip-version-check", "--no-input", "--no-cache-dir", "--progress-bar=off"]
    pip = [str(python_of(mount("python"))), *pip, "--prefer-binary"]
    stand_ins, pins = request.get("stand_ins", []), request.get("pins", [])
    # A failed step's `tmp` is kept in the cache, and a stand-in's requirement may have a login.
    with tempfile.TemporaryDirectory() as folder:
        limits = write_constraints(stand_ins, Path(folder), constraints(pins))
        code, output = _run([*pip, f"--constraint={limits}", "--", *request["requirements"]], env)
    if code and (conflict := _CONFLICT.search(output)):
        causes = [line.strip() for line in conflict[1].splitlines()]
        if not request.get("exact") and needs_exact(causes, stand_ins):
            return write_report({"needs_exact": True})
        # pip prints the causes apart from its error, where a failure's summary would miss them.
        fail("\n  ".join(["the requirements conflict.", *explained(causes, stand_ins)]))
    if code:
        sys.exit(code if code > 0 else 128 - code)
    used = [stand_in for stand_in in stand_ins if (wheels / file_name(stand_in)).exists()]
    for stand_in in used:
        (wheels / file_name(stand_in)).unlink()
    for file in _hashed(wheels):
        if requirement := by_hash(file, pins):
            _fetch_again(wheels / file["name"], requirement, pip, env, request["from_record"])
    files = _hashed(wheels)
    loose = unpinned(files, pins) if request.get("from_record") is False else []
    notice = f"pylock.toml does not pin {', '.join(loose)}; name it in the config, and lock again"
    names = [stand_in["name"] for stand_in in used]
    return write_report({"files": files, "stand_ins": names, "notices": [notice] if loose else []})


def _hashed(folder: Path) -> list[Pin]:
    files: list[Pin] = []
    for wheel in sorted(folder.glob("*.whl")):
        with wheel.open("rb") as file:
            files.append(
                {"name": wheel.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
            )
    return files


def _fetch_again(
    wheel: Path, requirement: str, pip: list[str], env: dict[str, str], from_record: bool
) -> None:
    """Replace a wheel by the file of its release that has a pinned hash."""
    aside = shutil.move(wheel, mount("tmp"))
    (listing := mount("tmp") / "pinned.txt").write_text(requirement)
    if _run([*pip, "--no-deps", "--require-hashes", f"--requirement={listing}"], env)[0]:
        if not from_record:
            fail(f"the index has no file of {requirement.split()[0]} that pylock.toml pins.")
        # A record has only the hash of the wheel that was built from an sdist. Its reader is told.
        shutil.move(aside, wheel)


def _run(argv: Sequence[str], env: dict[str, str]) -> tuple[int, str]:
    """Run a command and show its output as it comes. Return its exit code and that output."""
    print("+", shlex.join(argv), flush=True)
    lines = []
    with subprocess.Popen(
        argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return process.returncode, "".join(lines)


def _with_older(tag: str) -> list[str]:
    """pip reads a manylinux_2_N tag as that one glibc, so list the older ones too."""
    if not (match := re.fullmatch(r"manylinux_2_(\d+)_(.+)", tag)):
        return [tag]
    older = [f"manylinux_2_{minor}_{match[2]}" for minor in range(int(match[1]), 16, -1)]
    return [*older, f"manylinux2014_{match[2]}"]


if __name__ == "__main__":
    main(read_request())
