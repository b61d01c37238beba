"""Resolves requirements with uv, for any platform, without downloading what they name."""

import os
import tomllib
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import unquote, urlsplit

from gpuwheel.programs.pip.indexes import with_logins
from gpuwheel.programs.pip.stand_ins import StandIn, write_constraints
from gpuwheel.programs.step import mount, python_of, read_request, run, write_report


class Request(TypedDict):
    requirements: list[str]
    indexes: list[str]
    stand_ins: list[StandIn]
    #: The system, as uv names it.
    platform: str
    #: When the lock was asked for, so that no earlier answer is taken from the cache.
    time: float


def main(request: Request) -> None:
    """Report every file of the chosen releases that the platform could install."""
    folder = Path(os.environ["TMPDIR"])
    env = dict(os.environ, UV_INDEX=" ".join(with_logins(request["indexes"])))
    if index := os.environ.get("PIP_INDEX_URL"):
        env["UV_DEFAULT_INDEX"] = index
    lock, wanted = folder / "pylock.toml", folder / "requirements.in"
    wanted.write_text("\n".join(request["requirements"]), "utf-8")
    try:
        run(
            *(mount("tools") / "bin/uv", "--no-config", "--no-cache", "--quiet", "pip", "compile"),
            *("--python", python_of(mount("python")), f"--python-platform={request['platform']}"),
            # pip, which fetches the files in a build, also looks at every index.
            *("--index-strategy=unsafe-best-match", f"--output-file={lock}", wanted),
            f"--constraints={write_constraints(request['stand_ins'], folder)}",
            env=env,
        )
        packages = tomllib.loads(lock.read_text("utf-8")).get("packages", ())
    finally:
        # A failed step's folders are kept, and these files may hold a login.
        for file in (lock, wanted):
            file.unlink(missing_ok=True)
    files = (
        file for package in packages for file in [*package.get("wheels", ()), package.get("sdist")]
    )
    write_report({"files": [_pin(file) for file in files if file and "sha256" in file["hashes"]]})


def _pin(file: dict[str, Any]) -> dict[str, str]:
    name = file.get("name") or unquote(urlsplit(file["url"]).path).rpartition("/")[2]
    return {"name": name, "sha256": file["hashes"]["sha256"]}


if __name__ == "__main__":
    main(read_request())
