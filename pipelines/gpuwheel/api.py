"""The two verbs, as functions. The CLI is a thin layer over these."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gpuwheel import machine
from gpuwheel.config import Config
from gpuwheel.engines import Engine, open_engine
from gpuwheel.engines.store import Store
from gpuwheel.job import Reporter
from gpuwheel.output import require_writable
from gpuwheel.pipeline import build_plan
from gpuwheel.planning import Plan, make_plan
from gpuwheel.record import BuildRecord
from gpuwheel.settings import find_settings


async def plan(
    source: str | None = None,
    options: Config | None = None,
    *,
    config_file: Path | None = None,
    engine: str = "local",
    output: Path = Path("dist"),
    reporter: Reporter | None = None,
) -> Plan:
    """Fetch a source and say what `build` would do with it. No toolchain is installed."""
    async with _planned(source, options, config_file, engine, output, reporter) as (_, made):
        return made


async def build(
    source: str | None = None,
    options: Config | None = None,
    *,
    config_file: Path | None = None,
    engine: str = "local",
    output: Path = Path("dist"),
    reporter: Reporter | None = None,
) -> list[BuildRecord]:
    """Build and test a source's wheels, and return one record for each target.

    Keys that `options` sets take the place of the config's. Bad input raises a GpuwheelError,
    while a target that fails has that in its record.
    """
    async with _planned(source, options, config_file, engine, output, reporter) as (opened, made):
        require_writable(output, "output folder", "Choose another with --output.")
        logs = Store(machine.cache_folder()).root / "logs"
        return await build_plan(opened, made, output=output, logs=logs, reporter=reporter)


@asynccontextmanager
async def _planned(
    source: str | None,
    options: Config | None,
    config_file: Path | None,
    engine: str,
    output: Path,
    reporter: Reporter | None,
) -> AsyncIterator[tuple[Engine, Plan]]:
    settings, cache = find_settings(source, config_file, Path.cwd()), machine.cache_folder()
    reporter = reporter or Reporter()
    async with open_engine(engine, cache) as opened:
        require_writable(cache, "cache", "Set GPUWHEEL_CACHE_DIR to another folder.")
        Store(cache).tag()
        with reporter.activity("", "source", "") as activity:
            made = await make_plan(
                opened,
                settings,
                options or Config(),
                cache=cache,
                output=output.resolve(),
                monitor=activity,
            )
        reporter.planned(made)
        yield opened, made
