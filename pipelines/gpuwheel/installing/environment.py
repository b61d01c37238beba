"""Finds the Python environment that the user means, and reads its facts."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from gpuwheel.errors import UsageError
from gpuwheel.installing import inside
from gpuwheel.installing.conditions import known

_SYSTEMS = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}
_MACHINES = {"amd64": "x86_64", "win32": "x86"}
# Unlike a script's own folder, the working folder is easily taken off the path again.
_RUN = "import sys; del sys.path[0], sys.argv[0]; exec(open(sys.argv[0], 'rb').read())"
_SECONDS = 120


class CrashError(Exception):
    """A Python has ended without an answer. The message says how."""


@dataclass(frozen=True)
class Environment:
    """A Python that packages are installed for."""

    python: Path
    #: Those facts of `gpuwheel.installing.conditions` that depend on the Python.
    facts: dict[str, str]
    folders: tuple[Path, ...]
    has_pip: bool
    #: The whole version of its torch, if it has one.
    torch: str | None

    def distributions(self) -> dict[str, tuple[str, Path]]:
        """Return the version and the metadata folder of each installed distribution."""
        found = (path for folder in self.folders for path in folder.glob("*-*.dist-info"))
        named = ((path.stem.rpartition("-"), path) for path in reversed(list(found)))
        return {canonicalize_name(name): (version, path) for (name, _, version), path in named}


def find_environment(given: str | None = None) -> Environment:
    """Return the environment of the Python or the folder that the user names, or the active one."""
    python = _named(given.strip()) if given else next(_active(), None)
    if not python:
        raise UsageError(
            f"There is no Python at '{given}'." if given else "No Python environment is active.",
            "Activate an environment, or give its folder or its python with --python.",
        )
    try:
        answer = ask(python)
    except (CrashError, OSError) as error:
        message = f"{python} does not run as Python 3.8 or later: {error}."
        raise UsageError(message, "Give another with --python.") from None
    system, machine = _SYSTEMS.get(answer["platform"], answer["platform"]), answer["machine"]
    musl = " (musl)" if system == "Linux" and not answer["glibc"] else ""
    folders = tuple(map(Path, answer["path"]))
    torch, build = _torch(folders)
    facts = {
        "system": f"{system}{musl} {_MACHINES.get(machine, machine)}",
        "python": answer["python"],
        "glibc": answer["glibc"],
        "macOS": answer["macos"],
        "torch": ".".join((torch or "").split(".")[:2]),
        "torch_build": build,
    }
    return Environment(python, known(facts), folders, answer["has_pip"], torch)


def ask(python: Path, *request: object) -> Any:
    """Return the answer of `inside.py` on a Python."""
    argv = [str(python), "-c", _RUN, inside.__file__, *map(json.dumps, request)]
    try:
        done = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise CrashError(f"it did not end in {_SECONDS} seconds") from None
    if answer := done.stdout.partition(inside.MARK.encode())[2]:
        return json.loads(answer.splitlines()[0])
    last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    code = done.returncode
    ending = f"signal {-code}" if code < 0 else f"exit code {code}"
    raise CrashError(f"it ended with {ending}{f' ({last})' if last else ''}")


def _named(text: str) -> Path | None:
    path = Path(text).expanduser()
    if path.is_dir():
        return _python_in(path)
    name = f"python{text}" if re.fullmatch(r"3\.\d+t?", text) else str(path)
    return Path(found).absolute() if (found := shutil.which(name)) else None


def _active() -> Iterator[Path]:
    """Yield the candidates in uv's order, in which conda's base environment is not a chosen one."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    named = [os.environ.get("VIRTUAL_ENV"), None if is_base else os.environ.get("CONDA_PREFIX")]
    nearby = (folder / ".venv" for folder in (Path.cwd(), *Path.cwd().parents))
    yield from filter(None, map(_python_in, [*map(Path, filter(None, named)), *nearby]))
    # uvx puts gpuwheel's own, temporary environment first on the path.
    own = Path(sys.executable).parent if "UV" in os.environ else None
    folders = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own)
    found = (shutil.which(name, path=folders) for name in ("python", "python3"))
    yield from map(Path, filter(None, found))


def _python_in(prefix: Path) -> Path | None:
    places = (prefix / path for path in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next((path.absolute() for path in places if path.is_file()), None)


def _torch(folders: tuple[Path, ...]) -> tuple[str | None, str]:
    """Return torch's version and its build, without the seconds that importing it takes."""
    for folder in folders:
        with suppress(OSError):
            text = (folder / "torch/version.py").read_text(errors="replace")
            values = dict(re.findall(r"""(?m)^(\w+)(?::[^=]+)? *= *['"]([^'"]+)""", text))
            cuda = f"cuda{values['cuda'].partition('.')[0]}" if "cuda" in values else "cpu"
            return values.get("__version__"), "rocm" if "hip" in values else cuda
    return None, ""
