"""Reads what nvidia-smi, rocminfo and vulkaninfo print about a machine's GPUs."""

import re
from typing import NamedTuple

from gpuwheel.checks.gpus import gpu_named
from gpuwheel.installing.ways import APPLE, OTHER

NVIDIA_FIELDS = ("name", "driver_version", "compute_cap")
#: The AMD GPUs that are a part of a processor.
_APU = re.compile(r"gfx(90[29c]|103[3-6]|1103|115.)")
_INTEL = "spir64"


class Gpu(NamedTuple):
    """One of a machine's GPUs."""

    name: str
    #: The value of the fact `gpu`.
    architecture: str
    is_integrated: bool = False
    #: The version of NVIDIA's driver, or of Vulkan, by the tool that has listed it.
    version: str = ""


def nvidia_gpus(text: str) -> list[Gpu]:
    """Read `nvidia-smi --format=csv,noheader`, asked for all or the first two `NVIDIA_FIELDS`."""
    # A Jetson may answer N/A for either number.
    row = r"(?m)^([^,\r\n]+), *(?:(\d{3})[\d.]*|\[?N/A\]?)(?:, *(?:(\d\d?)\.(\d)|\[?N/A\]?))? *\r?$"
    return [
        Gpu(name, f"sm_{major}{minor}" if major else architecture_named(name), version=driver)
        for name, driver, major, minor in re.findall(row, text)
    ]


def amd_gpus(text: str) -> list[Gpu]:
    """Read `rocminfo`, which also lists processors and neural accelerators."""
    found = []
    for agent in re.split(r"(?m)^Agent \d+", text)[1:]:
        fields = _fields(agent, ":")
        if fields.get("Device Type") == "GPU" and re.fullmatch(r"gfx\w+", fields.get("Name", "")):
            found.append(amd_gpu(fields.get("Marketing Name", ""), fields["Name"]))
    return found


def amd_gpu(name: str, architecture: str) -> Gpu:
    """Return a GPU that ROCm lists."""
    return Gpu(name or architecture, architecture, bool(_APU.fullmatch(architecture)))


def vulkan_gpus(text: str) -> list[Gpu]:
    """Read `vulkaninfo --summary`, without the devices that are only software."""
    found = []
    for device in re.split(r"(?m)^GPU\d+:", text)[1:]:
        fields = _fields(device, "=")
        kind, name = fields.get("deviceType", ""), fields.get("deviceName", "")
        # An older vulkaninfo prints the packed number first, as in 4206847 (1.3.255).
        version = re.search(r"\d\.\d+", fields.get("apiVersion", ""))
        if version and name and not kind.endswith("_CPU"):
            found.append(Gpu(name, architecture_named(name), "INTEGRATED" in kind, version[0]))
    return found


def architecture_named(name: str) -> str:
    """Return the architecture of a GPU that is known only by its name."""
    if name.startswith("Apple"):
        return APPLE
    if target := re.search(r"(?i)\bgfx\d[\da-f]{2,3}\b", name):  # As in (RADV GFX1151).
        return target[0].lower()
    model = gpu_named(name)
    # A name such as "A750" alone would also pass for Intel's.
    is_wrong = model and (model.architecture == _INTEL) != ("Intel" in name)
    return model.architecture if model and not is_wrong else OTHER


def _fields(text: str, separator: str) -> dict[str, str]:
    """Return the first value of each name."""
    pairs = (line.partition(separator) for line in reversed(text.splitlines()))
    return {name.strip(): value.strip() for name, _, value in pairs}
