"""Makes stubs of the vendor's libraries that torch is linked to, from what torch asks of them.

With these, torch imports and computes on the CPU, and finds no GPU.
"""

import collections
import re
import subprocess
from pathlib import Path

from gpuwheel.checks.formats.elf import find_elves
from gpuwheel.checks.manylinux import system_libraries
from gpuwheel.programs.step import mount
from gpuwheel.programs.stub_libraries import TRIPLE, Symbol, write_stub

_VENDORS = re.compile(r"_*(cu|nv|nccl|amd|hip|hsa|miopen|roc|rsmi)")
_STANDARD_LIBRARY = re.compile(r"_ZN?K?S[a-z]")


def main() -> None:
    """Leave the stubs in `out/lib`."""
    folder, cxx = mount("python") / "site/torch/lib", mount("compiler") / TRIPLE
    libraries = {path: elf for path, elf in find_elves(folder).items() if path.parent == folder}
    present = {*system_libraries("manylinux_2_28_x86_64"), *(path.name for path in libraries)}
    present |= {elf.soname for elf in libraries.values() if elf.soname}
    defined = {name for path in libraries for name, _ in _symbols(path, "--defined-only")}
    stubs, newer = collections.defaultdict[str, dict[str, str]](dict), set()
    for path, elf in libraries.items():
        imports = [own for own in _symbols(path, "--undefined-only") if own[0] not in defined]
        newer |= {
            name for name, version in imports if _STANDARD_LIBRARY.match(name) and not version
        }
        versions = _versions_needed(path)
        for library in set(elf.needed) - present:
            # A symbol with no version does not say which library it is from, so each gets it.
            stubs[library] |= {
                name: version
                for name, version in imports
                if (version in versions.get(library, ()) if version else _VENDORS.match(name))
            }
    # torch takes a few of libstdc++'s newer functions from a copy in one of NVIDIA's libraries.
    real = [*(f"-Wl,-u,{name}" for name in sorted(newer)), f"-L{cxx}", "-lstdc++"] if newer else []
    (out := mount("out") / "lib").mkdir()
    for library, symbols in stubs.items():
        write_stub((Symbol(*own) for own in sorted(symbols.items())), out / library, *real)


def _symbols(library: Path, which: str) -> list[tuple[str, str]]:
    """Return each symbol's name and version, but for weak imports."""
    table = subprocess.check_output(["nm", "--dynamic", "--no-sort", which, library], text=True)
    return re.findall(r"^[\w ]+ [^wv] (\w+)@*(\S*)$", table, re.MULTILINE)


def _versions_needed(library: Path) -> dict[str, list[str]]:
    table = subprocess.check_output(["objdump", "--private-headers", library], text=True)
    groups = re.findall(r"required from (\S+):\n((?: {4}.*\n)+)", table)
    return {name: re.findall(r"(\S+)\n", rows) for name, rows in groups}


if __name__ == "__main__":
    main()
