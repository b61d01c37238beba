"""`gpuwheel lock`: solves a definition, and asks its compiler what it can compile for."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from gpuwheel.backends import find_backend
from gpuwheel.checks.architectures import in_order
from gpuwheel.commands.lock_requirements import lock_requirements
from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.merge import resolve
from gpuwheel.config.schema import Config, PackageConfig
from gpuwheel.config.values import conda_specs
from gpuwheel.config.variants import CPU_LEVELS, LINK_MODES
from gpuwheel.engines.lockfile import (
    OWN_FOLDER,
    Lock,
    load_lock,
    lock_file_name,
    read_definition,
    shipped_locks,
)
from gpuwheel.engines.store import Store, require_writable, write_atomically
from gpuwheel.errors import UsageError
from gpuwheel.locks.environments import environments
from gpuwheel.locks.lookup import find_locks
from gpuwheel.locks.solve import SUBDIR, solve_definition
from gpuwheel.locks.source_tags import lock_tags
from gpuwheel.model.plan import Plan
from gpuwheel.planning.platform_matrix import pair_up
from gpuwheel.planning.target import bare_target
from gpuwheel.planning.variants import variants_of
from gpuwheel.platforms import DEFAULT_PLATFORM, find_platform
from gpuwheel.platforms.builders import require_builder
from gpuwheel.runner.context import Context
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.program import run_program
from gpuwheel.stages.toolchain import toolchain


async def write_locks(
    context: Context,
    config: Config,
    packages: Sequence[str] | None,
    project: Path,
    plan: Callable[[], Awaitable[Plan]] | None = None,
) -> list[Path]:
    """Pin a project's tags, its backends and the requirements of its `plan`. Return the files.

    `packages` are added to the SDK. With None, those of the project's present lock are kept.
    """
    require_writable(project, "project's folder", "Run this in a folder of your own.")
    with context.reporter.activity("", "source", "") as activity:
        written = await lock_tags(config, project, Store(context.cache), activity)
    if config.backends or config.matrix.include:
        # torch chooses the version of its toolkit, and a version with no lock has no plan yet.
        before = await _planned(plan)
        keys = before.builds if isinstance(before, Plan) else ()
        written += await _lock_backends(context, config, list(keys), packages, project)
        if isinstance(made := await _planned(plan), Plan):
            written.append(await lock_requirements(context, made, project))
        elif made:
            with context.reporter.activity("", "lock", "") as activity:
                activity.notice(f"no Python requirements were pinned. {made.message}")
    elif packages or not written:
        raise UsageError("No backend was chosen.", "Add one, as in --backend cuda12.8.")
    if not written:
        raise UsageError("The cpu backend has no SDK to lock.", "Give it one with --package.")
    return written


async def _planned(plan: Callable[[], Awaitable[Plan]] | None) -> Plan | UsageError | None:
    """A toolchain can also be locked where there is no project yet, or none that can be built."""
    try:
        return await plan() if plan else None
    except UsageError as error:
        return error


async def _lock_backends(
    context: Context,
    config: Config,
    planned: Sequence[BuildKey],
    packages: Sequence[str] | None,
    project: Path,
) -> list[Path]:
    engine = context.engine
    nothing = await engine.create({})
    names = (await find_locks(engine, nothing, project, SUBDIR)).names
    pairs = [(find_platform(key.platform), key.specs) for key in planned] or [
        (platform, wheel)
        for platform, wheel in pair_up(config, names, engine.capabilities.platforms)
        if any(variants_of(config, BuildKey.of(wheel, platform.name), Config()))
    ]
    # A cross build uses the SDK of the platform that it runs on.
    wanted = dict.fromkeys(
        (find_platform(platform.builder) if platform.emulator else platform, spec)
        for platform, wheel in pairs
        for spec in wheel
    )
    written = []
    for platform, spec in wanted:
        locks = await find_locks(engine, nothing, project, platform.subdir)
        before = locks.get(spec) if packages is None and spec.name in locks.names else None
        extra = _conda_specs(packages) if packages is not None else before.extra if before else ()
        extra = list(dict.fromkeys([*extra, *_configured(config, spec, platform.name)]))
        if not (extra or find_backend(spec.backend).lock):
            continue
        lock = await make_lock(context, spec, extra, subdir=platform.subdir)
        written.append(project / OWN_FOLDER / lock_file_name(spec.name, platform.subdir))
        write_atomically(written[-1], lock.text().encode())
    return written


def _conda_specs(packages: Sequence[str]) -> list[str]:
    try:
        return conda_specs(packages)
    except ValueError as error:
        raise UsageError(f"{error}.", "Give a conda-forge package.") from None


def _configured(config: Config, spec: BackendSpec, platform: str) -> list[str]:
    """Return the toolchain packages of all a config's packages and variants."""
    resolved = (
        resolve(config, package, BuildKey.of([spec], platform), Config(link=link, cpu=cpu))
        for package in config.packages or [PackageConfig()]
        for link in LINK_MODES
        for cpu in CPU_LEVELS
    )
    return [name for settings in resolved for name in settings.toolchain_packages]


async def make_lock(
    context: Context,
    spec: BackendSpec,
    extra: Sequence[str],
    *,
    keep_debs_and_wheels: bool = True,
    subdir: str = SUBDIR,
) -> Lock:
    """Return a backend's lock. Its architectures come from the toolkit's compiler for Linux."""
    backend, version = find_backend(spec.backend), spec.version or ""
    tables = (
        read_definition(backend.lock, version, subdir) if backend.lock else {"sdk": {"specs": []}}
    )
    shipped = shipped_locks(SUBDIR)
    if tables is None:
        known = ", ".join(name for name in shipped if name.startswith(backend.name))
        raise UsageError(
            f"gpuwheel knows no source for the packages of {spec.name}.", f"Choose from: {known}."
        )
    if subdir != SUBDIR:
        with context.reporter.activity(spec.name, "toolchain", "solve"):
            lock = await solve_definition(tables, extra, subdir=subdir)
        if "architectures" not in backend.commands:
            return lock
        is_shipped = spec.name in shipped
        linux = load_lock(spec.name, SUBDIR) if is_shipped else await make_lock(context, spec, ())
        return lock.model_copy(update={"architectures": linux.architectures})
    if gcc := backend.host_compiler(version):
        specs = (read_definition("base") or {})["toolchain"]["specs"]
        compilers = [f"{name}_impl_{SUBDIR} {gcc}.*" for name in ("gcc", "gxx")]
        others = [text for text in specs if "_impl_" not in text]
        tables["toolchain"] = {"specs": [*compilers, *others]}
    # Debian has one version at a time, so solving again would give another ROCm.
    kept = load_lock(spec.name, SUBDIR) if keep_debs_and_wheels and spec.name in shipped else None
    with context.reporter.activity(spec.name, "toolchain", "solve"):
        lock = await solve_definition(tables, extra, kept)
    if "architectures" not in backend.commands:
        return lock
    found = await _architectures(context, spec, lock)
    return lock.model_copy(update={"architectures": found})


async def _architectures(context: Context, spec: BackendSpec, lock: Lock) -> tuple[str, ...]:
    require_builder(DEFAULT_PLATFORM, context.engine)
    runner, linux = Runner(context, spec.name), find_platform(DEFAULT_PLATFORM)
    needed = environments(linux, {spec.backend: lock}, (), without=("checker", "drivers"))
    target = bare_target("lock", spec.backend, linux).model_copy(update={"environments": needed})
    tools = await toolchain(runner, target)
    result = await run_program(
        runner,
        tools,
        "architectures",
        "gpuwheel.programs.architectures",
        {},
        mounts=tools.compile_mounts(sdk=True),
        env={"PATH": tools.platform.compile_env["PATH"]},
    )
    return tuple(in_order(result.report["architectures"]))
