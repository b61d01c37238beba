"""`gpuwheel smoke`: tests a wheel that was built earlier."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from gpuwheel.base.hidden_urls import restored
from gpuwheel.base.immutable import Frozen
from gpuwheel.config.discovery import find_settings
from gpuwheel.config.merge import resolve
from gpuwheel.config.schema import Config, PackageConfig, SmokeConfig, parse_toml
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.errors import GpuwheelError, UsageError
from gpuwheel.kinds import kind_of, kind_of_wheel
from gpuwheel.model.record import BuildRecord, Failure, WheelRecord
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.planning.prebuilt import (
    PrebuiltWheel,
    local_wheels_beside,
    only_for_testing,
    platform_to_test_on,
    take_wheel,
    target_without_record,
    too_new_for_floor,
)
from gpuwheel.planning.smoke_files import select_smoke_files
from gpuwheel.platforms.builders import can_build, require_builder
from gpuwheel.runner.context import Context
from gpuwheel.runner.failure import failure_of
from gpuwheel.runner.record_files import listings_of, records_in
from gpuwheel.runner.runner import Runner
from gpuwheel.sources.spec import Folder
from gpuwheel.stages.smoke import smoke
from gpuwheel.stages.smoke_test import SmokeTest, with_downloads
from gpuwheel.stages.toolchain import toolchain


class SmokeRun(Frozen):
    """The smoke tests of one prebuilt wheel."""

    wheel: WheelRecord
    failure: Failure | None = None
    #: What the tests had to do without.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlannedTests:
    """A prebuilt wheel, and how to test it."""

    prebuilt: PrebuiltWheel
    #: The same wheel, marked with the libraries that something else must provide.
    wheel: RepairedWheel
    record: BuildRecord | None
    target: Target
    test: SmokeTest
    notes: tuple[str, ...]


async def smoke_prebuilt(
    context: Context, path: Path, options: Config, config_file: Path | None
) -> SmokeRun:
    """Run a wheel's smoke tests on this machine."""
    engine, planned = context.engine, await plan_tests(context, path, options, config_file)
    require_builder(planned.target.platform, engine)
    target = only_for_testing(planned.target, planned.prebuilt, options.python)
    if not engine.capabilities.images:
        target = target.model_copy(update={"image": None})
    runner, wheel, failure = Runner(context, target.backend), planned.wheel, None
    try:
        if planned.record:
            local_wheels = await local_wheels_beside(engine, planned.record, path.parent)
            runner = Runner(context, target.backend, local_wheels=local_wheels)
        tools, test = await toolchain(runner, target), await with_downloads(runner, planned.test)
        for python in target.pythons:
            wheel = await smoke(runner, tools, test, wheel, python)
    except GpuwheelError as error:
        failure = failure_of(error, runner.current_stage)
    tested = next(iter(runner.wheels), planned.prebuilt.wheel.record)
    return SmokeRun(wheel=tested, failure=failure, notes=planned.notes)


async def plan_tests(
    context: Context, path: Path, options: Config, config_file: Path | None
) -> PlannedTests:
    """Read a wheel, and its tests from its record or else from the config in this folder."""
    engine = context.engine
    prebuilt = await take_wheel(engine, path)
    record = _record_beside(path, prebuilt.wheel.record)
    config, file = _config(
        record.target.package if record else prebuilt.package, record, config_file
    )
    platform = platform_to_test_on(engine, prebuilt)
    if record and not options.backends:
        target, kind = record.target, kind_of(record.target)
        if can_build(platform.name, engine) and not can_build(target.platform, engine):
            # It was cross-built and is now tested natively, or the other way round.
            target = await target_without_record(context, prebuilt, [target.backend], file.parent)
    else:
        target = await target_without_record(context, prebuilt, options.backends, file.parent)
        kind = kind_of_wheel(prebuilt.contents)
    config = _resolved(config, record, target)
    table, files, notes = await _with_files(engine, config.smoke, file, record)
    test = SmokeTest(
        target.package,
        table,
        files,
        kind.probes(target),
        require_device=options.require_device or config.require_device,
        require_hardware=options.require_hardware or config.require_hardware,
        no_floor=too_new_for_floor(prebuilt, target),
        indexes=config.extra_index,
        extends_torch=bool(target.torch),
        base=target.extends,
    )
    return PlannedTests(
        prebuilt, prebuilt.with_excluded(record, config), record, target, test, notes
    )


def _record_beside(path: Path, wheel: WheelRecord) -> BuildRecord | None:
    records = records_in(path.parent, f"{wheel.name.partition('-')[0]}-")
    return next((listing.record for listing in listings_of(wheel.sha256, records)), None)


def _config(package: str, record: BuildRecord | None, file: Path | None) -> tuple[Config, Path]:
    """Return the config, and a file in the folder that its paths start in."""
    settings, fallback = find_settings(None, file, Path.cwd()), Path.cwd() / "gpuwheel.toml"
    name = getattr(settings.spec, "name", "")
    if (
        isinstance(settings.spec, Folder)
        and (own := settings.spec.path / "pyproject.toml").exists()
    ):
        project = parse_toml(own.read_bytes(), str(own)).get("project")
        name = project.get("name", "") if isinstance(project, dict) else ""
    # The config of another project is not meant for this wheel.
    if (
        settings.config
        and settings.file
        and (file or canonicalize_name(str(name)) in {package, ""})
    ):
        return settings.config, settings.file
    return _without_hidden(record.config) if record else Config(), fallback


def _without_hidden(recorded: Config) -> Config:
    """A record has `***` for each login and query, so try its addresses without them."""
    tables = recorded.model_dump(mode="json", include={"smoke", "extra_index"})
    usable = Config.model_validate(restored(tables, ())[0])
    return recorded.model_copy(update={"smoke": usable.smoke, "extra_index": usable.extra_index})


def _resolved(config: Config, record: BuildRecord | None, target: Target) -> Config:
    """Return the settings of the wheel's own package and backend."""
    own = [
        package
        for package in config.packages
        if record
        and package.folder == target.folder
        and (not package.source or package.source == record.config.source)
    ]
    if config.packages and not own and record:
        return _without_hidden(record.config)
    link = Config(link=target.link) if target.link else Config()
    return resolve(config, own[0] if own else PackageConfig(), target.key, link)


async def _with_files(
    engine: Engine, table: SmokeConfig, file: Path, record: BuildRecord | None
) -> tuple[SmokeConfig, Tree, tuple[str, ...]]:
    """Look for the command's files here, then in the recorded source. Without them, drop it."""
    nothing, places = await engine.create({}), [file]
    if record and record.source.kind == "folder":
        places.append(Path(record.source.name, file.name))
    for place in places:
        with suppress(UsageError, OSError):
            return table, await select_smoke_files(engine, table, nothing, place), ()
    note = "smoke.command was not run: its files are not here. Run this in the project's folder."
    return (
        table.model_copy(update={"command": (), "no_device_command": (), "requires": ()}),
        nothing,
        (note,),
    )
