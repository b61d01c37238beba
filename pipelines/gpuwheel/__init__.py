"""Builds, repairs, checks and smoke-tests Python wheels that carry GPU code."""

from gpuwheel.api import build, check, index, init, lock, plan, publish, reproduce, shell, smoke
from gpuwheel.caching import cache_info, export_cache, import_cache, prune_cache
from gpuwheel.config import Config
from gpuwheel.errors import GpuwheelError, UsageError
from gpuwheel.given import SmokeRun
from gpuwheel.job import Activity, Reporter
from gpuwheel.planning import Plan
from gpuwheel.record import BuildRecord
from gpuwheel.reproduction import Reproduction

__all__ = [
    "Activity",
    "BuildRecord",
    "Config",
    "GpuwheelError",
    "Plan",
    "Reporter",
    "Reproduction",
    "SmokeRun",
    "UsageError",
    "build",
    "cache_info",
    "check",
    "export_cache",
    "import_cache",
    "index",
    "init",
    "lock",
    "plan",
    "prune_cache",
    "publish",
    "reproduce",
    "shell",
    "smoke",
]
