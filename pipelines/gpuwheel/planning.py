"""Turns a source and its config into the targets to build."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet

from gpuwheel.backends import backend_names, find_backend
from gpuwheel.config import Config
from gpuwheel.engines.protocol import SILENT, Engine, Monitor
from gpuwheel.engines.values import Environment, Tree
from gpuwheel.errors import UsageError, no_images
from gpuwheel.frozen import Frozen
from gpuwheel.ggml.detect import detect_ggml
from gpuwheel.ggml.options import GgmlBuild, is_on, plan_ggml
from gpuwheel.ggml.vocabulary import require_known
from gpuwheel.locks import load_lock
from gpuwheel.platforms import Platform, find_platform
from gpuwheel.project import Project, read_project
from gpuwheel.settings import Settings, config_in_source
from gpuwheel.smoke_files import select_smoke_files
from gpuwheel.sources import Source, open_source
from gpuwheel.sources.submodules import require_used_submodules

DEFAULT_PYTHON = "3.12"


class Target(Frozen):
    """One package, for one backend, on one platform."""

    package: str
    backend: str
    platform: str
    tag: str
    pythons: tuple[str, ...]
    #: What follows the `+` in the wheel's version.
    local_version: str | None
    #: The CMake defines of the project's own build.
    defines: dict[str, str]
    ggml: GgmlBuild | None
    #: Every locked environment, by name. Each Python's name is its version.
    environments: dict[str, Environment]
    #: The OCI image that takes the place of our root file system, up to and including repair.
    image: str | None = None

    @property
    def loads_plugins(self) -> bool:
        """Whether ggml's backends are libraries that repair adds, and no part of the build."""
        return self.ggml is not None and self.ggml.found.mode == "plugins"


class Plan(Frozen):
    """All that a build will do. Its trees belong to the engine that made it."""

    source: Source
    project: Project
    config: Config
    #: The files that the smoke command is given.
    smoke_files: Tree
    targets: tuple[Target, ...]
    #: None where the config is the defaults, or came inside a fetched source.
    config_file: Path | None


async def make_plan(
    engine: Engine,
    settings: Settings,
    overrides: Config,
    *,
    cache: Path,
    output: Path,
    monitor: Monitor = SILENT,
) -> Plan:
    """Fetch the source and plan its build. `overrides` holds the command line's options."""
    config = (settings.config or Config()).overridden_by(overrides)
    _check(config, engine)
    source = await open_source(engine, settings.spec, config.sha256, cache, output, monitor)
    if settings.config is None:
        config = (await config_in_source(engine, source.tree)).overridden_by(overrides)
    return await plan_source(engine, source, config, settings.file)


async def plan_source(
    engine: Engine, source: Source, config: Config, config_file: Path | None = None
) -> Plan:
    """Plan the build of a source that the engine already holds."""
    platform = find_platform(engine.capabilities.platforms[0])
    _check(config, engine)
    project = await read_project(engine, source.tree)
    await require_used_submodules(engine, source.tree)
    if not config.backends:
        choices = " or ".join(f"--backend {name}" for name in backend_names())
        raise UsageError("No backend was chosen.", f"Add {choices}, or set backends in the config.")
    if len(config.backends) > 1 and not config.local_version:
        raise UsageError(
            "With local-version = false, the wheels of several backends would have one file name.",
            "Build one backend at a time, each with its own --output.",
        )
    pythons = _pythons(config.python, project, platform)
    found = await detect_ggml(engine, source.tree, config.ggml)
    if found:
        await require_known(engine, source.tree, config.define, found.backend_options)
    targets = []
    for backend in map(find_backend, config.backends):
        ggml = None
        if found:
            ggml = plan_ggml(
                found, project.name, backend, platform, config.ggml.openmp, config.define
            )
        targets.append(
            Target(
                package=project.name,
                backend=backend.name,
                platform=platform.name,
                tag=platform.tag,
                pythons=pythons,
                local_version=backend.name if config.local_version else None,
                defines=ggml.defines if ggml else config.define,
                ggml=ggml,
                environments=_environments(platform, backend.lock, pythons),
                image=config.image,
            )
        )
    return Plan(
        source=source,
        project=project,
        config=config,
        smoke_files=await select_smoke_files(engine, config.smoke, source.tree, config_file),
        targets=tuple(targets),
        config_file=config_file,
    )


def bare_target(engine: Engine, package: str, backend: str) -> Target:
    """Return a target that can only read a finished wheel: it has no compiler and no Python."""
    platform = find_platform(engine.capabilities.platforms[0])
    base = load_lock("base", platform.subdir)
    return Target(
        package=package,
        backend=find_backend(backend).name,
        platform=platform.name,
        tag=platform.tag,
        pythons=(),
        local_version=None,
        defines={},
        ggml=None,
        environments={n: base.environment(n) for n in (*platform.root_environments, "tools")},
    )


def _check(config: Config, engine: Engine) -> None:
    """Refuse what is wrong whatever the source is."""
    platform = find_platform(engine.capabilities.platforms[0])
    if config.image and not engine.capabilities.images:
        raise no_images(config.image)
    for name in config.backends:
        find_backend(name)
    known = load_lock("python", platform.subdir).environments
    for version in set(config.python).difference(known):
        raise UsageError(
            f"There is no lock for Python {version}.", f"Choose from: {', '.join(known)}."
        )
    _refuse_native(config.define)


def _refuse_native(defines: Mapping[str, str]) -> None:
    for name, value in defines.items():
        if (name == "GGML_NATIVE" and is_on(value)) or re.search(
            r"-m(arch|cpu|tune)=native", value
        ):
            raise UsageError(
                f"{name}={value} would make a wheel that runs only on CPUs like this one.",
                "Remove that define.",
            )


def _pythons(asked: Sequence[str], project: Project, platform: Platform) -> tuple[str, ...]:
    allowed = SpecifierSet(project.requires_python)
    usable = []
    for version, packages in load_lock("python", platform.subdir).environments.items():
        interpreter = next(p.name for p in packages if p.name.startswith(f"python-{version}."))
        if interpreter.split("-")[1] in allowed:
            usable.append(version)
    if not usable or set(asked).difference(usable):
        refused = ", ".join(v for v in asked if v not in usable) or "3.10 to 3.14"
        raise UsageError(
            f"{project.name} requires Python {allowed}, which rules out {refused}.",
            f"Choose from: {', '.join(usable)}." if usable else "Widen its requires-python.",
        )
    default = DEFAULT_PYTHON if DEFAULT_PYTHON in usable else usable[-1]
    # Oldest first: an abi3 wheel then serves all the others.
    return tuple(version for version in usable if version in (asked or [default]))


def _environments(
    platform: Platform, backend_lock: str | None, pythons: Sequence[str]
) -> dict[str, Environment]:
    base, interpreters = load_lock("base", platform.subdir), load_lock("python", platform.subdir)
    found = {n: base.environment(n) for n in (*platform.root_environments, "tools", "toolchain")}
    if backend_lock:
        lock = load_lock(backend_lock, platform.subdir)
        found |= {name: lock.environment(name) for name in lock.environments}
    return found | {version: interpreters.environment(version, "python") for version in pythons}
