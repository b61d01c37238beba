"""Shows a build in Dagger's own display."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dagger import telemetry
from opentelemetry import trace
from rich.console import Console

from gpuwheel import Activity, Plan, Reporter
from gpuwheel_ci.terminal import say


class _Span(Activity):
    def failed(self) -> None:
        trace.get_current_span().set_status(trace.StatusCode.ERROR)

    def notice(self, text: str) -> None:
        say(f"{text}\n")


class Spans(Reporter):
    """Gives each step a line of its own, with Dagger's calls folded below it."""

    @contextmanager
    def activity(self, target: str, stage: str, name: str) -> Iterator[Activity]:
        label = " ".join(dict.fromkeys(f"{target} {stage} {name}".split()))
        with telemetry.get_tracer().start_as_current_span(label, record_exception=False):
            yield _Span()


def headline(plan: Plan) -> str:
    """Name what is being built. A folder has its project's name, which is said only once."""
    return " from ".join(dict.fromkeys(plan.headline))


def rendered(draw: Callable[[Console], object]) -> str:
    """Return what `draw` prints."""
    text = io.StringIO()
    draw(Console(file=text, width=100, markup=False, highlight=False, emoji=False))
    return text.getvalue()
