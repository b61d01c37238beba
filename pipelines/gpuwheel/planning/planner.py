"""Turns a source and its config into the targets to build."""

from collections.abc import Sequence
from pathlib import Path

from gpuwheel.backends import backend_names
from gpuwheel.config.discovery import Settings, config_in_source
from gpuwheel.config.merge import resolve
from gpuwheel.config.schema import Config, PackageConfig
from gpuwheel.engines.store import Store
from gpuwheel.errors import UsageError
from gpuwheel.kinds import PackageFiles, detect_kind
from gpuwheel.locks.lookup import Locks, find_locks
from gpuwheel.locks.python import find_pins
from gpuwheel.locks.source_tags import find_tags
from gpuwheel.locks.torch import TorchFinder
from gpuwheel.model.plan import Part, Plan
from gpuwheel.model.target import Target
from gpuwheel.planning.builds import Build, list_builds
from gpuwheel.planning.options import with_options
from gpuwheel.planning.package import read_part
from gpuwheel.planning.pinned import with_pins
from gpuwheel.planning.platform_matrix import nothing_left
from gpuwheel.planning.split import split_targets
from gpuwheel.planning.target import plan_target
from gpuwheel.planning.torch_target import built_against, named_after, no_python
from gpuwheel.planning.validate import require_distinct_wheels, require_valid
from gpuwheel.platforms import DEFAULT_PLATFORM, find_platform
from gpuwheel.sources import Fetcher, Source
from gpuwheel.sources.patches import patched
from gpuwheel.sources.spec import parse_source
from gpuwheel.sources.submodules import require_used_submodules

#: The locks for Linux say which versions of a toolkit there are, on every platform.
_LINUX = find_platform(DEFAULT_PLATFORM)


async def make_plan(fetcher: Fetcher, settings: Settings, options: Config) -> Plan:
    """Fetch the source and plan its build. `options` holds the command line's settings."""
    builders = fetcher.engine.capabilities.platforms
    config = with_options(settings.config or Config(), options, builders)
    require_valid(config, fetcher.engine)
    if config.names_every_source and settings.file:
        first = config.packages[0]
        spec = parse_source(str(first.source), settings.file.parent)
        source = await fetcher.open(spec, first.sha256)
    else:
        source = await fetcher.open(settings.spec, config.sha256)
    if settings.config is None:
        config = with_options(
            await config_in_source(fetcher.engine, source.tree), options, builders
        )
    return await plan_source(fetcher, source, config, settings.file, settings.folder, options)


async def plan_source(
    fetcher: Fetcher,
    source: Source,
    config: Config,
    config_file: Path | None = None,
    folder: Path | None = None,
    options: Config | None = None,
) -> Plan:
    """Plan the build of a source that the engine already holds.

    The project's own locks are in the source and in `folder`, which defaults to the config's.
    `options` are those of `config`'s settings that no `when` table may change.
    """
    engine = fetcher.engine
    require_valid(config, engine)
    if config.patches and config.names_every_source:
        raise UsageError(
            "Each package has a source of its own, so `patches` would change none.",
            "Move that key into a package's table.",
        )
    source = await patched(engine, source, config.patches, config_file and config_file.parent)
    packages = [
        (package, await _source_of(fetcher, package, source, config_file))
        for package in config.packages or [PackageConfig()]
    ]

    folder = folder or (config_file and config_file.parent)
    tags = await find_tags(fetcher, source.tree, folder)

    lock_names = (await find_locks(engine, source.tree, folder, _LINUX.subdir)).names
    parts, targets = [], []
    pins = await find_pins(engine, source.tree, folder)
    finder = TorchFinder(Store(fetcher.cache), [file for own in pins.values() for file in own])
    builds = await list_builds(fetcher, config, options or Config(), packages, lock_names, finder)
    for build in builds:
        locks = await find_locks(
            engine, source.tree, folder, find_platform(build.key.platform).subdir
        )
        for package, origin, _, _, use in build.members:
            settings = await tags.pinned(resolve(config, package, build.key, build.variant.options))
            settings = use.added_to(settings) if use else settings
            part = await read_part(fetcher, origin, package.folder, settings, config_file)
            folders = [other.folder for other, its_origin in packages if its_origin == origin]
            target = await _plan_member(
                fetcher, build, part, package.folder, folders, locks, bool(use)
            )
            if target.pythons:
                parts.append(part)
                targets.append(with_pins(target, pins, fetcher.monitor))
    if not targets:
        raise (
            no_python([build.pair for build in builds if build.pair]) if builds else nothing_left()
        )
    if config.split:
        targets = split_targets(targets, [part.config for part in parts], lock_names)
    require_distinct_wheels(targets)
    renamed = [_with_renames(target, targets) for target in targets]
    return Plan.of(parts, renamed, config, config_file)


async def _plan_member(
    fetcher: Fetcher,
    build: Build,
    part: Part,
    folder: str,
    folders: Sequence[str],
    locks: Locks,
    uses_torch: bool,
) -> Target:
    """Return one package's target. It has no Pythons if the build's torch has none of them."""
    engine = fetcher.engine
    tree = await part.with_sources(engine)
    await require_used_submodules(engine, tree)
    if not build.key.backend:
        raise _no_backend()
    kind = await detect_kind(
        PackageFiles(engine, tree, part.config, folder, folders, part.deps_sources)
    )
    target = await plan_target(fetcher, build.key, part, folder, kind, locks, for_torch=uses_torch)
    if build.pair:
        target = named_after(target, build.pair, part.config)
    if build.pair and uses_torch:
        target = built_against(target, build.pair, fetcher.monitor)
    return _labelled(target, build.variant.label)


def _no_backend() -> UsageError:
    names = ", ".join(backend_names())
    hint = f"Add --backend with any of {names} or all, or set backends in the config."
    return UsageError("No backend was chosen.", hint)


async def _source_of(
    fetcher: Fetcher, package: PackageConfig, source: Source, config_file: Path | None
) -> Source:
    if not package.source:
        return source
    if not config_file:
        raise UsageError(
            "The config inside the source gives a package another source, which it may not.",
            "Build from a checkout, or give a config of your own with --config.",
        )
    own = await fetcher.open(parse_source(package.source, config_file.parent), package.sha256)
    return await patched(fetcher.engine, own, package.patches, config_file.parent)


def _labelled(target: Target, label: str) -> Target:
    """Add a variant's label to what tells the wheel from those of other backends."""
    if not label:
        return target
    changes = {
        "variant_label": label,
        "local_version": target.local_version and f"{target.local_version}.{label}",
        "suffix": target.suffix and f"{target.suffix}-{label.replace('.', '-')}",
    }
    return target.model_copy(update=changes)


def _with_renames(target: Target, targets: Sequence[Target]) -> Target:
    others = (other for other in targets if other.key == target.key and other is not target)
    renames = {other.package: other.distribution for other in others if other.suffix}
    return target.model_copy(update={"renames": renames})
