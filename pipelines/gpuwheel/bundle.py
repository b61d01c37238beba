"""Collects the modules of gpuwheel that a program needs, to send them to where it runs."""

import functools
import re
from pathlib import Path

PACKAGES = Path(__file__).parents[1]
_IMPORT = re.compile(
    rb"^from (?:(gpuwheel\.[\w.]+) import|gpuwheel import ([\w, ]+))", re.MULTILINE
)


@functools.cache
def with_imports(module: str) -> dict[str, bytes]:
    """Return a module and all that it imports at its top, by path. No `__init__.py` is needed."""
    path = module.replace(".", "/") + ".py"
    files = {path: (PACKAGES / path).read_bytes()}
    for dotted, names in _IMPORT.findall(files[path]):
        for imported in [dotted] if dotted else [b"gpuwheel." + n for n in names.split(b", ")]:
            files |= with_imports(imported.decode())
    return files
