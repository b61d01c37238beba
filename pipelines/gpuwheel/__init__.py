"""Builds, repairs, checks and smoke-tests Python wheels that carry GPU code."""

from gpuwheel.api import build, plan, reproduce, shell
from gpuwheel.config import Config
from gpuwheel.errors import GpuwheelError, UsageError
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
    "UsageError",
    "build",
    "plan",
    "reproduce",
    "shell",
]
