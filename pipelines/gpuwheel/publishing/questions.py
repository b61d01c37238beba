"""The front page's questions about a machine. It asks only for what some wheel depends on."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuwheel.installing.conditions import Condition, numbers

#: By fact: its label, and how to find the answer. The first ones are asked without being opened.
_FACTS = {
    "driver": ("NVIDIA driver", "nvidia-smi prints it as the Driver Version."),
    "rocm": ("ROCm", "hipconfig --version prints it."),
    "python": ("Python", ""),
    "torch": ("torch", "pip show torch prints it."),
    "torch_build": ("torch's build", "torch.version.cuda tells it."),
    "cuda": ("CUDA Toolkit", "nvcc --version prints it."),
    "vulkan": ("Vulkan", "vulkaninfo --summary prints it as your GPU's apiVersion."),
    "level_zero": ("Intel's Level Zero driver", "sycl-ls lists its GPUs."),
    "cpu": ("Processor", "On Linux, lscpu lists its flags."),
    "glibc": ("glibc", "ldd --version prints it."),
    "musl": ("musl", "ldd prints it."),
    "macOS": ("macOS", "sw_vers prints it."),
}
_ALWAYS_OPEN = ("driver", "rocm", "python", "torch")
_PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15", "3.15t")
_FIXED = {
    "python": {name: name for name in _PYTHONS},
    "level_zero": {"1": "Installed", "0": "Not installed"},
    "cpu": {"avx512": "With AVX-512", "avx2": "With AVX2", "avx": "With AVX", "basic": "No AVX"},
}


class Question(NamedTuple):
    """One fact, and the label of each of its values."""

    fact: str
    label: str
    hint: str
    answers: dict[str, str]
    is_open: bool


def questions(conditions: Iterable[Condition]) -> list[Question]:
    """Return a question for each fact that these conditions name."""
    by_fact = collections.defaultdict(list)
    for condition in conditions:
        by_fact[condition.fact].append(condition)
    return [
        Question(fact, *words, _FIXED.get(fact) or _answers(by_fact[fact]), fact in _ALWAYS_OPEN)
        for fact, words in _FACTS.items()
        if fact in by_fact
    ]


def _answers(conditions: Sequence[Condition]) -> dict[str, str]:
    named = {value for own in conditions for value in own.among or [own.least]}
    values = sorted(named, key=lambda value: (numbers(value), value), reverse=True)
    if any(own.among for own in conditions):
        return {value: value for value in values} | {"0": "Another, or none"}
    answers = {values[0]: f"{values[0]} or later"}
    answers |= {older: f"{older} to before {newer}" for newer, older in itertools.pairwise(values)}
    return answers | {"0": f"Older than {values[-1]}, or none"}
