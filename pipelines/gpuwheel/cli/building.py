"""The commands `build` and `plan`."""

import functools
import json
from pathlib import Path
from typing import Any

from gpuwheel import api
from gpuwheel.cli import github
from gpuwheel.cli.estimates import warn_of_late_builds
from gpuwheel.cli.options import Options, Source, call
from gpuwheel.cli.running import err, out, print_json
from gpuwheel.cli.shards import print_shard_files
from gpuwheel.cli.summary import print_plan, print_summary
from gpuwheel.commands.shard_choice import ShardChoice
from gpuwheel.errors import UsageError
from gpuwheel.runner.deadline import DeadlineError


def build(
    source: Source = None,
    /,
    *,
    options: Options | None = None,
    deadline: str | None = None,
    trace: Path | None = None,
    package: tuple[str, ...] = (),
    shard: str | None = None,
    from_shards: Path | None = None,
    shards: int | None = None,
    engine_host: tuple[str, ...] = (),
) -> int:
    """Build, repair, check and smoke-test a project's wheels.

    Parameters
    ----------
    deadline
        Stop after this long, such as 5h30m, in time to save the cache. The exit code is then 75.
    trace
        A file for the build's timeline, with every compile, which ui.perfetto.dev opens.
    package
        Only this one of the config's packages, by name or folder, and the earlier ones that it
        needs. Repeat it, or use commas, for several.
    shard
        Compile only a share, such as 3/8, and leave it in the output folder in place of a wheel.
    from_shards
        A folder with the files that --shard has left. What they hold is not compiled again.
    shards
        Run this many shards here and join them. Default: one for each of several engines.
    engine_host
        A Dagger engine's address, such as tcp://HOST:PORT. Repeat it, or use commas, for several,
        which then compile at once.
    """
    options = options or Options()
    shared: dict[str, Any] = {
        "deadline": deadline,
        "trace": trace and trace.expanduser(),
        "packages": package,
    }
    if shard is not None:
        others = {"from-shards": from_shards, "shards": shards, "engine-host": engine_host or None}
        for name in (name for name, value in others.items() if value is not None):
            raise UsageError(f"Both --shard and --{name} were given.", "Give one of them.")
        files = call(functools.partial(api.build_shard, shard=shard, **shared), source, options)
        if options.json:
            print_json([made.model_dump(mode="json") for made in files])
        else:
            print_shard_files(files, out)
        return 0
    verb = functools.partial(
        api.build,
        from_shards=from_shards and from_shards.expanduser(),
        shards=shards,
        engine_hosts=engine_host,
        **shared,
    )
    records = call(verb, source, options)
    if options.json:
        print_json([record.model_dump(mode="json") for record in records])
    with github.as_text(err):
        print_summary(records, options.output.expanduser(), None if options.json else out, err)
    if github.is_running():
        github.report(records, err)
    # Another run helps only if nothing has failed.
    codes = {record.failure.exit_code for record in records if record.failure}
    return max(codes - {DeadlineError.exit_code} or codes, default=0)


def plan(
    source: Source = None,
    /,
    *,
    options: Options | None = None,
    matrix: bool = False,
    package: tuple[str, ...] = (),
    shards: int | None = None,
    within: str | None = None,
) -> int:
    """Show what a build would do, which stages would run and why, without running any.

    Parameters
    ----------
    matrix
        Print one line of JSON instead: a CI matrix with a job for each backend. With --shards or
        --within, it has a job for each shard.
    package
        Only this one of the config's packages, by name or folder, and the earlier ones that it
        needs. Repeat it, or use commas, for several.
    shards
        Split each build over this many machines.
    within
        Split each build over as many machines as it needs to end in this time, such as 30m.
    """
    options, choice = options or Options(), ShardChoice.parse(shards, within)
    verb = functools.partial(api.plan, packages=package, shards=shards, within=choice.seconds)
    made = call(verb, source, options)
    if choice.seconds is not None:
        warn_of_late_builds(made, choice.seconds, err)
    if matrix:
        print(json.dumps(choice.matrix(made)))
    elif options.json:
        print_json(made.model_dump(mode="json"))
    else:
        print_plan(made, out)
    return 0
