"""Builds, repairs, checks and smoke-tests Python wheels that carry GPU code."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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

#: The module of each public name that is not in `api`.
_HOMES = {
    **dict.fromkeys(
        ("cache_info", "export_cache", "import_cache", "prune_cache"), "commands.cache"
    ),
    **dict.fromkeys(("GpuwheelError", "UsageError"), "errors"),
    **dict.fromkeys(("Activity", "Reporter"), "runner.reporter"),
    "BuildRecord": "model.record",
    "Config": "config.schema",
    "Plan": "model.plan",
    "Reproduction": "commands.reproduce",
    "SmokeRun": "commands.smoke",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        """Import a public name when it is first used, so that a command loads only its own code."""
        if name not in __all__:
            raise AttributeError(f"module 'gpuwheel' has no attribute '{name}'")
        return getattr(importlib.import_module(f"gpuwheel.{_HOMES.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
