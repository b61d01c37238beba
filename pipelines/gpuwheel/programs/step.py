"""A program's view of the step that it runs in."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn


def mount(name: str) -> Path:
    """Return the folder of one of the step's places."""
    return Path(os.environ[f"GPUWHEEL_MOUNT_{name.upper()}"])


def mounted(*names: str) -> list[Path]:
    """Return the folders of those of `names` that the step has."""
    return [mount(name) for name in names if f"GPUWHEEL_MOUNT_{name.upper()}" in os.environ]


def read_request() -> Any:
    """Return what the stage asks of this program."""
    return json.loads((mount("program") / "request.json").read_bytes())


def write_report(report: Mapping[str, object]) -> None:
    """Leave an answer for the stage."""
    (mount("out") / "report.json").write_text(json.dumps(report))


def fail(message: str) -> NoReturn:
    """End the step, with a line that the failure's summary will quote."""
    sys.exit(f"gpuwheel: error: {message}")


def run(*argv: str | Path, env: Mapping[str, str] | None = None) -> None:
    """Run a command, and end the step if it fails."""
    print("+", shlex.join(map(str, argv)), flush=True)
    if code := subprocess.run(argv, env=env, check=False).returncode:
        sys.exit(code if code > 0 else 128 - code)
