"""Builds, repairs, checks and smoke-tests Python wheels that carry GPU code."""

from gpuwheel.api import (
    add_result,
    build,
    build_shard,
    check,
    index,
    init,
    lock,
    make_kit,
    plan,
    publish,
    reproduce,
    shell,
    smoke,
)
from gpuwheel.commands.cache import cache_info, export_cache, import_cache, prune_cache
from gpuwheel.commands.reproduce import Reproduction
from gpuwheel.commands.smoke import SmokeRun
from gpuwheel.config.schema import Config
from gpuwheel.errors import GpuwheelError, UsageError
from gpuwheel.model.plan import Plan
from gpuwheel.model.record import BuildRecord
from gpuwheel.runner.reporter import Activity, Reporter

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
    "add_result",
    "build",
    "build_shard",
    "cache_info",
    "check",
    "export_cache",
    "import_cache",
    "index",
    "init",
    "lock",
    "make_kit",
    "plan",
    "prune_cache",
    "publish",
    "reproduce",
    "shell",
    "smoke",
]
