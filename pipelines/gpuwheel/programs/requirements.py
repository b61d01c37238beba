"""Downloads the wheels that satisfy a list of requirements."""

import hashlib
import os
from pathlib import Path
from string import Template
from typing import TypedDict
from urllib.parse import quote

from gpuwheel.programs.step import mount, read_request, run, write_report

FILES = ("pip/_manylinux.py",)


class Request(TypedDict):
    requirements: list[str]
    #: More indexes. Their logins are variables, which the step has as secrets.
    indexes: list[str]


def main(request: Request) -> None:
    """Leave the wheels in `out/wheels`, and report their hashes."""
    wheels = mount("out") / "wheels"
    pip = (mount("python") / "bin/python", "-m", "pip", "--disable-pip-version-check", "--no-input")
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent / "pip")}
    env["PIP_CONFIG_FILE"] = os.devnull
    logins = {name: quote(value, safe="") for name, value in os.environ.items()}
    env["PIP_EXTRA_INDEX_URL"] = " ".join(
        Template(i).substitute(logins) for i in request["indexes"]
    )
    options = ("--no-cache-dir", "--prefer-binary", "--progress-bar=off", "--wheel-dir", wheels)
    run(*pip, "wheel", *options, "--", *request["requirements"], env=env)
    files = []
    for wheel in sorted(wheels.glob("*.whl")):
        with wheel.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        files.append({"name": wheel.name, "sha256": digest})
    write_report({"files": files})


if __name__ == "__main__":
    main(read_request())
