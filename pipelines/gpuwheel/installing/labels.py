"""Reads the label of a sub-index, such as cu126 or cu130.torch2.11."""

import functools
import re

from gpuwheel.backends import find_backend
from gpuwheel.config.backend_spec import WheelSpecs, specs_in_version
from gpuwheel.config.variants import variant_words

TITLES = {
    "cpu": "CPU",
    "cuda": "CUDA",
    "rocm": "ROCm",
    "sycl": "SYCL",
    "vulkan": "Vulkan",
    "metal": "Metal",
}
EXPERIMENTAL = "experimental: clang has compiled its CUDA, and no GPU has run those kernels yet"


@functools.cache
def specs_of(label: str) -> WheelSpecs:
    """Return the backends that a label names."""
    return specs_in_version(f"0+{label}", ())


@functools.cache
def backend_title(label: str) -> str:
    """Return `CUDA 12.6` for cu126."""
    titles = []
    for name, version in specs_of(label):
        # If the label does not include the toolkit's version, the title does not either.
        shown = version if find_backend(name).label(version) != name else ""
        titles.append(f"{TITLES.get(name, name)} {shown}".strip())
    words = (word.replace("torch", "torch ") for word in variant_words(label))
    return ", ".join([" + ".join(titles), *words]) if titles else label


@functools.cache
def without_suffix(project: str, label: str) -> str:
    """Return `demo` for demo-cuda12, the name that `suffix` or `split` gives a backend's wheel."""
    suffix = "-".join(find_backend(name).suffix(version) for name, version in specs_of(label))
    return re.sub(rf"-{suffix}(-.+)?$", "", project) if suffix else project
