"""Makes stubs of the vendor's libraries that need a newer glibc than the baseline has.

A stub has the real library's name, symbols and symbol versions, so the baseline's loader proves
that a wheel's needs are met.
"""

import re
import subprocess
from pathlib import Path

from gpuwheel.programs.step import mount, read_request
from gpuwheel.programs.stub_libraries import Symbol, write_stub


def main(request: dict[str, list[str]]) -> None:
    """Leave a stub in `out/lib` for each of `libraries` in the SDK's `folders`."""
    (out := mount("out") / "lib").mkdir()
    for folder in request["folders"]:
        for path in sorted((mount("sdk") / folder).glob("*.so.*")):
            is_soname = path.suffixes[-2] == ".so"
            if is_soname and any(
                re.fullmatch(pattern, path.name) for pattern in request["libraries"]
            ):
                write_stub(_defined_in(path), out / path.name)


def _defined_in(library: Path) -> list[Symbol]:
    table = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    rows = re.findall(r"^\w+ ([^A]) (\w+)(?:@@(\S+))?$", table, re.MULTILINE)
    return [Symbol(name, version, kind in "TWi") for kind, name, version in rows]


if __name__ == "__main__":
    main(read_request())
