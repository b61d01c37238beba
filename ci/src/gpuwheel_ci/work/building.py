"""Builds an order's wheels, or one shard of them."""

from pathlib import Path
from typing import NamedTuple

import dagger

from gpuwheel import BuildRecord
from gpuwheel.cli.summary import print_summary
from gpuwheel.commands.build import build_plan
from gpuwheel.commands.shard import build_shard
from gpuwheel.commands.shard_files import find_shard_files, take_shards
from gpuwheel.model.shard import Shard
from gpuwheel.runner.deadline import deadline_after
from gpuwheel.runner.record_files import read_record, with_log_beside, write_record
from gpuwheel_ci.order import Order
from gpuwheel_ci.places import DIST
from gpuwheel_ci.results import Result
from gpuwheel_ci.terminal import BuildError, fail, say
from gpuwheel_ci.work.context import plain_errors
from gpuwheel_ci.work.display import headline, rendered
from gpuwheel_ci.work.job import Job, start

_SHARDS = Path("shards")


class Outcome(NamedTuple):
    """How a build ended."""

    passed: bool
    summary: str
    reusable: bool


async def into_dist(order: Order, deadline: str | None) -> Outcome:
    """Build, and leave the wheels, the records and the logs of failures in `DIST`."""
    async with start(order) as job:
        return Outcome(*await _build(job, order, deadline), job.reusable)


async def build(order: Order, deadline: str | None) -> Result:
    """Build, and return the same files with their verdict."""
    async with start(order) as job:
        return await job.result(*await _build(job, order, deadline))


async def shard(order: Order, share: str, deadline: str | None) -> dagger.Directory:
    """Return the files of one shard."""
    async with start(order) as job:
        end, own = deadline_after(deadline), Shard.parse(share)
        for made in await build_shard(job.context, await job.plan(), own, DIST, end):
            holds = f"{made.file.name} holds {made.compiles} of {made.total} compiles"
            say("; ".join([holds, *made.notes]) + "\n")
        return await job.directory(DIST)


async def verdict(dist: dagger.Directory) -> str:
    """Name the backends of a folder's records, or fail if one of them has not passed."""
    await dist.filter(include=["*.record.json"]).export(str(DIST))
    with plain_errors():
        records = [read_record(path) for path in sorted(DIST.glob("*.record.json"))]
    if not records:
        raise BuildError("The folder has no build record.")
    if any(record.status != "passed" for record in records):
        fail(_summary(records), "The build failed.")
    return f"Passed: {', '.join(dict.fromkeys(record.target.backend for record in records))}\n"


async def _build(job: Job, order: Order, deadline: str | None) -> tuple[bool, str]:
    end, plan = deadline_after(deadline), await job.plan()
    if order.shards:
        for number, folder in enumerate(order.shards, 1):
            await folder.filter(include=["**/*.shard-*.zip"]).export(str(_SHARDS / str(number)))
        await take_shards(job.context, find_shard_files(_SHARDS))
    built = await build_plan(job.context, plan, DIST, end)
    records = [write_record(with_log_beside(record, DIST), DIST) for record in built]
    passed = all(record.status == "passed" for record in records)
    return passed, f"{headline(plan)}\n{job.shown.take_notices()}{_summary(records)}"


def _summary(records: list[BuildRecord]) -> str:
    return rendered(lambda console: print_summary(records, DIST, console, console))
