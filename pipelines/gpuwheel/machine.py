"""Facts about the machine that gpuwheel runs on."""

import os
import platform
from pathlib import Path

import platformdirs

PLATFORM = f"{platform.system()}-{platform.machine()}".lower()
CONDA_SUBDIR = PLATFORM.replace("x86_64", "64")

# ggml's largest Vulkan sources need about this much each.
_MEMORY_PER_JOB = 2 << 30


def cache_folder() -> Path:
    """Return the cache: `GPUWHEEL_CACHE_DIR`, or the user's usual place for one."""
    chosen = os.environ.get("GPUWHEEL_CACHE_DIR")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("gpuwheel")
    )


def jobs() -> int:
    """Return how many compilers can run at once."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // _MEMORY_PER_JOB))


def state() -> list[str]:
    """Return what changes when the hardware or a driver may have: at a boot or an installation."""
    libraries = Path("/etc/ld.so.cache")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return [boot, str(libraries.exists() and libraries.stat().st_mtime_ns)]
