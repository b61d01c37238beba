"""`gpuwheel reproduce`: repeats a recorded build with the same source, locks and requirements."""

import os.path
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from gpuwheel.base.credentials import redact
from gpuwheel.base.hidden_urls import restored
from gpuwheel.base.immutable import Frozen
from gpuwheel.base.network import with_variables
from gpuwheel.commands.build import attempt
from gpuwheel.config.schema import Config, read_config
from gpuwheel.engines.protocol import Engine, Monitor
from gpuwheel.engines.values import Tree
from gpuwheel.errors import GpuwheelError, UsageError, no_images
from gpuwheel.model.plan import Part, Plan
from gpuwheel.model.record import BuildRecord
from gpuwheel.pipeline import build_target
from gpuwheel.planning.package import extra_sources
from gpuwheel.planning.prebuilt import local_wheels_beside
from gpuwheel.planning.pyproject import read_project
from gpuwheel.planning.smoke_files import select_smoke_files
from gpuwheel.platforms import find_platform
from gpuwheel.platforms.builders import require_builder
from gpuwheel.runner.context import Context
from gpuwheel.runner.failure import StepFailedError
from gpuwheel.runner.runner import Runner
from gpuwheel.sources import Fetcher, Source
from gpuwheel.sources.folder import TOP_FILES
from gpuwheel.sources.history import changed_since
from gpuwheel.sources.patches import patched
from gpuwheel.sources.spec import Folder, Git, Spec, parse_source

_CONFIG_FILES = ("gpuwheel.toml", "pyproject.toml")
_MOST_NAMED = 10
_GIVE_THE_CONFIG = "Run this in a folder whose gpuwheel.toml has the whole address."


class Reproduction(Frozen):
    """How a repeated build compares with its record."""

    #: `same`: the same step failed with the same error, or the wheels have the same bytes.
    verdict: Literal["same", "different"]
    message: str
    #: What was not as recorded, and so may explain a difference.
    differences: tuple[str, ...]
    record: BuildRecord


async def repeat(
    context: Context, plan: Plan, recorded: BuildRecord, folder: Path
) -> tuple[Reproduction, StepFailedError | None]:
    """Build again, and return the comparison and the step that failed, if one did.

    `folder` has the record, and the wheels of the other packages that its build used.
    """
    (target,), part = plan.targets, plan.part(recorded.target)
    local_wheels = await local_wheels_beside(context.engine, recorded, folder)
    runner = Runner(
        context, target.backend, local_wheels=local_wheels, pinned=recorded.requirements
    )
    record, error = await attempt(runner, part, target, build_target(runner, part, target))
    same, message = _compare(recorded, record)
    _, lacking = restored(_settings(recorded.config), _settings(part.config))
    if lacking and not same:
        message += f"\n{_lacks(lacking)} {_GIVE_THE_CONFIG}"
    result = Reproduction(
        verdict="same" if same else "different",
        message=message,
        differences=tuple(_differences(recorded, record)),
        record=record,
    )
    return result, error if isinstance(error, StepFailedError) else None


async def plan_again(
    context: Context, record: BuildRecord, source: str | None, file: Path, monitor: Monitor
) -> Plan:
    """Return the recorded plan, on a source that has exactly the recorded files."""
    engine = context.engine
    if record.target.image and not engine.capabilities.images:
        raise UsageError(no_images(record.target.image).message, "Add --engine dagger.")
    require_builder(record.target.platform, engine)
    await find_platform(record.target.platform).require_compiler()
    with_variables(record.config.extra_index)
    # The record, which may have been saved among the source, is no part of it.
    tried, fetcher = [], Fetcher(engine, context.cache, file.resolve().parent, monitor)
    name, lacking = (source, []) if source else restored(record.source.name, ())
    recorded = record.source.model_copy(update={"name": name})
    for spec in [parse_source(source, Path.cwd())] if source else _likely_sources(recorded):
        sha256 = None if isinstance(spec, Folder | Git) else record.source.sha256
        with _explained(lacking, "Give the whole address: gpuwheel reproduce RECORD SOURCE."):
            found = await fetcher.open(spec, sha256)
        patches = record.config.patches
        here = Path.cwd() if all(map(os.path.exists, patches)) else None
        found = await patched(engine, found, patches, here)
        if found.tree == record.source.tree:
            return await _plan_on(fetcher, record, found)
        tried.append(found)
    if not tried:
        raise UsageError(
            f"The record's source, {record.source.name}, is not here.",
            "Run this in a checkout of it, or name it: gpuwheel reproduce RECORD SOURCE.",
        )
    names = " and of ".join(found.name for found in tried)
    commit = f"commit {record.source.commit}" if record.source.commit else "commit that was built"
    raise UsageError(
        f"The files of {names} are not those that the record was built from."
        + await _how_it_differs(engine, tried[0], record.source.commit),
        f"Check out the {commit}, with its submodules, and stash edits and new files.",
    )


async def _how_it_differs(engine: Engine, source: Source, commit: str | None) -> str:
    """Return a sentence that names a checkout's changed files, if git can tell them."""
    if source.kind != "folder" or not (commit and source.commit):
        return ""
    if (changed := await changed_since(Path(source.name), commit)) is None:
        return " git cannot compare them with the recorded commit, which may need fetching."
    # What git does not ignore may still be no part of the source, as earlier output is not.
    own = set(await engine.paths(source.tree))
    changed = [name for name in changed if name in own or not Path(source.name, name).is_file()]
    if not changed:
        return " They are those of the recorded commit, so the build had changes of its own."
    more = f" and {len(changed) - _MOST_NAMED} more" if len(changed) > _MOST_NAMED else ""
    return f" These differ from its commit: {', '.join(changed[:_MOST_NAMED])}{more}."


async def _plan_on(fetcher: Fetcher, record: BuildRecord, source: Source) -> Plan:
    """Return the recorded plan, with the logins and queries that the configs at hand have."""
    engine, config, target = fetcher.engine, record.config, record.target
    hidden = [_settings(config), target.model_dump(mode="json", exclude={"environments"})]
    (settings, planned), lacking = restored(hidden, await _configs_at_hand(engine, source.tree))
    if [settings, planned] != hidden:
        config = Config.model_validate(config.model_dump(mode="json") | settings)
        target = target.model_validate(planned | {"environments": target.environments})
    with _explained(lacking, _GIVE_THE_CONFIG):
        extra = await extra_sources(fetcher, config)
    part = Part(
        source=source,
        project=await read_project(engine, source.tree, target.folder),
        config=config,
        smoke_files=await _smoke_files(engine, record, source.tree),
        **extra,
    )
    return Plan.of([part], [target], config, None)


def _settings(config: Config) -> dict[str, Any]:
    """Return the keys that a build reads once it has its source."""
    return config.model_dump(mode="json", exclude={"source", "publish"})


async def _configs_at_hand(engine: Engine, source: Tree) -> list[dict[str, Any]]:
    """Return the valid configs in the working directory and at the top of the source."""
    files = []
    for name in _CONFIG_FILES:
        with suppress(OSError):
            files.append((Path(name).read_bytes(), name))
        with suppress(OSError):
            files.append((await engine.read(source, name), name))
    configs = []
    for content, name in files:
        with suppress(UsageError):
            configs.append(read_config(content, name))
    return [_settings(config) for config in configs if config]


@contextmanager
def _explained(lacking: Sequence[str], hint: str) -> Iterator[None]:
    """Add what the record lacks to the error of a download, since that is its likely cause."""
    try:
        yield
    except GpuwheelError as error:
        if not lacking:
            raise
        raise UsageError(f"{error.message} {_lacks(lacking)}", hint) from None


def _lacks(texts: Sequence[str]) -> str:
    return f"A record keeps no login or query, so this run lacks those of {' and of '.join(texts)}."


def _likely_sources(source: Source) -> Iterator[Spec]:
    cwd, recorded = Path.cwd(), PurePosixPath(source.name)
    if source.kind == "git":
        spec = parse_source(source.name, cwd)
        yield Git(spec.url, source.commit) if isinstance(spec, Git) else spec
    elif source.kind == "release" or "://" in source.name:
        yield parse_source(source.name, cwd)
    else:
        # The project may lie below the top of a checkout, which has another path here.
        tails = [
            cwd.joinpath(*recorded.parts[start:]) for start in range(len(recorded.parts), 0, -1)
        ]
        for path in dict.fromkeys([*tails, cwd / recorded]):
            is_project = any((path / name).is_file() for name in TOP_FILES)
            if is_project if source.kind == "folder" else path.is_file():
                yield parse_source(str(path), cwd)


async def _smoke_files(engine: Engine, record: BuildRecord, source: Tree) -> Tree:
    """Find the smoke test's files again, in the source or else in the working directory."""
    found = []
    for config_file in (None, Path.cwd() / "gpuwheel.toml"):
        try:
            found.append(await select_smoke_files(engine, record.config.smoke, source, config_file))
        except UsageError:
            continue
    if found:
        return record.smoke_files if record.smoke_files in found else found[0]
    if record.failure and record.failure.stage != "smoke":
        return await engine.create({})
    raise UsageError(
        "The files of the record's smoke test are neither in the source nor in this folder.",
        "Run this in the folder of the config that the build used.",
    )


def _compare(before: BuildRecord, now: BuildRecord) -> tuple[bool, str]:
    if before.failure and now.failure:
        was, does = before.failure, now.failure
        if (was.stage, was.step) != (does.stage, does.step):
            return False, f"The recorded build failed elsewhere, in {_place(before)}."
        if redact(f"{was.message}\n{was.excerpt}") != redact(f"{does.message}\n{does.excerpt}"):
            error = "".join(f"\n  {line}" for line in (was.excerpt or was.message).splitlines())
            return False, f"The same step fails, but the recorded error was another:{error}"
        return True, f"Reproduced: the same error in {_place(now)}."
    if before.failure:
        return (
            False,
            f"Not reproduced: this build passes. The record fails in {_place(before)}.",
        )
    if now.failure or before.status != "passed":
        return False, f"The recorded build is marked {before.status}, and this one {now.status}."
    if [wheel.sha256 for wheel in before.wheels] != [wheel.sha256 for wheel in now.wheels]:
        return False, "Both builds pass, but their wheels differ."
    return True, "Reproduced: the wheels have the same sha256."


def _place(record: BuildRecord) -> str:
    assert record.failure
    step = record.failure.step
    return f"the step '{step}'" if step else f"the {record.failure.stage} stage"


def _differences(before: BuildRecord, now: BuildRecord) -> Iterator[str]:
    if before.gpuwheel != now.gpuwheel:
        yield f"gpuwheel was {before.gpuwheel}, and is {now.gpuwheel}"
    for name, files in now.requirements.items():
        if others := set(files).difference(before.requirements.get(name, files)):
            yield f"the {name} have other files: {', '.join(sorted(file.name for file in others))}"
    if before.smoke_files not in (None, now.smoke_files) and now.stages[-1].name == "smoke":
        yield "the smoke test's files are not the recorded ones"
