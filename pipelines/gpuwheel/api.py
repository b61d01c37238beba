"""The verbs, as functions. The CLI is a thin layer over these."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from gpuwheel.base import machine, network
from gpuwheel.commands.build import build_plan
from gpuwheel.commands.plan import plan_targets
from gpuwheel.commands.reproduce import Reproduction, plan_again, repeat
from gpuwheel.commands.shard_choice import ShardChoice
from gpuwheel.commands.shard_files import find_shard_files, take_shards
from gpuwheel.commands.shell import ENTER, after_failure, before_running, require_shell
from gpuwheel.commands.smoke import SmokeRun, smoke_prebuilt
from gpuwheel.commands.step_names import stage_named
from gpuwheel.config.discovery import find_settings
from gpuwheel.config.schema import Config
from gpuwheel.engines import hosts_of, open_engine
from gpuwheel.engines.caches.usage import in_use
from gpuwheel.engines.protocol import SILENT
from gpuwheel.engines.store import Store, require_writable
from gpuwheel.errors import UsageError
from gpuwheel.model.plan import Plan
from gpuwheel.model.record import BuildRecord
from gpuwheel.model.shard import Shard, ShardFile
from gpuwheel.planning.shards import require_count
from gpuwheel.runner.context import Context
from gpuwheel.runner.deadline import deadline_after
from gpuwheel.runner.record_files import add_results, passed_listing, read_record
from gpuwheel.runner.reporter import Reporter
from gpuwheel.runner.trace import Tracer
from gpuwheel.sources import open_source
from gpuwheel.sources.spec import Folder, parse_source

if TYPE_CHECKING:
    from gpuwheel.commands.check import CheckedWheel
    from gpuwheel.commands.init import NewConfig
    from gpuwheel.commands.kit import Kit
    from gpuwheel.publishing.results import Publication


async def plan(
    source: str | None = None,
    options: Config | None = None,
    *,
    config_file: Path | None = None,
    engine: str = "local",
    output: Path = Path("dist"),
    reporter: Reporter | None = None,
    packages: Sequence[str] = (),
    shards: int | None = None,
    within: float | str | None = None,
) -> Plan:
    """Fetch a source and say what `build` would do with it. Nothing is installed or run.

    Its estimates are for `shards` machines, or for as many as end it `within` a time such as `30m`.
    """
    from gpuwheel.commands.dry_run import with_forecasts  # A build never needs it.

    choice = ShardChoice.parse(shards, within)
    settings = find_settings(source, config_file, Path.cwd())
    async with open_context(engine, reporter) as context:
        made = await plan_targets(context, settings, options or Config(), output, packages=packages)
        return await with_forecasts(context, await choice.estimated(context.engine, made))


async def build(
    source: str | None = None,
    options: Config | None = None,
    *,
    config_file: Path | None = None,
    engine: str = "local",
    output: Path = Path("dist"),
    reporter: Reporter | None = None,
    deadline: float | str | None = None,
    trace: Path | None = None,
    packages: Sequence[str] = (),
    from_shards: Path | None = None,
    shards: int | None = None,
    engine_hosts: Sequence[str] = (),
) -> list[BuildRecord]:
    """Build and test a source's wheels, and return one record for each target.

    Keys that `options` sets take the place of the config's. Bad input raises a GpuwheelError,
    while a target that fails has that in its record. So has one that is not done after `deadline`,
    which is seconds or a text such as `5h30m`. The file `trace` gets a timeline for Perfetto.
    `packages` names those of the config's packages to build, with the earlier ones that they need.
    `from_shards` is a folder with the files of `build_shard`, whose compiles are then not repeated.
    With `shards`, the build runs that many itself. `engine_hosts` are the addresses of Dagger
    engines, which run them at once, by default one each. The first of them joins the shards.
    """
    require_count(shards, None)
    hosts = hosts_of(engine, engine_hosts)
    first, others = next(iter(hosts), None), hosts[1:]
    count = shards or (len(hosts) if others else 0)
    end, files = deadline_after(deadline), find_shard_files(from_shards) if from_shards else []
    plan_on = _planner(source, options, config_file, output, end, packages)
    async with _planned(plan_on, engine, first, output, reporter, trace) as (context, made):
        if from_shards:
            await take_shards(context, files)
        if count:
            from gpuwheel.commands.spread import compile_in_shards  # Most builds never need it.

            helpers = [open_engine(engine, context.cache, host) for host in others]
            await compile_in_shards(context, made, count, helpers, plan_on, end)
        return await build_plan(context, made, output, end)


async def build_shard(
    source: str | None = None,
    options: Config | None = None,
    *,
    shard: str,
    config_file: Path | None = None,
    engine: str = "local",
    output: Path = Path("dist"),
    reporter: Reporter | None = None,
    deadline: float | str | None = None,
    trace: Path | None = None,
    packages: Sequence[str] = (),
) -> list[ShardFile]:
    """Compile a share, such as `3/8`, of what `build` would compile with the same arguments.

    It leaves one file for each backend and platform in `output`, and makes no wheel.
    """
    from gpuwheel.commands.shard import build_shard  # Most builds never need it.

    end, own = deadline_after(deadline), Shard.parse(shard)
    plan_on = _planner(source, options, config_file, output, end, packages)
    async with _planned(plan_on, engine, None, output, reporter, trace) as (context, made):
        return await build_shard(context, made, own, output, end)


def _planner(
    source: str | None,
    options: Config | None,
    config_file: Path | None,
    output: Path,
    deadline: float,
    packages: Sequence[str],
) -> Callable[[Context], Awaitable[Plan]]:
    """Return the function that plans the targets which an engine can build."""
    return functools.partial(
        plan_targets,
        settings=find_settings(source, config_file, Path.cwd()),
        options=options or Config(),
        output=output,
        packages=packages,
        deadline=deadline,
        buildable_only=True,
    )


@asynccontextmanager
async def _planned(
    plan_on: Callable[[Context], Awaitable[Plan]],
    engine: str,
    host: str | None,
    output: Path,
    reporter: Reporter | None,
    trace: Path | None,
) -> AsyncIterator[tuple[Context, Plan]]:
    """Plan a build, see that its results can be written, and write its trace at the end."""
    if trace:
        if trace.is_dir():
            raise UsageError(f"The trace {trace} is a folder.", "Name a file, such as trace.json.")
        require_writable(trace.parent, "trace's folder", "Choose another file with --trace.")
        reporter = Tracer(reporter or Reporter())
    async with open_context(engine, reporter, host) as context:
        made = await plan_on(context)
        require_writable(output, "output folder", "Choose another with --output.")
        try:
            yield context, made
        finally:
            if trace and isinstance(reporter, Tracer):
                reporter.write(trace)


async def reproduce(
    record: Path,
    source: str | None = None,
    *,
    engine: str = "local",
    shell: bool = False,
    reporter: Reporter | None = None,
    report: Callable[[Reproduction], None] | None = None,
) -> Reproduction:
    """Repeat a recorded build from its own locks, and say how the two compare. Nothing is written.

    With `shell`, a step that fails is then entered on this process's terminal. `report` is called
    with the result before that.
    """
    recorded = read_record(record)
    async with open_context(engine, reporter) as context:
        with context.reporter.activity("", "source", "") as activity:
            made = await plan_again(context, recorded, source, record, activity)
        if shell:
            require_shell(recorded.target)
        context.reporter.planned(made)
        result, failed = await repeat(context, made, recorded, record.parent)
        context.reporter.finished()
        if report:
            report(result)
        if shell and failed:
            await context.engine.shell(await after_failure(context.engine, failed), ENTER)
        return result


async def shell(
    source: str | None = None,
    options: Config | None = None,
    *,
    stage: str,
    step: str | None = None,
    package: str | None = None,
    config_file: Path | None = None,
    engine: str = "local",
    output: Path = Path("dist"),
    reporter: Reporter | None = None,
) -> int:
    """Build up to a stage, open a shell in its step, and return the shell's exit code."""
    stage, settings = stage_named(stage), find_settings(source, config_file, Path.cwd())
    async with open_context(engine, reporter) as context:
        made = await plan_targets(
            context, settings, options or Config(), output, buildable_only=True
        )
        require_shell(made.targets[0])
        found = await before_running(context, made, stage, step, package)
        context.reporter.finished()
        return await context.engine.shell(found, ENTER)


async def check(
    wheels: Sequence[str | Path],
    options: Config | None = None,
    *,
    gpus: Sequence[str] = (),
    cpu: bool = True,
    config_file: Path | None = None,
    reporter: Reporter | None = None,
) -> "list[CheckedWheel]":
    """Read wheels, folders of them or `name==version`, and run none of their code.

    The `check` table of `options` adds to the config's, and the wheels' symbols are looked up in
    each of its releases of `torch`. `cpu` scans the code for its CPU level.
    """
    from gpuwheel.commands.check import check_wheels  # The readers are slow to import.

    own = (find_settings(None, config_file, Path.cwd()).config or Config()).check
    given = (options or Config()).check
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    config = own.model_copy(update=changes | {"ignore": (*own.ignore, *given.ignore)})
    names, torch = list(map(str, wheels)), (options or Config()).torch or ()
    return await check_wheels(names, config, gpus, reporter or Reporter(), cpu=cpu, torch=torch)


async def smoke(
    wheel: Path,
    options: Config | None = None,
    *,
    config_file: Path | None = None,
    engine: str = "local",
    reporter: Reporter | None = None,
    record: bool = False,
) -> SmokeRun:
    """Run a finished wheel's smoke tests, on this machine's GPU if it has one.

    Of `options`, the backends, the Pythons, `require_device` and `require_hardware` count. A test
    that fails has that in the result. Nothing is written, unless `record` adds the results to the
    wheel's build record.
    """
    if record:
        passed_listing(wheel)  # A wheel with no record is rejected before any test runs.
    async with open_context(engine, reporter) as context:
        run = await smoke_prebuilt(context, wheel.absolute(), options or Config(), config_file)
    if record:
        add_results(wheel, run.wheel.smoke)
    return run


async def make_kit(
    wheel: Path,
    file: Path,
    options: Config | None = None,
    *,
    config_file: Path | None = None,
    engine: str = "local",
    reporter: Reporter | None = None,
) -> "Kit":
    """Write a test kit: one .pyz file with a finished wheel and its tests, for another machine.

    Of `options`, the backends and `require_hardware` count.
    """
    from gpuwheel.commands.kit import require_kit_file, write_kit  # A build never needs it.

    require_kit_file(file)
    async with open_context(engine, reporter) as context:
        return await write_kit(context, wheel.absolute(), file, options or Config(), config_file)


async def add_result(wheel: Path, result: Path, options: Config | None = None) -> SmokeRun:
    """Add the result file that a test kit wrote to the wheel's build record, and return it.

    Of `options`, `require_device` and `require_hardware` count.
    """
    from gpuwheel.commands.kit_result import add_kit_result  # A build never needs it.

    return await run_sync(add_kit_result, wheel, result, options or Config())


async def index(
    wheels: Sequence[str | Path],
    output: Path,
    options: Config | None = None,
    *,
    link: str | None = None,
    replace: bool = False,
) -> "Publication":
    """Add wheels, or folders of them, to the static index in `output`.

    Of `options`, the backends and `publish.url` count. With `link`, the wheels are not copied: it
    is the address of the folder that has them.
    """
    from gpuwheel.publishing.publication import make_index  # A build never needs it.

    return await make_index(wheels, output, options or Config(), link, replace)


async def publish(
    files: Sequence[str | Path] = ("dist",),
    options: Config | None = None,
    *,
    config_file: Path | None = None,
    dry_run: bool = False,
    replace: bool = False,
    allow_untested: bool = False,
    reporter: Reporter | None = None,
) -> "Publication":
    """Publish wheels and sdists, or folders of them, or refuse before anything is uploaded.

    The `publish` table of `options` adds to the config's. If it names a destination, the config's
    other destinations are left out.
    """
    from gpuwheel.publishing import publication  # A build never needs it.

    settings, options = find_settings(None, config_file, Path.cwd()), options or Config()
    config = settings.config or Config()
    to = publication.destinations(config.publish, options.publish, settings.folder or Path.cwd())
    return await publication.publish(
        files,
        config.model_copy(update={"publish": to}),
        reporter or Reporter(),
        backends=options.backends,
        dry_run=dry_run,
        replace=replace,
        allow_untested=allow_untested,
    )


async def lock(
    source: str | None = None,
    options: Config | None = None,
    *,
    packages: Sequence[str] | None = None,
    config_file: Path | None = None,
    engine: str = "local",
    reporter: Reporter | None = None,
) -> list[Path]:
    """Write a project's locks of its backends and Python requirements, which its builds then use.

    The files are returned. `packages` are conda-forge's, to add to the SDK.
    With None, those of the last lock are kept.
    """
    from gpuwheel.commands.lock import write_locks  # The solver is slow to import.
    from gpuwheel.planning.options import with_options

    settings = find_settings(source, config_file, Path.cwd())
    async with open_context(engine, reporter) as context:
        builders = context.engine.capabilities.platforms
        config = with_options(settings.config or Config(), options or Config(), builders)
        plan = functools.partial(plan_targets, context, settings, options or Config(), Path("dist"))
        return await write_locks(context, config, packages, settings.folder or Path.cwd(), plan)


async def init(
    folder: str | None = None, options: Config | None = None, *, dry_run: bool = False
) -> "NewConfig":
    """Write the first config of the project in a folder. Of `options`, the backends count."""
    from gpuwheel.commands.init import write_config  # A build never needs it.

    spec = parse_source(folder or ".", Path.cwd())
    if not isinstance(spec, Folder):
        raise UsageError(
            "A config can only be added to a project's folder.",
            'For another source, write a gpuwheel.toml with source = "..." in it.',
        )
    async with open_context("local") as context:
        engine, backends = context.engine, (options or Config()).backends
        source = await open_source(engine, spec, None, context.cache, spec.path / "dist", SILENT)
        return await write_config(engine, spec.path, source.tree, backends, dry_run=dry_run)


@asynccontextmanager
async def open_context(
    engine: str, reporter: Reporter | None = None, host: str | None = None
) -> AsyncIterator[Context]:
    """Open an engine on the user's cache, which cannot be pruned until the block ends."""
    # These reject a bad variable before any download.
    machine.chosen_jobs()
    network.require_valid_caches()
    async with open_engine(engine, cache := machine.cache_folder(), host) as opened:
        require_writable(cache, "cache", "Set GPUWHEEL_CACHE_DIR to another folder.")
        (store := Store(cache)).tag()
        async with in_use(store):
            yield Context(opened, cache, store.root / "logs", reporter or Reporter())
