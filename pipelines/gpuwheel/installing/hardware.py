"""Finds this machine's GPUs, their drivers and runtimes, and its processor's level."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpuwheel.backends import find_backend
from gpuwheel.backends.base import files_in
from gpuwheel.checks.driver_versions import nvidia_driver, written
from gpuwheel.installing import gpu_tools
from gpuwheel.installing.conditions import CPU_LEVELS, Facts, known
from gpuwheel.installing.gpu_tools import Gpu, architecture_named
from gpuwheel.installing.ways import APPLE, NO_GPU, OTHER
from gpuwheel.programs.smoke.runtimes import searched_first, usual_folders

_SECONDS = 30
#: Where the tools are, if they are not on the path: in WSL, and in ROCm's own folder.
_TOOL_FOLDERS = ("/usr/lib/wsl/lib", "/opt/rocm/bin")
_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
#: For each level after `basic`: its flag on Linux, its number on Windows, and its name on macOS.
_FEATURES = (("avx", 39, "avx1_0"), ("avx2", 40, "avx2_0"), ("avx512f", 41, "avx512f"))


@dataclass(frozen=True)
class Card:
    """A GPU, with the facts of `gpuwheel.installing.conditions` that depend on it."""

    name: str
    facts: Facts
    is_integrated: bool = False


@dataclass(frozen=True)
class Hardware:
    """What a machine has, whichever Python asks."""

    #: Discrete GPUs come first. With no GPU, there is one card that says so.
    cards: Sequence[Card]
    #: The facts that hold with every card.
    facts: Facts
    #: Sentences on the GPUs that are there, but that no driver offers.
    problems: Sequence[str] = ()


def find_hardware(system: str, root: Path = Path("/")) -> Hardware:
    """Ask the vendors' tools, or else their drivers. `system` is the fact of that name."""
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(lister) for lister in (_nvidia, _amd, _vulkan)]
        facts = runtime_facts(root) | _cpu(system, root)
        (nvidia, nvidia_problem), (amd, amd_problem), (vulkan, _) = (job.result() for job in jobs)
    cards = []
    for gpu in (*nvidia, *amd):
        twin = next((own for own in vulkan if _is_same(own, gpu)), None)
        vulkan = [own for own in vulkan if own is not twin]
        own = {"gpu": gpu.architecture, "driver": gpu.version, "vulkan": "0"}
        own |= {"vulkan": twin.version} if twin else {}
        cards.append(Card(gpu.name, known(own), gpu.is_integrated))
    # The vendor's own runtime does not list these, so it cannot use them.
    for gpu in vulkan:
        own = {"gpu": gpu.architecture, "vulkan": gpu.version, "driver": "0", "rocm": "0"}
        cards.append(Card(gpu.name, own, gpu.is_integrated))
    if system.startswith("macOS") and not cards:
        is_apples = system.endswith("arm64")
        cards.append(Card("the Mac's GPU", {"gpu": APPLE if is_apples else OTHER, "vulkan": "0"}))
    problems = [nvidia_problem, amd_problem, *_without_driver(root, cards)]
    cards.sort(key=lambda card: card.is_integrated)
    return Hardware(cards or [Card("none", {"gpu": NO_GPU})], facts, list(filter(None, problems)))


def runtime_facts(root: Path = Path("/")) -> dict[str, str]:
    """Return which of the vendors' runtimes the system has, by their files."""
    installed = [glob for name in ("cuda", "rocm") for glob in find_backend(name).install_folders]
    folders = [*searched_first(), *usual_folders(installed, root)]

    def newest(*globs: str) -> str:
        names = " ".join(file.name for glob in globs for file in files_in(folders, glob))
        return str(max(map(int, re.findall(r"(?:\.so\.|64_)(\d+)", names)), default=0))

    level_zero = files_in(folders, "libze_intel_gpu.so*") or files_in(folders, "ze_loader.dll")
    return {
        "cuda": newest("libcudart.so.*", "cudart64_*.dll"),
        "rocm": newest("libamdhip64.so.*", "amdhip64_*.dll"),
        "level_zero": str(int(bool(level_zero))),
    }


def _nvidia() -> tuple[list[Gpu], str]:
    # Drivers before 510 do not know the last field.
    for fields in (gpu_tools.NVIDIA_FIELDS, gpu_tools.NVIDIA_FIELDS[:-1]):
        text = _tool("nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader")
        if text is None:
            return _from_driver("cuda")
        if gpus := gpu_tools.nvidia_gpus(text):
            return gpus, ""
    return [], f"nvidia-smi lists no GPU: {_first_sentence(text or '')}"


def _amd() -> tuple[list[Gpu], str]:
    if (text := _tool("rocminfo")) is None:
        return _from_driver("rocm")
    # It ends with the cause, such as a missing membership of the group `render`.
    cause = " ".join(re.sub(r"\x1b\[[\d;]*m", "", text).strip().splitlines()[-2:])
    gpus = gpu_tools.amd_gpus(text)
    return gpus, "" if gpus or "Agent" in text else f"rocminfo lists no GPU: {cause.rstrip('.')}."


def _vulkan() -> tuple[list[Gpu], str]:
    gpus = gpu_tools.vulkan_gpus(text := _tool("vulkaninfo", "--summary") or "")
    # vulkaninfo is often absent, and can fail where there is no display.
    return (gpus, "") if "deviceName" in text else _from_driver("vulkan")


def _tool(name: str, *arguments: str) -> str | None:
    """Return what a tool prints, or None if the machine does not have it."""
    if not (
        program := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *_TOOL_FOLDERS]))
    ):
        return None
    return _output([program, *arguments])


def _output(argv: Sequence[str]) -> str:
    try:
        done = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it did not answer in {_SECONDS} seconds"
    except OSError as error:
        return str(error)
    return (done.stdout + done.stderr).decode(errors="replace")


def _from_driver(backend: str) -> tuple[list[Gpu], str]:
    """Ask the driver itself, in a process of its own, since a broken one may crash."""
    # Only on Linux is a driver's absence known beforehand, so elsewhere it is no problem.
    if not find_backend(backend).has_driver() or (backend == "rocm" and sys.platform != "linux"):
        return [], ""
    text = _output([sys.executable, "-P", "-m", "gpuwheel.installing.driver_query", backend])
    if not (answer := re.search(r"(?m)^\[.*\]\r?$", text)):
        problem = f"The {backend} driver lists no GPU: {_first_sentence(text or 'it crashed')}"
        return [], problem if sys.platform == "linux" else ""
    gpus = []
    for name, architecture, (major, minor) in json.loads(answer[0]):
        if backend == "cuda":
            gpus.append(Gpu(name, architecture, version=str(nvidia_driver((major, minor)))))
        elif backend == "rocm":
            gpus.append(gpu_tools.amd_gpu(name, architecture.partition(":")[0]))
        else:
            gpus.append(Gpu(name, architecture_named(name), version=written((major, minor))))
    return gpus, ""


def _is_same(vulkan: Gpu, gpu: Gpu) -> bool:
    """The tools spell a GPU's name differently, and may call AMD's just Radeon Graphics."""
    if vulkan.architecture != OTHER:
        return vulkan.architecture == gpu.architecture
    if gpu.architecture.startswith("gfx"):
        return bool(re.search("AMD|Radeon", vulkan.name)) and (
            vulkan.is_integrated == gpu.is_integrated
        )
    return bool(re.search("NVIDIA|GeForce|Quadro|Tesla", vulkan.name))


def _without_driver(root: Path, cards: Sequence[Card]) -> list[str]:
    """Return a sentence for each vendor that has a GPU on the PCI bus and none among the cards."""
    vendors = set()
    for device in files_in([root / "sys/bus/pci/devices"], "*"):
        with suppress(OSError):
            # These classes are those of displays and of accelerators.
            if (device / "class").read_text().startswith(("0x03", "0x12")):
                vendors.add(_VENDORS.get((device / "vendor").read_text().strip()))
    listed = " ".join(f"{card.name} {card.facts['gpu']}" for card in cards)
    signs = {"NVIDIA": r"NVIDIA|\bsm_", "AMD": r"AMD|Radeon|\bgfx", "Intel": "Intel"}
    return [
        f"This machine has a GPU of {vendor}'s, but no driver offers it for computing."
        for vendor, sign in signs.items()
        if vendor in vendors and not re.search(sign, listed) and (vendor != "Intel" or not cards)
    ]


def _cpu(system: str, root: Path) -> dict[str, str]:
    if not system.endswith("x86_64"):
        return {}
    if sys.platform == "win32":
        present = ctypes.WinDLL("kernel32").IsProcessorFeaturePresent
        has = [bool(present(number)) for _, number, _ in _FEATURES]
        # Windows 10 before 2004 denies all three, so that answer says nothing.
        return {"cpu": CPU_LEVELS[sum(has)]} if any(has) else {}
    if sys.platform == "darwin":
        text = _output(["/usr/sbin/sysctl", "hw.optional"])
        return {"cpu": CPU_LEVELS[sum(f".{name}: 1" in text for _, _, name in _FEATURES)]}
    with suppress(OSError):
        flags = set((root / "proc/cpuinfo").read_text().split())
        return {"cpu": CPU_LEVELS[sum(flag in flags for flag, _, _ in _FEATURES)]}
    return {}


def _first_sentence(text: str) -> str:
    return re.split(r"\.\s|\n", f"{text.strip()}\n")[0].strip().rstrip(".") + "."
