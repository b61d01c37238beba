"""Runs one target's steps on the engine, times them, and keeps what the build record needs."""

import copy
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)
from dataclasses import dataclass
from importlib.metadata import version

import anyio

from gpuwheel.base.concurrency import while_running
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Environment, File, Step, Tree
from gpuwheel.model.plan import Part
from gpuwheel.model.record import (
    BuildRecord,
    Failure,
    Report,
    StageRecord,
    Status,
    StepRecord,
    WheelRecord,
)
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import LocalWheels
from gpuwheel.runner.context import Context
from gpuwheel.runner.failure import StepFailedError, broken_links_of
from gpuwheel.runner.last_inputs import LastInputs
from gpuwheel.runner.reporter import Activity, Unit
from gpuwheel.runner.step_log import StepLog

#: Called with the stage's name before a step runs. It may raise, to stop the run, or return a tree,
#: which is then taken for the step's result.
BeforeStep = Callable[[str, Step], Awaitable[Tree | None]]
#: The same for an installation, given the stage's name and the environment's.
BeforeInstall = Callable[[str, str, Environment], Tree | None]
#: Returns the result of a stage that was started ahead of its turn.
Early = Callable[[], Awaitable[Tree]]


@dataclass(frozen=True)
class Result:
    """The files that a step left, and the report among them."""

    tree: Tree
    report: Report


class Runner:
    """The stages' only way to run something."""

    def __init__(
        self,
        context: Context,
        label: str,
        *,
        local_wheels: LocalWheels | None = None,
        pinned: Mapping[str, tuple[File, ...]] | None = None,
        last_inputs: LastInputs | None = None,
        before_step: BeforeStep | None = None,
        before_install: BeforeInstall | None = None,
        in_order: bool = False,
    ) -> None:
        """`label` names the target in the display.

        With `in_order`, no stage starts before the one before it has ended. `before_step` implies
        that, since it must see the steps in their order.
        """
        self._context, self._label, self._last_inputs = context, label, last_inputs
        self._local_wheels, self._pinned = local_wheels or {}, pinned or {}
        self._before_step, self._before_install = before_step, before_install
        self._in_order = in_order or before_step is not None
        self._stage = ""
        self._stages: list[StageRecord] = []
        self._steps: list[StepRecord] = []
        self._requirements: dict[str, tuple[File, ...]] = {}
        self._wheels: dict[str, WheelRecord] = {}
        self._used_local_wheels: dict[str, File] = {}
        self._sdist: File | None = None

    @property
    def engine(self) -> Engine:
        """The engine, for work on trees. Steps go through `run`."""
        return self._context.engine

    @property
    def local_wheels(self) -> LocalWheels:
        """The wheels of the packages that this run has built before this target."""
        return self._local_wheels

    @property
    def pinned(self) -> Mapping[str, tuple[File, ...]]:
        """The files that each requirements step must resolve to, when a record is repeated."""
        return self._pinned

    @property
    def current_stage(self) -> str:
        """The stage that is running, or that ran last."""
        return self._stage

    @property
    def stages(self) -> list[StageRecord]:
        """The stages that have ended, in the pipeline's order."""
        return list(self._stages)

    @property
    def wheels(self) -> list[WheelRecord]:
        """The wheels that have been checked or tested so far, with the results."""
        return list(self._wheels.values())

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Count the steps that run inside the block as the stage `name`."""
        self._stage, self._steps, start = name, [], time.monotonic()
        try:
            yield
        finally:
            steps = tuple(self._steps)
            cached = bool(steps) and all(step.cached for step in steps)
            self._stages.append(
                StageRecord(name=name, seconds=_since(start), cached=cached, steps=steps)
            )
        self._context.reporter.stage_passed(self._label, self._stages[-1])

    @asynccontextmanager
    async def ahead(self, work: Callable[["Runner"], Awaitable[Tree]]) -> AsyncIterator[Early]:
        """Run a later stage beside the block. Call what this yields when that stage's turn comes.

        The record is the same whichever of the two ends first. If both fail, it has the block's
        error.
        """
        if self._in_order:
            yield lambda: work(self)
            return
        # The copy shares what is noted for the record, and has stages of its own.
        early, ended = copy.copy(self), anyio.Event()
        early._stages, made, errors = [], list[Tree](), list[Exception]()

        async def run() -> None:
            try:
                made.append(await work(early))
            except Exception as error:
                errors.append(error)
            ended.set()

        def join() -> None:
            self._stages += early._stages
            self._stage = early._stage

        async def take_turn() -> Tree:
            join()
            return made[0]

        with ExitStack() as unless_it_passes:
            async with while_running(run):
                yield take_turn
                unless_it_passes.callback(join)
                await ended.wait()
            if errors:
                raise errors[0]
            unless_it_passes.pop_all()

    def activity(self, name: str) -> AbstractContextManager[Activity]:
        """Show a piece of the current stage's work."""
        return self._context.reporter.activity(self._label, self._stage, name)

    async def install(self, name: str, environment: Environment) -> Tree:
        """Install an environment."""
        if self._before_install and (tree := self._before_install(self._stage, name, environment)):
            return tree
        start = time.monotonic()
        with self.activity(name) as activity:
            outcome = await self.engine.install(environment, activity)
        self._steps.append(
            StepRecord(name=name, key=environment.key, seconds=_since(start), cached=outcome.cached)
        )
        return outcome.tree

    async def run(self, step: Step) -> Result:
        """Run a step, or raise StepFailedError."""
        if self._before_step and (tree := await self._before_step(self._stage, step)):
            return await self._result(tree)
        start, key = time.monotonic(), step.key
        with (
            self.activity(step.name) as activity,
            closing(StepLog(self._context.logs, step, key, activity)) as log,
        ):
            outcome = await self.engine.run(step, log)
            if outcome.exit_code:
                log.line(f"[exit code {outcome.exit_code}]")
                activity.failed()
        result = await self._result(outcome.tree)
        if not outcome.cached and (units := result.report.get("units")):
            self._context.reporter.compiled(self._label, [Unit(*unit) for unit in units])
        self._steps.append(
            StepRecord(
                name=step.name,
                key=key,
                seconds=_since(start),
                cached=outcome.cached,
                compiler_cache=None if outcome.cached else result.report.get("compiler_cache"),
                notices=result.report.get("notices", ()),
            )
        )
        if outcome.exit_code:
            links = await broken_links_of(self.engine, step)
            raise StepFailedError(step, outcome, log.path, result.report, links)
        if self._last_inputs:
            await self._last_inputs.note(step)
        return result

    # The record of a failed build says how far it came. So a stage notes what it has found out as
    # it goes, besides returning its result.

    def note_wheel(self, wheel: WheelRecord) -> None:
        """Note a wheel with all its findings and test results so far."""
        self._wheels[wheel.name] = wheel

    def note_sdist(self, sdist: File) -> None:
        """Note the sdist that is delivered with the wheels."""
        self._sdist = sdist

    def note_requirements(self, step: str, files: Iterable[File]) -> None:
        """Note the files that a requirements step has resolved to."""
        self._requirements[step] = tuple(files)

    def note_local_wheel(self, wheel: File) -> None:
        """Note that one of `local_wheels` has been used."""
        self._used_local_wheels[wheel.name] = File(name=wheel.name, sha256=wheel.sha256)

    def record(
        self, part: Part, target: Target, status: Status, failure: Failure | None = None
    ) -> BuildRecord:
        """Return the record of all that has been run and noted."""
        return BuildRecord(
            gpuwheel=version("gpuwheel"),
            engine=self.engine.name,
            status=status,
            source=part.source,
            config=part.config,
            target=target,
            requirements=self._requirements,
            stages=tuple(self.stages),
            wheels=tuple(self.wheels),
            failure=failure,
            smoke_files=part.smoke_files,
            sdist=self._sdist,
            siblings=tuple(self._used_local_wheels.values()),
        )

    async def _result(self, tree: Tree) -> Result:
        try:
            return Result(tree, json.loads(await self.engine.read(tree, "report.json")))
        except FileNotFoundError:
            return Result(tree, {})


def _since(start: float) -> float:
    return round(time.monotonic() - start, 2)
