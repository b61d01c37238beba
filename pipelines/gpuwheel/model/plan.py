"""A plan: the targets of one build, and what each is built from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from gpuwheel.base.immutable import Frozen
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import Config
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.model.target import Target
from gpuwheel.sources import Source


class Project(Frozen):
    """A project's static metadata."""

    name: str
    requires_python: str
    build_requirements: tuple[str, ...]
    #: What it requires at run time, with every extra, or None if only its build can tell.
    requirements: tuple[str, ...] | None = None
    #: What it requires with no extra, as far as its files tell.
    dependencies: tuple[str, ...] = ()


class Part(Frozen):
    """All that one target is built from: a package's files, and the settings that are its own."""

    source: Source
    project: Project
    #: With the package's own settings and the `when` tables applied.
    config: Config
    smoke_files: Tree
    #: What `sources` and `deps.sources` name, each at its path.
    sources: Tree | None = None
    deps_sources: Tree | None = None
    #: With `deps.git-folders`, what the `.git` folders of those are made from.
    git_folders: Tree | None = None

    async def with_sources(self, engine: Engine, tree: Tree | None = None) -> Tree:
        """Return the source's files, or else `tree`, with `sources` among them."""
        tree = tree or self.source.tree
        return await engine.merge([("", tree), ("", self.sources)]) if self.sources else tree


class Forecast(Frozen):
    """What a build would do with one stage."""

    stage: str
    #: With `depends`, it runs only if the earlier stage that `reason` names gives a new result.
    outcome: Literal["cached", "depends", "runs"]
    reason: str = ""


class Estimate(Frozen):
    """Roughly how many seconds a target takes with an empty cache, on two cores."""

    #: Installing the toolchain and configuring, which every machine does.
    setup: int
    #: All the compiles on one machine, and the longest single one.
    compiling: int
    longest: int
    #: What follows the last compile, for all the Pythons.
    finishing: int
    #: The number of shards that the target is planned for.
    shards: int = 1

    def seconds_in(self, shards: int) -> float:
        """Return the time on one machine, or that of the slowest shard and then the join."""
        machines_in_a_row = 1 if shards == 1 else 2
        compiling = max(self.compiling / shards, self.longest)
        return machines_in_a_row * self.setup + compiling + self.finishing


class Plan(Frozen):
    """All that a build will do. Its trees belong to the engine that made it.

    With several packages, `source`, `project` and `smoke_files` are the first one's.
    """

    source: Source
    project: Project
    config: Config
    #: The files that the smoke command is given.
    smoke_files: Tree
    #: For each backend, its packages in the order to build them.
    targets: tuple[Target, ...]
    #: None where the config is the defaults, or came inside a fetched source.
    config_file: Path | None
    #: One for each target. Read these through `part`.
    parts: tuple[Part, ...] = ()
    #: For each target, its stages, as far as anything is known of them.
    forecasts: tuple[tuple[Forecast, ...], ...] = ()
    #: One for each target, in a plan that `gpuwheel.plan` has returned.
    estimates: tuple[Estimate, ...] = ()

    @classmethod
    def of(
        cls, parts: Sequence[Part], targets: Sequence[Target], config: Config, file: Path | None
    ) -> "Plan":
        """Return the plan of these targets."""
        return cls(
            source=parts[0].source,
            project=parts[0].project,
            config=config,
            smoke_files=parts[0].smoke_files,
            targets=tuple(targets),
            config_file=file,
            parts=tuple(parts),
        )

    def part(self, target: Target) -> Part:
        """Return what one of the targets is built from."""
        for planned, part in zip(self.targets, self.parts, strict=False):
            if (planned.package, planned.key) == (target.package, target.key):
                return part
        return Part(**{name: value for name, value in self if name in Part.model_fields})

    def estimates_of(self, key: BuildKey) -> list[Estimate]:
        """Return the estimates of one key's targets, which all have the same number of shards."""
        pairs = zip(self.targets, self.estimates, strict=True)
        return [estimate for target, estimate in pairs if target.key == key]

    @property
    def builds(self) -> dict[BuildKey, list[Target]]:
        """The targets of each key, in the order to build them.

        The base of a split release is the first target of each of its plugins' keys.
        """
        builds: dict[BuildKey, list[Target]] = {}
        for target in self.targets:
            builds.setdefault(target.key, []).append(target)
        bases = {target.platform: target for target in self.targets if target.extras}
        for plugin in (target for target in self.targets if target.extends):
            if base := bases.get(plugin.platform):
                builds.pop(base.key, None)
                builds[plugin.key].insert(0, base)
        return builds

    @property
    def headline(self) -> tuple[str, str]:
        """The names of the packages, and of their sources."""
        parts = list(map(self.part, self.targets))
        names = dict.fromkeys(part.project.name for part in parts)
        return ", ".join(names), ", ".join(dict.fromkeys(part.source.name for part in parts))

    def label(self, target: Target) -> str:
        """Return the shortest name that tells a target from the others."""
        return " ".join(target.words_among(self.targets))
