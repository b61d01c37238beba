"""`gpuwheel build --shards`: runs a build's shards on the engines at hand, for it to join them."""

import itertools
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from pathlib import Path

from gpuwheel.base.concurrency import gather
from gpuwheel.commands.shard import build_shard, require_shardable
from gpuwheel.commands.shard_files import find_shard_files, take_shards
from gpuwheel.engines.protocol import Engine
from gpuwheel.errors import EngineError, GpuwheelError
from gpuwheel.model.plan import Plan
from gpuwheel.model.shard import Shard
from gpuwheel.runner.context import Context
from gpuwheel.runner.deadline import DeadlineError
from gpuwheel.runner.reporter import Reporter


async def compile_in_shards(
    context: Context,
    plan: Plan,
    count: int,
    helpers: Sequence[AbstractAsyncContextManager[Engine]],
    plan_on: Callable[[Context], Awaitable[Plan]],
    deadline: float,
) -> None:
    """Fill the compiler cache of the context's engine from `count` shards.

    That engine and the `helpers` work at once, and take the shards in turn. Whatever goes wrong in
    a shard is left for the build itself, which compiles that share or shows the error.
    """
    require_shardable(plan)

    def tell(text: str) -> None:
        with context.reporter.activity("", "shards", "") as activity:
            activity.notice(text)

    async def work(own: Context, numbers: range, folder: Path) -> None:
        # An engine can use only the trees that it has been given itself.
        made = plan if own is context else None
        for shard in (Shard(number, count) for number in numbers):
            try:
                made = made or await plan_on(replace(own, reporter=Reporter()))
                files = await build_shard(own, made, shard, folder, deadline)
            except DeadlineError:
                return
            except GpuwheelError as error:
                tell(f"shard {shard} has failed: {error.message}")
                return
            for note in itertools.chain.from_iterable(file.notes for file in files):
                tell(f"in shard {shard}, {note}")

    with tempfile.TemporaryDirectory() as folder:
        async with AsyncExitStack() as opened:
            contexts = [context]
            for helper in helpers[: count - 1]:
                try:
                    engine = await opened.enter_async_context(helper)
                    contexts.append(replace(context, engine=engine))
                except EngineError as error:
                    tell(f"{error.message} The other engines take its shards.")
            await gather(
                work(own, range(first, count + 1, len(contexts)), Path(folder))
                for first, own in enumerate(contexts, 1)
            )
        await take_shards(context, find_shard_files(Path(folder)))
