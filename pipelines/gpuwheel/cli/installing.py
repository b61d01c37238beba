"""`gpuwheel install`. It has to start quickly, so it prints with no library."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterable

from gpuwheel.base.credentials import redact
from gpuwheel.base.formatting import printable
from gpuwheel.commands.install import carry_out, plan_installation
from gpuwheel.installing.machine_text import machine_rows


def install(
    name: str,
    /,
    *,
    index: str,
    dry_run: bool = False,
    gpu: str | None = None,
    driver: str | None = None,
    backend: str | None = None,
    python: str | None = None,
    installer: str | None = None,
) -> int:
    """Install the best wheel for this machine's GPU from an index that gpuwheel has made.

    Parameters
    ----------
    name
        The package, with a version if you like: name==1.2.
    index
        The address of the index's front page, or its folder.
    dry_run
        Print the installer's command, and do not run it.
    gpu
        Choose for another machine's GPU, such as "RTX 4090", gfx1100, other or none.
    driver
        Choose for this version of NVIDIA's driver, such as 580.95.
    backend
        Choose only among the wheels for this backend, such as vulkan or cuda12.
    python
        The Python or the environment's folder to install into. Default: the active one.
    installer
        pip or uv. Default: the environment's pip, or else uv.
    """
    planned = plan_installation(
        name, index, gpu=gpu, driver=driver, backend=backend, python=python, installer=installer
    )
    first, *others = planned.choice.reasons
    rows = machine_rows(planned.environment, [planned.card])
    rows += [("choice", first), *(("", text) for text in others)]
    print_lines([*rows, *(("note", text) for text in planned.notes)])
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    for argv in planned.commands:
        print(redact(join(argv)), flush=True)
    if not dry_run:
        carry_out(planned)
    return 0 if planned.commands else 1


def print_lines(rows: Iterable[tuple[str, str]]) -> None:
    """Print the reasons on standard error, so that the commands alone can be piped."""
    for label, text in rows:
        print(f"{label:<10} {redact(printable(text))}", file=sys.stderr)
