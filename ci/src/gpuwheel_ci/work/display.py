"""Shows a build in Dagger's own display."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dagger import telemetry
from opentelemetry import trace
from rich.console import Console

from gpuwheel import Activity, Plan, Reporter
from gpuwheel.runner.trace import Tracer
from gpuwheel_ci.terminal import say


class _Span(Activity):
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def failed(self) -> None:
        trace.get_current_span().set_status(trace.StatusCode.ERROR)

    def notice(self, text: str) -> None:
        self._show(f"{text}\n")


class Spans(Reporter):
    """Gives each step a line of its own, with Dagger's calls folded below it."""

    def __init__(self, show_notice: Callable[[str], None] = say) -> None:
        self._show_notice = show_notice

    @contextmanager
    def activity(self, target: str, stage: str, name: str) -> Iterator[Activity]:
        label = " ".join(dict.fromkeys(f"{target} {stage} {name}".split()))
        with telemetry.get_tracer().start_as_current_span(label, record_exception=False):
            yield _Span(self._show_notice)


class Shown:
    """Follows one job, and holds its notices back for its summary.

    Dagger may keep a summary and show it again, and `dagger check` shows nothing else.
    """

    def __init__(self) -> None:
        self._notices: list[str] = []
        self.tracer = Tracer(Spans(self._notices.append))

    def take_notices(self) -> str:
        """Return the notices so far, which are then the caller's to show."""
        text = "".join(self._notices)
        self._notices.clear()
        return text

    def close(self) -> None:
        """Show the notices that no summary has taken."""
        if text := self.take_notices():
            say(text)


def headline(plan: Plan) -> str:
    """Name what is being built. A folder has its project's name, which is said only once."""
    return " from ".join(dict.fromkeys(plan.headline))


def rendered(draw: Callable[[Console], object]) -> str:
    """Return what `draw` prints."""
    text = io.StringIO()
    draw(Console(file=text, width=100, markup=False, highlight=False, emoji=False))
    return text.getvalue()
