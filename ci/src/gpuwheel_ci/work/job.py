"""From an order to a plan on the module's engine, and from there back to what Dagger returns."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

import dagger

from gpuwheel import Config, Plan, UsageError
from gpuwheel.commands.plan import plan_targets
from gpuwheel.config.discovery import Settings, find_settings
from gpuwheel.engines.dagger.engine import DaggerEngine
from gpuwheel.engines.dagger.session import plumbing
from gpuwheel.engines.protocol import Engine, Monitor
from gpuwheel.runner.context import Context
from gpuwheel_ci.order import OPTIONS, Order
from gpuwheel_ci.places import DIST, REPOSITORY, sent
from gpuwheel_ci.results import Result
from gpuwheel_ci.reuse import container_for_once, directory_for_once
from gpuwheel_ci.terminal import say
from gpuwheel_ci.work.checkouts import CHECKOUT, UNNAMED, ModuleFetcher, check_out
from gpuwheel_ci.work.context import open_context, open_engine, plain_errors
from gpuwheel_ci.work.display import Shown, headline
from gpuwheel_ci.work.toolchains import ChangedToolchain


class Job:
    """An order whose source has been written into this container."""

    def __init__(
        self, order: Order, context: Context, engine: DaggerEngine, shown: Shown, base: Path
    ) -> None:
        self.context, self.engine, self.shown, self.base = context, engine, shown, base
        self._order, self._fetchers = order, list[ModuleFetcher]()
        self._has_unlocked_torch = False
        given = {OPTIONS[name]: value for name, value in order.options.items()}
        self.options = Config.from_options(**given)
        if isinstance(engine, ChangedToolchain):
            self.options = self.options.model_copy(update={"image": engine.image})
        config = Path(order.config) if order.config else None
        self.settings: Settings = find_settings(order.release, config, base)

    async def plan(self, *, buildable_only: bool = True) -> Plan:
        """Plan the order's targets. By default, those that need another machine are left out."""
        plan = await plan_targets(
            self.context,
            self.settings,
            self.options,
            self.base / DIST,
            packages=self._order.packages,
            buildable_only=buildable_only,
            fetcher_class=self._fetcher,
        )
        if isinstance(self.engine, ChangedToolchain):
            self.engine.require_fit(plan)
        self._has_unlocked_torch = any(own.torch and not own.pins for own in plan.targets)
        plan = _as_the_caller_knows_it(plan, self.base)
        if self.base == REPOSITORY:
            say(f"{headline(plan)} is gpuwheel's own example. For your project, add --source=.\n")
        return plan

    @property
    def may_move(self) -> bool:
        """Whether a source came from a branch or a tag, or torch's release from an index."""
        return self._has_unlocked_torch or any(fetcher.may_move for fetcher in self._fetchers)

    @property
    def reusable(self) -> bool:
        """Whether a build depends on the arguments alone. A GPU is no argument."""
        return not (self.may_move or self.engine.capabilities.devices)

    def container(self, container: dagger.Container) -> dagger.Container:
        """Return a container, which Dagger does not reuse if its source may move."""
        return container_for_once(container) if self.may_move else container

    async def directory(self, folder: Path) -> dagger.Directory:
        """Return a folder, which Dagger does not reuse if its source may move."""
        directory = await sent(folder)
        return directory_for_once(directory) if self.may_move else directory

    async def result(self, passed: bool, summary: str) -> Result:
        """Return what `DIST` holds. A failure may be the network's, so it is not reused either."""
        self.shown.tracer.write(trace := Path("trace/trace.json"))
        DIST.mkdir(exist_ok=True)
        dist = await sent(DIST)
        return Result(
            passed=passed,
            summary=summary,
            wheels=[dist.file(path.name) for path in sorted(DIST.glob("*.whl"))],
            records=[dist.file(path.name) for path in sorted(DIST.glob("*.json"))],
            dist=dist if passed and self.reusable else directory_for_once(dist),
            trace=(await sent(trace.parent)).file(trace.name),
        )

    def _fetcher(self, engine: Engine, cache: Path, output: Path, shown: Monitor) -> ModuleFetcher:
        self._fetchers.append(ModuleFetcher(engine, cache, output, shown))
        return self._fetchers[-1]


@asynccontextmanager
async def start(order: Order) -> AsyncIterator[Job]:
    """Take the order's source. Inside the block, gpuwheel's errors are reported plainly."""
    with plain_errors():
        engine = await ChangedToolchain.of(order.toolchain) if order.toolchain else open_engine()
    with closing(Shown()) as shown:
        async with open_context(order.access, engine, shown.tracer) as context:
            yield Job(order, context, engine, shown, await _take_source(order, context))


async def _take_source(order: Order, context: Context) -> Path:
    """Return the folder in which to look for the project and its config."""
    is_bare_release = order.release and not order.config
    with plumbing():
        if await _is_own_repository(order.source):
            return Path.cwd() if is_bare_release else REPOSITORY
    if is_bare_release:
        raise UsageError(
            "Both a source and --release were given.",
            "Give one of them, or name the source's config for that release: project --config.",
        )
    with context.reporter.activity("", "source", "upload"), plumbing():
        await check_out(order.source, base := CHECKOUT.absolute())
    return base


async def _is_own_repository(source: dagger.Directory) -> bool:
    """Tell the default source from one that the caller gave."""
    ours = (REPOSITORY / "pyproject.toml").read_bytes().decode()
    return await source.exists("pyproject.toml") and (
        await source.file("pyproject.toml").contents() == ours
    )


def _as_the_caller_knows_it(plan: Plan, base: Path) -> Plan:
    """Give the source its project's name, and the config file its path in the source."""
    parts = list(map(plan.part, plan.targets))
    for index, part in enumerate(parts):
        if part.source.name == UNNAMED:
            source = part.source.model_copy(update={"name": plan.project.name})
            parts[index] = part.model_copy(update={"source": source})
    file = plan.config_file and Path(os.path.relpath(plan.config_file, base))
    return Plan.of(parts, plan.targets, plan.config, file)
