"""Runs on the user's own Python, and prints what it finds as JSON: inside.py [REQUEST].

That Python may be as old as 3.8, and has no gpuwheel. With a request, this imports packages and
loads libraries. With none, it only describes the Python.
"""

from __future__ import annotations

import importlib.util
import json
import os
import platform
import sys
import sysconfig
from typing import Any

#: What follows this mark is the answer. A package may print anything as it is imported.
MARK = "\ngpuwheel's answer: "


def describe() -> dict[str, Any]:
    """Return the facts that decide which wheels this Python can install."""
    name = "pypy" if sys.implementation.name == "pypy" else ""
    threads = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    try:
        glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2]
    except (AttributeError, ValueError, OSError):
        glibc = ""
    is_windows = sys.platform == "win32"
    return {
        "python": f"{name}{sys.version_info[0]}.{sys.version_info[1]}{threads}",
        "platform": sys.platform,
        # On Windows, platform.machine() names the processor even where Python is emulated.
        "machine": sysconfig.get_platform().split("-")[-1] if is_windows else platform.machine(),
        "glibc": glibc,
        "macos": platform.mac_ver()[0],
        "path": [folder for folder in sys.path if folder],
        "has_pip": bool(importlib.util.find_spec("pip")),
    }


def try_out(request: dict[str, Any]) -> dict[str, Any]:
    """Return the first import's error, and each library's errors if no candidate for it loads."""
    import ctypes

    failure = None
    for module in request["imports"]:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:
            failure = failure or f"{type(error).__name__}: {error}"
    lacking = {}
    for name, candidates in request["libraries"].items():
        errors = []
        for candidate in candidates:
            try:
                ctypes.CDLL(candidate)
                break
            except OSError as error:
                errors.append(str(error))
        else:
            lacking[name] = errors
    return {"import": failure, "libraries": lacking}


if __name__ == "__main__":
    answer = try_out(json.loads(sys.argv[1])) if sys.argv[1:] else describe()
    print(MARK + json.dumps(answer), flush=True)
    os._exit(0)  # Some drivers crash when they are unloaded.
