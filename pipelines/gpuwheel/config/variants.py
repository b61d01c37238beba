"""The link modes and CPU levels. A list of either gives each backend several wheels."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

from gpuwheel.config.torch import RELEASE_WORD
from gpuwheel.errors import suggest

LinkMode = Literal["dynamic", "static"]
CpuLevel = Literal["dispatch", "basic", "avx", "avx2", "avx512"]
LINK_MODES: tuple[LinkMode, ...] = get_args(LinkMode)
CPU_LEVELS: tuple[CpuLevel, ...] = get_args(CpuLevel)


def read_link_modes(value: object) -> object:
    """Return one link mode, or a tuple of several."""
    return _one_or_several(value, LINK_MODES, "link mode")


def read_cpu_levels(value: object) -> object:
    """Return one CPU level, or a tuple of several."""
    return _one_or_several(value, CPU_LEVELS, "CPU level")


def variant_words(label: str) -> list[str]:
    """Return the torch, link mode and CPU level in a label, such as `cu130torch2.11.static`."""
    words = [word for word in label.split(".") if word in {*LINK_MODES, *CPU_LEVELS}]
    return [*(match[0] for match in RELEASE_WORD.finditer(label)), *words]


def _one_or_several(value: object, known: Sequence[str], what: str) -> object:
    if value is None:
        return None
    items = value if isinstance(value, list | tuple) else [value]
    # AVX-512 and "avx 2" are each one word.
    texts = (re.sub(r"[-_\s]+(?=\d)", "", str(item).lower()) for item in items)
    words = tuple(dict.fromkeys(word for text in texts for word in re.findall(r"[^\s,;]+", text)))
    for word in (word for word in words or [""] if word not in known):
        raise ValueError(f"'{word}' is no {what}\n{suggest(word, known)}")
    return words if words[1:] else words[0]
