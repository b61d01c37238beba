"""Builds stub libraries of a GPU's driver for a cross target, from the stubs for x86-64 Linux."""

import subprocess
from typing import TypedDict

from gpuwheel.programs.step import mount, read_request, run

#: NVIDIA's own stubs answer every call with this, which is CUDA_ERROR_STUB_LIBRARY.
_STUB_LIBRARY = 34


class Request(TypedDict):
    triple: str
    #: For each library of the target's driver, its name on Linux.
    libraries: dict[str, str]


def main(request: Request) -> None:
    """Leave the stubs in `out/lib`."""
    tools, source = mount("toolchain") / "bin", mount("tmp") / "stub.c"
    (folder := mount("out") / "lib").mkdir()
    for name, on_linux in request["libraries"].items():
        for original in mount("drivers").glob(f"targets/*/lib/stubs/{on_linux.rstrip('.1')}"):
            listing = (tools / "x86_64-conda-linux-gnu-nm", "-D", "--defined-only", "-j", original)
            symbols = subprocess.check_output(listing, text=True).split()
            functions = [symbol for symbol in symbols if not symbol.startswith("_")]
            source.write_text(
                "".join(f"int {f}() {{ return {_STUB_LIBRARY}; }}\n" for f in functions)
            )
            is_dll = name.endswith(".dll")
            linking = "--entry=0,--no-insert-timestamp" if is_dll else f"-soname,{name}"
            gcc = tools / f"{request['triple']}-gcc"
            run(gcc, "-shared", "-nostdlib", "-s", f"-Wl,{linking}", source, "-o", folder / name)


if __name__ == "__main__":
    main(read_request())
