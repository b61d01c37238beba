"""The callbacks through which a program follows a build."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gpuwheel.engines.protocol import Monitor
from gpuwheel.model.plan import Plan
from gpuwheel.model.record import StageRecord


class Unit(NamedTuple):
    """One compile job of ninja's: its output file, and how many seconds ago it began and ended."""

    name: str
    began: float
    ended: float


class Activity(Monitor):
    """Receives the progress of one step or installation. This base class ignores it."""

    def counted(self, done: int, total: int) -> None:
        """ninja has finished `done` of `total` commands."""

    def failed(self) -> None:
        """The step has ended with an exit code other than 0."""


class Reporter:
    """Receives the progress of a build. This base class ignores it."""

    @contextmanager
    def activity(self, target: str, stage: str, name: str) -> Iterator[Activity]:
        """Follow a step or an installation from its start to its end."""
        yield Activity()

    def planned(self, plan: Plan) -> None:
        """The source has been read, and its targets are known."""

    def stage_passed(self, target: str, stage: StageRecord) -> None:
        """A target has come through a stage."""

    def compiled(self, target: str, units: Sequence[Unit]) -> None:
        """A step that ran ninja has just ended."""

    def finished(self) -> None:
        """No more work follows, and the terminal may be needed for a shell."""
