"""`gpuwheel build --shard`: compiles one machine's share of a plan, for another build to take."""

import functools
import json
import math
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from gpuwheel.base.bundle import with_imports
from gpuwheel.base.concurrency import gather, task_group
from gpuwheel.commands.shard_files import shard_file_name
from gpuwheel.engines.caches.archive import export_entries
from gpuwheel.engines.damage import starting_over
from gpuwheel.engines.values import Step, Tree
from gpuwheel.errors import UsageError
from gpuwheel.kinds import kind_of
from gpuwheel.model.plan import Plan
from gpuwheel.model.shard import Shard, ShardFile
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import LocalWheels, RepairedWheel
from gpuwheel.pipeline import prepare_project
from gpuwheel.planning.shards import can_shard
from gpuwheel.programs.shard.request import REQUEST, Request, Share
from gpuwheel.programs.shard.split import Split, no_split
from gpuwheel.runner.context import Context
from gpuwheel.runner.deadline import DeadlineError
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.local_wheels import NoWheelError, build_in_order
from gpuwheel.stages.toolchain import toolchain
from gpuwheel.stages.wheel import wheel

_PROGRAM, _LINKER = "gpuwheel.programs.shard.main", "gpuwheel.programs.shard.link"


class _UnfinishedError(Exception):
    """A step could not do with placeholders, and so has no result for the next one."""


class _Shares:
    """Takes one key's targets through the stages that compile, with only a share of each step."""

    def __init__(self, context: Context, plan: Plan, shard: Shard) -> None:
        self._context, self._plan, self._shard = context, plan, shard
        self._split = no_split(shard.total)
        self.entries: list[Tree] = []
        self.notes: list[str] = []
        self.compiles = self.total = 0

    async def build(self, target: Target, local_wheels: LocalWheels) -> Sequence[RepairedWheel]:
        """Compile a target's share. No wheel comes of that."""

        label, kind = f"{self._plan.label(target)} shard {self._shard}", kind_of(target)
        # Only repair needs the results of these steps, so no other step has to wait for them.
        unawaited = () if kind.needs_sdk else kind.steps("deps", target)

        async def in_background(step: Step) -> None:
            own = Runner(self._context, label)
            with own.stage(step.name):
                beside = step.model_copy(update={"parallel": False})
                await self._run(own, beside, no_split(self._shard.total))

        async def only_the_share(stage: str, step: Step) -> Tree | None:
            if stage not in {"deps", "wheel"} or not step.parallel or _PROGRAM in step.argv:
                return None
            if step.name in unawaited:
                group.start_soon(in_background, step)
                return await runner.engine.create({})
            tree, share = await self._run(runner, step, self._split)
            self._split = share["split"]
            if not share["finished"]:
                raise _UnfinishedError
            return tree

        runner = Runner(self._context, label, local_wheels=local_wheels, before_step=only_the_share)
        async with task_group() as group:
            await self._through_the_stages(runner, target)
        return []

    async def _through_the_stages(self, runner: Runner, target: Target) -> None:
        tools = await toolchain(runner, target)
        try:
            project, prepared = await prepare_project(
                runner, tools, self._plan.part(target), target
            )
            for python in target.pythons:
                with suppress(_UnfinishedError):
                    await wheel(runner, project, prepared, python)
        except _UnfinishedError:
            pass
        except NoWheelError:
            self.notes.append(f"{target.package} needs the wheel of an earlier package to build")

    async def _run(self, runner: Runner, step: Step, split: Split) -> tuple[Tree, Share]:
        engine = runner.engine
        request: Request = {"index": self._shard.number - 1, "split": split}
        files = with_imports(_PROGRAM) | with_imports(_LINKER)
        own = await engine.create(files | {REQUEST: json.dumps(request).encode()})
        program = await engine.merge([("", step.mounts["program"]), ("", own)])
        # The step keeps its name, from which the host engine makes the paths in the cache's keys.
        changes = {
            "argv": (step.argv[0], "-P", "-m", _PROGRAM, *step.argv),
            "mounts": step.mounts | {"program": program},
        }
        result = await runner.run(step.model_copy(update=changes))
        share: Share = result.report["shard"]
        self.entries.append(await engine.select(result.tree, "shard"))
        self.compiles += share["own"] - len(share["failed"])
        self.total += share["total"]
        self.notes += [f"{name} did not compile" for name in share["failed"]]
        if not share["finished"]:
            self.notes.append(f"the step '{step.name}' did not run to its end with placeholders")
        return result.tree, share


def require_shardable(plan: Plan) -> None:
    """Reject a plan that has a build whose compiles cannot be shared out."""
    for key in (key for key in plan.builds if not can_shard(key)):
        raise UsageError(
            f"A build for {key.platform} cannot be split into shards.",
            "Only builds that run on Linux can be. Build it without shards.",
        )


async def build_shard(
    context: Context, plan: Plan, shard: Shard, output: Path, deadline: float = math.inf
) -> list[ShardFile]:
    """Leave one file in `output` for each of the plan's keys.

    At `deadline`, the files get the steps that have ended, and DeadlineError is raised.
    """
    require_shardable(plan)
    late = []

    async def deliver(targets: Sequence[Target]) -> ShardFile:
        shares = _Shares(context, plan, shard)
        with anyio.CancelScope(deadline=deadline) as scope:
            await build_in_order(targets, shares.build)
        late.append(scope.cancelled_caught)
        entries = await context.engine.merge([("", tree) for tree in shares.entries])
        file = output / shard_file_name(targets, shard)
        with tempfile.TemporaryDirectory() as folder:
            await context.engine.export(entries, Path(folder))
            size = (await run_sync(export_entries, Path(folder), file)).size
        return ShardFile(
            file=file, size=size, compiles=shares.compiles, total=shares.total, notes=shares.notes
        )

    files = await gather(
        starting_over(functools.partial(deliver, targets)) for targets in plan.builds.values()
    )
    if any(late):
        raise DeadlineError
    return files
