"""Links in a shard, where object files are placeholders, so that the build goes on to its end.

A program that is made of object files alone may be a generator that the build is about to run.
Its objects are therefore compiled now. Any other result only has to exist.
"""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuwheel.programs.shard.deferred import VARIABLE, Deferred

_PLACEHOLDER = re.compile(rb"gpuwheel placeholder (\w+)")
_OBJECTS = (".o", ".obj")


def main(argv: list[str]) -> int:
    """Run the linker's command, and return an exit code."""
    words = list(_expanded(argv[1:]))
    output = words.pop(words.index("-o") + 1) if "-o" in words[:-1] else None
    # The locked libraries are large, and hold no placeholder.
    locked = tuple(filter(None, map(os.getenv, ("GPUWHEEL_MOUNT_TOOLCHAIN", "GPUWHEEL_MOUNT_SDK"))))
    files = (Path(word) for word in words if not word.startswith(("-", *locked)))
    placeholders = {
        file: found[1].decode()
        for file in files
        if file.is_file() and (found := _PLACEHOLDER.search(file.read_bytes()))
    }
    if not (placeholders and output):
        return subprocess.call(argv)
    if "-shared" not in words and all(file.suffix in _OBJECTS for file in placeholders):
        records = (Path(os.environ[VARIABLE], name) for name in placeholders.values())
        for record in filter(Path.is_file, records):  # Any others are from an earlier step.
            Deferred.read(record).run({})
    # A real library has the search paths that CMake expects to edit when it installs one.
    lenient = [*argv, "-Wl,--unresolved-symbols=ignore-all"]
    if subprocess.run(lenient, capture_output=True, check=False).returncode:
        Path(output).write_bytes(b"gpuwheel placeholder library")
    return 0


def _expanded(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        if word.startswith("@") and Path(word[1:]).is_file():
            yield from shlex.split(os.fsdecode(Path(word[1:]).read_bytes()))
        else:
            yield word


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
