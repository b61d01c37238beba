"""Tells Windows where this package's DLLs are. gpuwheel has added it to the wheel."""

import os
import sys
from pathlib import Path


def add(depth: int, folders: "list[str]") -> None:
    """Each folder starts at a variable, or at site-packages, which is `depth` folders above."""
    tops = [Path(__file__).absolute().parents[depth], *map(Path, filter(None, sys.path))]
    # The wheel of a GPU backend may list more.
    lists = Path(__file__).parent.glob("_gpuwheel_dlls.*.txt")
    more = [folder for file in lists for folder in file.read_text().splitlines()]
    for folder in map(os.path.expandvars, [*folders, *more]):
        top = next((start / folder for start in tops if (start / folder).is_dir()), None)
        # From CUDA 13 on, the DLLs are one folder further down.
        for place in (top, top / "x64", top / "x86_64") if top else ():
            if sys.platform == "win32" and place.is_dir():
                os.add_dll_directory(str(place))
                # ggml opens its plugins with plain LoadLibrary, which looks only here.
                os.environ["PATH"] = f"{place};{os.environ.get('PATH', '')}"
