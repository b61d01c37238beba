"""Runs a command's work until it ends or a signal arrives."""

import json
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from rich.console import Console

from gpuwheel.base.concurrency import gather
from gpuwheel.base.hidden_urls import redacted
from gpuwheel.errors import SignalError

if TYPE_CHECKING:
    from gpuwheel.runner.reporter import Reporter

T = TypeVar("T")

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def run(work: Callable[["Reporter"], Awaitable[T]], verbose: bool = False) -> T:
    """Do a command's work, and show how it goes."""
    from gpuwheel.cli.progress import reporter_for  # It needs all of a build's models.

    async def reported() -> T:
        with reporter_for(err, verbose=verbose) as reporter:
            return await work(reporter)

    return run_unseen(reported)


def run_unseen(work: Callable[[], Awaitable[T]]) -> T:
    """Do the work of a command that has no progress to show."""
    return anyio.run(_until_signalled, work)


async def _until_signalled(work: Callable[[], Awaitable[T]]) -> T:
    """Run the work until a signal cancels it. Cancelling stops its processes and writes records."""
    if sys.platform == "win32":
        return await work()  # There, asyncio itself turns Ctrl-C into a cancellation.
    finished: list[T] = []
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:

        async def watch() -> None:
            raise SignalError(await anext(signals))

        async def finish() -> None:
            finished.append(await work())
            scope.cancel()

        with anyio.CancelScope() as scope:
            await gather([watch(), finish()])
    return finished[0]


def print_json(data: Any) -> None:
    """Print a command's result as JSON."""
    print(json.dumps(redacted(data), indent=1))
