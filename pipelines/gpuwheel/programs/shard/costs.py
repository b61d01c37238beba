"""Estimates how long a compile takes, from facts that are the same on every machine.

The figures are seconds on one core. docs/performance.md says where they come from.
"""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

#: A file's size is counted in the lines that match this, which leaves out comments and tables.
STATEMENT = r";\r?$"
DEVICE_SUFFIXES = (".cu", ".hip")
SOURCE_SUFFIXES = (".c", ".cpp", ".cc", ".cxx", *DEVICE_SUFFIXES)
SHADER_SECONDS = 0.15
#: Each language's seconds for an empty file with the usual headers, and for each statement.
_C, _CXX, _DEVICE = (0.1, 0.0012), (1.5, 0.005), (2.0, 0.012)
_TORCH_HEADERS = 20
#: Files that are short, and yet instantiate many kernels. The names are ggml's.
_TEMPLATES = (
    (re.compile(r"mmvq\.cu|.*-instance-(dkq256-|dkq512-|..fp4|q2_k).*"), 33.0),
    (re.compile(r"(argsort|binbcast|fattn|mmvf)\.cu|mmq-instance-.*"), 20.0),
    (re.compile(r"(cumsum|mean|ssm-scan|sum|top-k)\.cu|fattn-mma.*ncols2_(16|32)\.cu"), 7.5),
    (re.compile(r"fattn-mma.*-instance-.*"), 24.0),
    (re.compile(r"fattn-tile-instance-.*"), 14.0),
    (re.compile(r".*-instance-.*"), 10.0),
)
#: A unity build's file only includes other source files, which count as this many statements each.
_UNITY_PART, _UNITY_STATEMENTS = re.compile(rb'#include "[^"]+\.(?:c|cc|cpp|cxx|cu)"'), 50
_ONE_ARCHITECTURE = re.compile(r"arch=compute_\d+|--offload-arch=\w+")


def seconds_of_file(path: str, statements: int, architectures: int, *, torch: bool) -> float:
    """Estimate a source file. `architectures` is 0 unless it is compiled for a device."""
    name = PurePosixPath(path).name
    base, each = _C if name.endswith(".c") and not architectures else _CXX
    known = (seconds for pattern, seconds in _TEMPLATES if pattern.fullmatch(name))
    device = next(known, _DEVICE[0] + _DEVICE[1] * statements)
    headers = _TORCH_HEADERS if torch and not name.endswith(".c") else 0
    return base + each * statements + headers + architectures * (device + headers / 2)


def seconds_of_command(argv: Sequence[str], folder: Path) -> float:
    """Estimate a compiler's command that runs in `folder`."""
    sources = (word for word in reversed(argv) if word.endswith(SOURCE_SUFFIXES))
    if not (path := next(sources, None)):
        return SHADER_SECONDS if argv[0].endswith("glslc") else _CXX[0]
    text = (folder / path).read_bytes() if (folder / path).is_file() else b""
    is_for_device = path.endswith(DEVICE_SUFFIXES) or "-fsycl" in argv
    return seconds_of_file(
        path,
        len(re.findall(STATEMENT.encode(), text, re.MULTILINE))
        + _UNITY_STATEMENTS * len(_UNITY_PART.findall(text)),
        len(set(_ONE_ARCHITECTURE.findall(" ".join(argv)))) or int(is_for_device),
        torch=any("/torch/include" in word for word in argv),
    )
