"""Describes a wheel in words, for an index's front page and for release notes."""

import functools
import re
from typing import TYPE_CHECKING

from packaging.utils import parse_wheel_filename

from gpuwheel.backends import find_backend
from gpuwheel.config.backend_spec import specs_in_version
from gpuwheel.config.variants import variant_words
from gpuwheel.model.record import SmokeResult

if TYPE_CHECKING:
    from gpuwheel.publishing.manifest import ManifestEntry  # It is slow to import.

_TITLES = {
    "cpu": "CPU",
    "cuda": "CUDA",
    "rocm": "ROCm",
    "sycl": "SYCL",
    "vulkan": "Vulkan",
    "metal": "Metal",
}


@functools.cache
def backend_title(label: str) -> str:
    """Return `CUDA 12.6` for cu126."""
    titles = []
    for name, version in specs_in_version(f"0+{label}", ()):
        # If the label does not include the toolkit's version, the title does not either.
        shown = version if find_backend(name).label(version) != name else ""
        titles.append(f"{_TITLES.get(name, name)} {shown}".strip())
    words = (word.replace("torch", "torch ") for word in variant_words(label))
    return ", ".join([" + ".join(titles), *words]) if titles else label


def pythons(wheel: "ManifestEntry") -> str:
    """Return the Python versions that can install the wheel."""
    tag = min(parse_wheel_filename(wheel.name)[3], key=str)
    if not (match := re.fullmatch(r"cp3(\d+)", tag.interpreter)):
        return (wheel.requires_python or "any") if tag.abi == "none" else tag.interpreter
    if tag.abi == "abi3":
        return f">=3.{match[1]}"
    return f"3.{match[1]}t" if tag.abi.endswith("t") else f"3.{match[1]}"


def coverage(wheel: "ManifestEntry") -> str:
    """Return the GPUs that the wheel has code for."""
    parts = []
    for code in wheel.code:
        if code.backend == "vulkan":
            parts.append("any GPU with Vulkan")
        elif code.architectures:
            parts.append(", ".join(code.architectures))
        elif code.compiles_at_run_time:
            parts.append(f"{_TITLES[code.backend]} kernels, compiled at run time")
        else:
            parts.append(f"calls {_TITLES[code.backend]}, with no kernels of its own")
    parts += [f"{name} kernels, compiled at run time" for name in wheel.interfaces]
    return "; ".join(parts) or "no GPU code"


def needs(wheel: "ManifestEntry") -> str:
    """Return what the user's machine must have."""
    level = [f"a CPU with {wheel.cpu.upper()}"] if wheel.cpu and "avx" in wheel.cpu else []
    drivers = [code.driver.replace("NVIDIA", "NVIDIA driver") for code in wheel.code if code.driver]
    return "; ".join([*wheel.least, *level, *drivers, *filter(None, [", ".join(wheel.needs)])])


def smoke(wheel: "ManifestEntry") -> str:
    """Return what the wheel's smoke tests found, for a reader who does not know their terms."""
    if wheel.failed_rules:
        return f"failed its check: {', '.join(wheel.failed_rules)}"
    texts = (
        f"{verdict(test)}, but has not computed" if test.result == "loaded" else verdict(test)
        for test in wheel.smoke
    )
    return "; ".join(texts) or "not run"


def verdict(test: SmokeResult) -> str:
    """Return one smoke test's result, with its backend and the device that it computed on."""
    text = f"{test.backend}: {test.result}" if test.backend else test.result
    if test.result == "computed" and test.device:
        text += f" on {test.device} ({test.device_kind})"
    if test.result == "computed" and test.launches:
        text += f", with {test.launches:,} kernel launch{'es' if test.launches > 1 else ''}"
    return text
