"""Describes a wheel in words, for an index's front page and for release notes."""

import re
from typing import TYPE_CHECKING

from packaging.utils import parse_wheel_filename

from gpuwheel.installing.labels import EXPERIMENTAL, TITLES
from gpuwheel.model.record import SmokeResult

if TYPE_CHECKING:
    from gpuwheel.publishing.manifest import ManifestEntry  # It is slow to import.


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
            parts.append(f"{TITLES[code.backend]} kernels, compiled at run time")
        else:
            parts.append(f"calls {TITLES[code.backend]}, with no kernels of its own")
    parts += [f"{name} kernels, compiled at run time" for name in wheel.interfaces]
    parts += [EXPERIMENTAL] if wheel.experimental else []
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
    texts = []
    for test in wheel.smoke:
        text = (
            f"{verdict(test)}, but has not computed" if test.result == "loaded" else verdict(test)
        )
        if test.result != "not run":
            text = "; ".join([f"{text}, on Python {test.python}", *stand_ins(test)])
        texts.append(text)
    return ". ".join(texts) or "not run"


def stand_ins(test: SmokeResult) -> list[str]:
    """Return what took the place of the real thing in a test."""
    wine = ["it ran under Wine"] if (test.libc or "").startswith("Wine") else []
    software = ["no GPU was involved"] if test.device_kind == "software" else []
    notes = [note for note in test.notes if re.search("ran under|took the place", note)]
    return list(dict.fromkeys([*software, *wine, *notes]))


def verdict(test: SmokeResult) -> str:
    """Return one smoke test's result, with its backend and the device that it computed on."""
    text = f"{test.backend}: {test.result}" if test.backend else test.result
    if test.result == "computed" and test.device:
        text += f" on {test.device} ({test.device_kind})"
    if test.result == "computed" and test.launches:
        text += f", with {test.launches:,} kernel launch{'es' if test.launches > 1 else ''}"
    return text
