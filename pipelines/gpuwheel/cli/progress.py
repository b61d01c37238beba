"""Shows a build as it goes: live bars on a terminal, and plain lines anywhere else."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from gpuwheel.base.formatting import duration, size
from gpuwheel.cli import github
from gpuwheel.cli.pace import Pace
from gpuwheel.engines.damage import relay_damage
from gpuwheel.model.plan import Plan
from gpuwheel.model.record import StageRecord
from gpuwheel.runner.reporter import Activity, Reporter

if TYPE_CHECKING:
    from rich.progress import Progress

# This is often enough to show that a build is alive, and to keep CI from ending a silent job.
_SECONDS_BETWEEN_LINES = 20


@contextmanager
def reporter_for(console: Console, *, verbose: bool) -> Iterator[Reporter]:
    """Yield the reporter that suits the console."""
    with (
        relay_damage(lambda text: console.print(text, style="yellow", soft_wrap=True)),
        _bars_for(console) as bars,
    ):
        yield _Display(console, verbose, bars)


@contextmanager
def _bars_for(console: Console) -> Iterator["Progress | None"]:
    if not console.is_interactive or os.environ.get("CI"):
        yield None
        return
    from rich import progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(24),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False, style="dim"),
    )
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bars:
        yield bars


class _Display(Reporter):
    def __init__(self, console: Console, verbose: bool, bars: "Progress | None") -> None:
        self._console, self._verbose, self._bars = console, verbose, bars

    @contextmanager
    def activity(self, target: str, stage: str, name: str) -> Iterator[Activity]:
        label = " ".join(
            filter(None, [target, stage, f"({name})" if name not in {"", stage} else ""])
        )
        if not self._bars:
            grouped = github.group(self._console, label) if github.is_running() else nullcontext()
            with grouped as lines:
                yield _Lines(self._console, label, self._verbose, lines)
            return
        bar = _Bar(self._bars, label, self._verbose)
        try:
            yield bar
        finally:
            self._bars.remove_task(bar.task)

    def planned(self, plan: Plan) -> None:
        packages, sources = plan.headline
        text = Text.assemble((packages, "bold"), f" from {sources}")
        self._console.print(text, soft_wrap=True)

    def finished(self) -> None:
        if self._bars:
            self._bars.stop()

    def stage_passed(self, target: str, stage: StageRecord) -> None:
        note = "cached" if stage.cached else duration(stage.seconds)
        counts = [step.compiler_cache for step in stage.steps if step.compiler_cache]
        hits, misses = sum(count.hits for count in counts), sum(count.misses for count in counts)
        if hits + misses:
            note += f", {hits} of {hits + misses} compiles from the cache"
        mark = "✓ " if self._bars else ""
        self._console.print(
            Text.assemble((mark, "green"), f"{target} {stage.name}: ", (note, "dim"))
        )


class _Lines(Activity):
    def __init__(
        self, console: Console, label: str, verbose: bool, group: deque[str] | None = None
    ) -> None:
        self._console, self._label, self._verbose, self._group = console, label, verbose, group
        self._last: float | None = None
        self._pace = Pace()

    def line(self, text: str) -> None:
        if self._last is None:
            self._say_throttled("started")
        if self._verbose:
            self._say(text)
        elif self._group is not None:
            self._group.append(text)

    def downloaded(self, done: int, total: int) -> None:
        if self._last is None:
            self._say_throttled(f"downloading {size(total) if total else ''}")
        self._say_throttled(f"{size(done)} downloaded")

    def counted(self, done: int, total: int) -> None:
        self._say_throttled(self._pace.text(done, total))

    def waiting(self, reason: str) -> None:
        self._say(reason)

    def notice(self, text: str) -> None:
        self._say(text)

    def _say_throttled(self, text: str) -> None:
        if self._last is None or time.monotonic() - self._last > _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            self._say(text)

    def _say(self, text: str) -> None:
        self._console.print(f"{self._label}: {text}", soft_wrap=True)


class _Bar(Activity):
    def __init__(self, bars: "Progress", label: str, verbose: bool) -> None:
        self._bars, self._verbose, self._waiting = bars, verbose, False
        self.task = bars.add_task(label, total=None, note="")
        self._pace = Pace()

    def line(self, text: str) -> None:
        if self._waiting:
            self._waiting = False
            self._bars.update(self.task, note="")
        if self._verbose:
            self._bars.console.print(text, soft_wrap=True)

    def downloaded(self, done: int, total: int) -> None:
        note = "unpacking" if done == total else f"{size(done)} of {size(total) if total else '?'}"
        self._show(done, total, note)

    def counted(self, done: int, total: int) -> None:
        self._show(done, total, self._pace.text(done, total))

    def waiting(self, reason: str) -> None:
        self._waiting = True
        self._bars.update(self.task, note=reason)

    def notice(self, text: str) -> None:
        self._bars.console.print(text, style="yellow", soft_wrap=True)

    def _show(self, done: int, total: int, note: str) -> None:
        # A full bar would stop its clock, while there is still unpacking or packing to do.
        self._bars.update(self.task, completed=done, total=total + 1 if total else None, note=note)
