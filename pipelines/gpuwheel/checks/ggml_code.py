"""Finds the code of ggml's CPU backend in a binary that it has been linked into.

A stripped binary has no names for it, but its assertions load the names of its source files.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from gpuwheel.checks.binary import Binary
from gpuwheel.checks.content import CHUNK, Content

#: How the paths of the files with the backend's operations end.
SIGNATURES = (b"ggml-cpu.c\0", b"ggml-cpu/ops.cpp\0", b"ggml-cpu\\ops.cpp\0")
_LONGEST_PATH, _MOST_PATHS = 256, 16
#: `lea register, [rip + distance]`
_LOADS_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.DOTALL)


def assertions(
    binary: Binary, content: Content, positions: Mapping[bytes, Sequence[int]]
) -> Iterator[int]:
    """Yield the place of each of the backend's assertions. `positions` has the `SIGNATURES`."""
    ends = [at for signature in SIGNATURES for at in positions.get(signature, ())[:_MOST_PATHS]]
    # Other data may come straight before a path, so it can start anywhere after the last zero.
    paths = {
        at + _shift(binary, end) for end in ends for at in range(_after_zero(content, end), end + 1)
    }
    for start, length in binary.code[:64] if paths else ():
        shift, end = _shift(binary, start), min(start + length, content.size)
        for base in range(start, end, CHUNK):
            for match in _LOADS_ADDRESS.finditer(content.read(base, min(CHUNK, end - base))):
                distance = int.from_bytes(match[1], "little", signed=True)
                if base + match.end() + shift + distance in paths:
                    yield base + match.start()


def _after_zero(content: Content, inside: int) -> int:
    before = content.read(max(0, inside - _LONGEST_PATH), min(inside, _LONGEST_PATH))
    return inside - len(before.rpartition(b"\0")[2])


def _shift(binary: Binary, offset: int) -> int:
    """Return how far a byte's address in memory is from its offset in the file."""
    shifts = (own - start for start, length, own in binary.mapped if 0 <= offset - start < length)
    return next(shifts, 0)
