"""Plans one target: its Pythons, toolkits, locks, defines and names."""

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpuwheel.backends import find_backend
from gpuwheel.config.backend_spec import BackendSpec, version_label
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import Config
from gpuwheel.engines.lockfile import Lock, load_lock
from gpuwheel.engines.store import Store
from gpuwheel.errors import UsageError, no_images, raise_together
from gpuwheel.kinds import PackageFiles, ProjectKind
from gpuwheel.locks.cuda_routes import on_route
from gpuwheel.locks.environments import base_environments, environments
from gpuwheel.locks.extra_packages import with_packages, with_torch_headers
from gpuwheel.locks.lookup import Locks, find_lock
from gpuwheel.locks.pythons import (
    DEFAULT_PYTHON,
    allowed_pythons,
    choose_pythons,
    require_locked_for,
)
from gpuwheel.model.plan import Part
from gpuwheel.model.target import Target
from gpuwheel.planning.toolkit import plan_toolkit, without_architectures
from gpuwheel.planning.validate import native_settings
from gpuwheel.platforms import DEFAULT_PLATFORM, Platform, find_platform
from gpuwheel.platforms.builders import can_build
from gpuwheel.sources import Fetcher
from gpuwheel.stages.local_wheels import project_name


async def plan_target(
    fetcher: Fetcher,
    key: BuildKey,
    part: Part,
    folder: str,
    kind: ProjectKind,
    locks: Locks,
    *,
    for_torch: bool = False,
) -> Target:
    """Return the target of the package in `folder`, for one build."""
    engine, config, project = fetcher.engine, part.config, part.project
    platform, specs = find_platform(key.platform), key.specs
    if config.image and not engine.capabilities.images:
        raise no_images(config.image)
    allowed = SpecifierSet(project.requires_python)
    require_locked_for(config.python, platform)
    pythons = choose_pythons(
        config.python,
        allowed_pythons(allowed, platform),
        f"{project.name} requires Python {allowed}, which rules out",
    )
    files = await part.with_sources(engine)
    package = PackageFiles(engine, files, config, folder, deps_sources=part.deps_sources)
    defines = without_architectures(config.define, specs)
    raise_together([*native_settings(config), *await kind.objections(package, key, defines)])
    if platform.emulator and config.toolchain_packages:
        raise UsageError(
            f"toolchain-packages are for {platform.builder}, and cannot go into a {platform.name}"
            " wheel.",
            "Set them for that platform alone, as in when.linux-x86_64.toolchain-packages.",
        )
    tag = platform.wheel_tag(config.floor, config.environment)
    require_floor(specs, config.floor, platform)
    if for_torch and config.floor != "manylinux_2_28":
        raise UsageError(
            f"torch needs glibc 2.28, and so more than {config.floor}.", "Remove `floor`."
        )

    # A toolkit that the project cannot use is not worth locking, so it is rejected first.
    uses = {spec: await kind.toolkit_use(package, spec) for spec in specs}
    locked = await _locks(fetcher, key, config, tag, locks, for_torch)
    toolkits = [
        plan_toolkit(spec, locked[spec.backend], config, platform, uses[spec]) for spec in specs
    ]
    for spec, toolkit in zip(specs, toolkits, strict=True):
        locked[spec.backend] = on_route(locked[spec.backend], spec, platform, toolkit.compiler)
    has_commands = config.deps.command or config.repair.command
    needed = environments(
        platform, locked, [*pythons, *([DEFAULT_PYTHON] if has_commands else [])], tag
    )
    if has_commands:
        needed["scripts"] = load_lock("scripts", platform.subdir).environment("scripts")
    if _needs_rust(part, platform):
        needed["rust"] = load_lock("rust", platform.subdir).environment("rust")
    suffix = "-".join(find_backend(spec.backend).suffix(spec.version) for spec in specs)
    first_lock = locked[specs[0].backend]
    target = Target(
        package=project.name,
        backend=key.backend,
        platform=key.platform,
        variant=key.variant,
        tag=tag,
        pythons=pythons,
        local_version=version_label(specs) if config.local_version else None,
        defines=defines,
        ggml=None,
        environments=needed,
        image=config.image,
        toolkits=tuple(toolkits),
        cpu=platform.own_cpu_level(config.cpu_level),
        link=config.link_mode,
        folder=folder,
        suffix=(suffix if config.suffix is True else config.suffix) or None,
        extra_packages=first_lock.extra if first_lock else (),
    )
    return kind.plan(target, config)


def _needs_rust(part: Part, platform: Platform) -> bool:
    """A config that installs its own Rust, or names an image, keeps that one."""
    requirements = map(project_name, part.project.build_requirements)
    has_own = part.config.image or "rust" in map(project_name, part.config.toolchain_packages)
    uses_it = not {"maturin", "setuptools-rust"}.isdisjoint(requirements)
    return uses_it and not has_own and platform.name == DEFAULT_PLATFORM


def bare_target(package: str, backend: str, platform: Platform) -> Target:
    """Return a target that can only read a finished wheel: it has no compiler and no Python."""
    return Target(
        package=package,
        backend=backend,
        platform=platform.name,
        tag=platform.tag,
        pythons=(),
        local_version=None,
        defines={},
        ggml=None,
        environments=base_environments(platform),
    )


def require_floor(specs: Sequence[BackendSpec], floor: str, platform: Platform) -> None:
    """Reject a floor whose glibc is too old for a backend's toolkit."""
    glibc = platform.glibc(platform.wheel_tag(floor, {}))
    for spec in specs:
        needed = find_backend(spec.backend).oldest_glibc(spec.version)
        if Version(needed) > Version(glibc):
            raise UsageError(
                f"{spec.name} needs glibc {needed}, and {floor} has {glibc}.",
                "Set that floor only for the backends that allow it, as in [when.cpu]:"
                " cpu, vulkan, and cuda up to 12.6.",
            )


async def _locks(
    fetcher: Fetcher, key: BuildKey, config: Config, tag: str, locks: Locks, for_torch: bool
) -> dict[str, Lock | None]:
    """Return each backend's lock. The config's toolchain packages are added to the first."""
    platform, first = find_platform(key.platform), key.specs[0].backend
    # A lock for a target that another machine will build is solved there.
    store = Store(fetcher.cache) if can_build(platform.name, fetcher.engine) else None
    locked = {spec.backend: await find_lock(spec, locks, store) for spec in key.specs}
    if for_torch and (lock := locked[first]):
        locked[first] = with_torch_headers(lock, key.specs[0].name, platform.subdir)
    if store:
        locked[first] = await with_packages(
            locked[first], config.toolchain_packages, platform.glibc(tag), store, platform.subdir
        )
    return locked
