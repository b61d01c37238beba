"""The first step of every command that works on a source: fetch it, and plan its targets."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio

from gpuwheel.config.discovery import Settings
from gpuwheel.config.schema import Config
from gpuwheel.engines.protocol import Engine, Monitor
from gpuwheel.model.plan import Plan
from gpuwheel.planning.buildable import own_share
from gpuwheel.planning.chosen_packages import only_packages
from gpuwheel.planning.planner import make_plan
from gpuwheel.runner.context import Context
from gpuwheel.runner.deadline import DeadlineError
from gpuwheel.sources import Fetcher


async def plan_targets(
    context: Context,
    settings: Settings,
    options: Config,
    output: Path,
    *,
    packages: Sequence[str] = (),
    deadline: float = math.inf,
    buildable_only: bool = False,
    fetcher_class: Callable[[Engine, Path, Path, Monitor], Fetcher] = Fetcher,
) -> Plan:
    """Return the plan, and tell the reporter of it. What lies in `output` is no part of a source.

    With `buildable_only`, the targets that need another kind of machine are left out.
    """
    with (
        context.reporter.activity("", "source", "") as activity,
        anyio.CancelScope(deadline=deadline) as scope,
    ):
        fetcher = fetcher_class(context.engine, context.cache, output.resolve(), activity)
        plan = only_packages(await make_plan(fetcher, settings, options), packages)
        if buildable_only:
            plan = await own_share(plan, context.engine, options, activity)
    if scope.cancelled_caught:
        raise DeadlineError
    context.reporter.planned(plan)
    return plan
