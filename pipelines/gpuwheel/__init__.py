"""Builds, repairs, checks and smoke-tests Python wheels that carry GPU code."""

from gpuwheel.api import build, check, init, lock, plan, reproduce, shell, smoke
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
    "check",
    "init",
    "lock",
    "plan",
    "reproduce",
    "shell",
    "smoke",
]
