"""Works out which x86-64 instruction set level a binary's code needs.

A compiler that is told to use AVX uses it for every vector and every float, so the level shows in
any sample of the code. A binary that chooses its code at run time also contains plain SSE code.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import capstone

from gpuwheel.checks.binary import Binary
from gpuwheel.checks.content import Content

#: The levels of `--cpu`, oldest first, and sse4, which `--cpu` does not offer.
LEVELS = ("basic", "sse4", "avx", "avx2", "avx512")

_WINDOW, _LEAST_WINDOWS, _MOST_WINDOWS = 4096, 8, 96
#: A decoder that starts at any offset finds the real instruction boundaries within this many bytes.
_RUN_UP = 48
_LONGEST_INSTRUCTION = 15
#: The start, the run-up and the length of a sample.
_Window = tuple[int, int, int]
_CPUID, _MOST_CPUIDS = b"\x0f\xa2", 3000
#: Data that lies among the code decodes to these instructions, which no compiler writes.
_NONSENSE = re.compile(
    r"\.byte|in|out|(ins|outs)[bwd]|cli|sti|retf\w*|iret\w*|int1?|enter|xlatb|loopn?e"
)
_SSE4 = re.compile(
    r"pshufb|palignr|pabs.|ph(add|sub).+|pmaddubsw|pmulld|ptest|round..|p?blend.+|pmov[sz]x..|pinsr[bdq]"
    r"|pextr[bdq]|pm(in|ax)(s[bd]|u[wd])|pcmp(eq|gt)q|pcmp[ei]str.|(insert|extract)ps|popcnt|crc32"
)
_AVX2 = re.compile(
    r"[^v].*|vfn?m(add|sub).*|vcvtp[hs]2p[hs]|v\w+i128|vpbroadcast.|vp?gather.*|vperm(d|q|ps|pd)"
)
_AVX_INTEGER = re.compile(r"vp(?!ermil|erm2f128|test)")


def cpu_level(binary: Binary, content: Content, *, is_variant: bool = False) -> str:
    """Return the lowest CPU level on which the binary can run.

    `is_variant` says that it is one of ggml's CPU backends, which are each built for one level.
    """
    counts = _count(binary, content, _windows(binary))
    if (highest := _highest(counts)) == "basic" or not _asks_the_processor(binary, content):
        return highest
    if is_variant:
        return _level_of_most(counts)
    is_all_avx = _modern(counts) > max(200, 49 * (counts["sse"] + counts["sse4"]))
    return min(highest, "avx2", key=LEVELS.index) if is_all_avx else "basic"


def level_before(binary: Binary, content: Content, places: Iterable[int]) -> str | None:
    """Return the level of the code that leads up to these places, if there is enough of it."""
    ends = {place // _WINDOW: place for place in places if place >= _WINDOW + _RUN_UP}
    chosen = list(ends.values())[:: len(ends) // _MOST_WINDOWS + 1]
    counts = _count(
        binary, content, ((end - _WINDOW - _RUN_UP, _RUN_UP, _WINDOW) for end in chosen)
    )
    is_enough = len(chosen) >= _LEAST_WINDOWS and _modern(counts) + counts["sse"] > 200
    return _level_of_most(counts) if is_enough else None


def _decoder() -> capstone.Cs:
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.skipdata = True
    return decoder


def _count(binary: Binary, content: Content, windows: Iterable[_Window]) -> Counter[str]:
    decoder, counts = _decoder(), Counter[str]()
    for start, skipped, length in windows:
        code = content.read(start, skipped + length)
        # The end of a full window may cut off an instruction.
        end = len(code) - _LONGEST_INSTRUCTION if length == _WINDOW else len(code)
        found = Counter(
            _kind(code[at], name, operands)
            for at, _, name, operands in decoder.disasm_lite(code, 0)
            if skipped <= at < end
        )
        if found["nonsense"] < 3:
            counts += found
    # Whatever its flags, MSVC puts AVX-512 instructions on narrow registers in loops, and guards
    # them with a test of the processor.
    counts["avx2" if binary.linker else "avx512"] += counts["narrow avx512"]
    return counts


def _highest(counts: Counter[str]) -> str:
    return next((level for level in reversed(LEVELS) if counts[level]), "basic")


def _modern(counts: Counter[str]) -> int:
    return counts["avx"] + counts["avx2"] + counts["avx512"]


def _level_of_most(counts: Counter[str]) -> str:
    """Code for one level may lie beside plain SSE code, such as that of the C++ runtime."""
    if _modern(counts) > 0.3 * (_modern(counts) + counts["sse"] + counts["sse4"]):
        return _highest(counts)
    return "sse4" if counts["sse4"] > 20 else "basic"


def _windows(binary: Binary) -> Iterator[_Window]:
    """Yield samples that are evenly spread over the code."""
    # The sizes come from the headers and may be absurd, so the windows are counted, not listed.
    counts = [-(-length // _WINDOW) for _, length in binary.code]
    step = max(1, -(-sum(counts) // _MOST_WINDOWS))
    for (start, length), count in zip(binary.code[:64], counts, strict=False):
        for offset in range(0, count * _WINDOW, step * _WINDOW):
            run_up = min(offset, _RUN_UP)
            yield start + offset - run_up, run_up, min(_WINDOW, length - offset)


def _kind(first_byte: int, name: str, operands: str) -> str:
    if _NONSENSE.fullmatch(name):
        return "nonsense"
    if first_byte == 0x62:
        return "avx512" if "zmm" in operands else "narrow avx512"
    if first_byte in {0xC4, 0xC5}:
        if name.startswith("k"):
            return "avx512"
        wide = "ymm" in operands and _AVX_INTEGER.match(name)
        return "avx2" if wide or _AVX2.fullmatch(name) else "avx"
    return "sse4" if _SSE4.fullmatch(name) else "sse" if "xmm" in operands else "other"


def _asks_the_processor(binary: Binary, content: Content) -> bool:
    if "dispatch" in binary.signs:
        return True
    decoder = _decoder()
    positions = (at for start, length in binary.code for at in content.find(_CPUID, start, length))
    for at in itertools.islice(positions, _MOST_CPUIDS):
        start = max(0, at - _RUN_UP)
        # The two bytes are usually inside another instruction, which must not be cut off.
        decoded = decoder.disasm_lite(content.read(start, at + _LONGEST_INSTRUCTION - start), start)
        if any(address == at and name == "cpuid" for address, _, name, _ in decoded):
            return True
    return False
