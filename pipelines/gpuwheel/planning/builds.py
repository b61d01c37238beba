"""Lists a config's builds: each one's key, and the packages that it is for."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from gpuwheel.config.backend_spec import BackendSpec, WheelSpecs, choose, read_backend
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.merge import resolve
from gpuwheel.config.schema import Config, PackageConfig
from gpuwheel.config.torch import NEWEST
from gpuwheel.errors import UsageError
from gpuwheel.locks.torch import TorchFinder
from gpuwheel.model.plan import Project
from gpuwheel.planning.chosen_packages import required_names
from gpuwheel.planning.platform_matrix import included, is_for, pair_up
from gpuwheel.planning.pyproject import read_project
from gpuwheel.planning.split import with_bases
from gpuwheel.planning.torch_pairs import TorchPair, torch_pairs
from gpuwheel.planning.torch_use import TorchUse, torch_use
from gpuwheel.planning.variants import Variant, variants_of
from gpuwheel.platforms import DEFAULT_PLATFORM, Platform
from gpuwheel.sources import Fetcher, Source

#: PyTorch publishes builds for these. A Vulkan extension needs none but the CPU's.
_WITH_TORCH = ("cpu", "cuda", "rocm", "vulkan")


class Member(NamedTuple):
    """One of the config's packages, as one backend and platform build it."""

    package: PackageConfig
    source: Source
    project: Project
    #: Its settings before torch, the link mode and the CPU level have been chosen.
    settings: Config
    use: TorchUse | None


class Build(NamedTuple):
    """The packages that share a key, in the order to build them."""

    key: BuildKey
    variant: Variant
    pair: TorchPair | None
    members: Sequence[Member]


async def list_builds(
    fetcher: Fetcher,
    config: Config,
    options: Config,
    packages: Sequence[tuple[PackageConfig, Source]],
    locks: Collection[str],
    finder: TorchFinder,
) -> list[Build]:
    """Return every build. A release of torch is dropped where it does not exist for a backend."""
    builds: dict[BuildKey, Build] = {}
    dropped: dict[tuple[str, str], str] = {}
    paired: set[str] = set()
    wanted = pair_up(config, locks, fetcher.engine.capabilities.platforms)
    for platform, specs in with_bases(wanted) if config.split else wanted:
        members = await _members(fetcher, config, options, packages, platform, specs)
        users: dict[tuple[BackendSpec, str], tuple[TorchPair, list[Member]]] = {}
        for member in members:
            for written in _as_written(config, specs[0], locks) if member.use else ():
                assert member.use
                pairs, reasons = await torch_pairs(member.use, written, locks, finder)
                dropped |= {(asked, written.name): why for asked, why in reasons.items()}
                paired.update(set(member.use.asked or [NEWEST]).difference(reasons))
                for found in pairs:
                    users.setdefault((found.spec, found.word), (found, []))[1].append(member)
        groups = [(pair, _with_needs(own, members)) for pair, own in users.values()]
        rest = [one for one in members if not one.use and all(one not in own for _, own in groups)]
        for pair, own in [(None, rest), *groups]:
            key = BuildKey.of(
                [pair.spec] if pair else specs, platform.name, pair.word if pair else ""
            )
            for variant in variants_of(config, key, options) if own else ():
                full = key._replace(variant=".".join(filter(None, [key.variant, variant.name])))
                builds[full] = Build(full, variant, pair, own)
    _report(fetcher, dropped, paired)
    if config.torch and config.backends and not paired:
        raise UsageError(
            "A release of torch was chosen, but none of the packages is seen to extend torch.",
            "Set `torch` in the table of the package that does.",
        )
    return list(builds.values())


async def _members(
    fetcher: Fetcher,
    config: Config,
    options: Config,
    packages: Sequence[tuple[PackageConfig, Source]],
    platform: Platform,
    specs: WheelSpecs,
) -> list[Member]:
    engine, members, key = fetcher.engine, [], BuildKey.of(specs, platform.name)
    has_one_backend = len(specs) == 1 and specs[0].backend in _WITH_TORCH
    has_torch = has_one_backend and platform.name == DEFAULT_PLATFORM
    for package, source in packages:
        if not is_for(package, platform):
            continue
        settings = resolve(config, package, key, options)
        project = await read_project(engine, source.tree, package.folder)
        files = await engine.select(source.tree, package.folder) if package.folder else source.tree
        is_told = bool(package.torch if packages[1:] else settings.torch)
        use = await torch_use(engine, files, project, settings, is_told=is_told) if specs else None
        if use and not has_torch:
            limit = f"gpuwheel has no torch for {key.backend} on {platform.name}"
            if use.asked:
                hint = f"It has one on {DEFAULT_PLATFORM}, for each of: {', '.join(_WITH_TORCH)}."
                raise UsageError(f"{limit}.", f"{hint} Set `torch` in a `when` table for those.")
            fetcher.monitor.notice(f"{limit}, so pin it in build-requires and in the project")
        members.append(Member(package, source, project, settings, use if has_torch else None))
    return members


def _as_written(config: Config, spec: BackendSpec, locks: Collection[str]) -> list[BackendSpec]:
    """Return the config's words for a backend, whose versions torch may complete otherwise."""
    words = [*config.backends, *(pair.backend for pair in included(config))]
    own = [word for word in words if (spec,) in choose([word], locks)]
    return [read_backend(word, locks) or spec._replace(version=None) for word in own]


def _with_needs(users: Sequence[Member], members: Sequence[Member]) -> list[Member]:
    """Return the extensions with the earlier packages that they require, in the config's order."""
    kept: list[Member] = []
    needed: set[str] = set()
    for member in reversed(members):
        if member in users or (not member.use and member.project.name in needed):
            kept.insert(0, member)
            names = required_names(member.project, member.settings)
            needed |= {other.project.name for other in members} if names is None else names
    return kept


def _report(fetcher: Fetcher, dropped: Mapping[tuple[str, str], str], paired: set[str]) -> None:
    """Reject a release that no backend has, and tell the user of the other missing pairs."""
    for (asked, backend), reason in dropped.items():
        what = "the newest torch" if asked == NEWEST else f"torch {asked}"
        if asked not in paired:
            raise UsageError(
                f"There can be no build for {backend} with {what}: {reason}.",
                "Choose another with --torch, or leave out the version of the backend.",
            )
        fetcher.monitor.notice(f"{backend} with {what} is left out: {reason}")
