"""A compile that platforms/defer.sh has written down in place of running it."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

#: This variable names the folder of the records. While it is set, the compilers only write there.
VARIABLE = "GPUWHEEL_DEFERRED"


class Deferred(NamedTuple):
    """All that is needed to run it later."""

    folder: Path
    output: Path
    argv: list[str]
    env: dict[str, str]

    @classmethod
    def read(cls, record: Path) -> Self:
        """Read a record. It has the folder, a count, that many words, and then the variables."""
        folder, count, *rest = os.fsdecode(record.read_bytes()).split("\0")[:-1]
        output, *argv = rest[: int(count)]
        env = dict(line.partition("=")[::2] for line in rest[int(count) :])
        del env[VARIABLE]
        return cls(Path(folder), Path(os.path.normpath(Path(folder, output))), argv, env)

    def run(self, env: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
        """Compile it through the cache, with more variables."""
        # The build may have removed its folders by now.
        for folder in (self.folder, self.output.parent):
            folder.mkdir(parents=True, exist_ok=True)
        return subprocess.run(
            self.argv,
            cwd=self.folder,
            env={**self.env, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
