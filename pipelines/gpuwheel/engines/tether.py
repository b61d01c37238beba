"""Runs a command, and kills all that it started when it ends or gpuwheel dies.

Usage: tether.py PARENT_PID COMMAND...

A process group would not do: ninja gives each compiler a group of its own.
"""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def tethered(argv: Sequence[str]) -> list[str]:
    """Return the command that runs `argv` tied to this process."""
    return [sys.executable, "-EP", __file__, str(os.getpid()), *argv]


def main(parent: int, argv: list[str]) -> int:
    """Return the command's exit code as a shell would."""
    # Orphans become our children, and so can still be found.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C in a shell is the shell's business.
    try:
        child = subprocess.Popen(argv)
        while os.getppid() == parent:
            with suppress(subprocess.TimeoutExpired):
                code = child.wait(0.05)
                return code if code >= 0 else 128 - code
        return 1
    except OSError as error:
        print(error, file=sys.stderr)
        return 127
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while descendants := psutil.Process().children(recursive=True):
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            with suppress(ChildProcessError):
                os.wait()


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
