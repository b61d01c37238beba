"""Makes a lock: solves a definition, and asks its compiler what it can compile for."""

from collections.abc import Sequence
from pathlib import Path

from gpuwheel.backends import find_backend
from gpuwheel.config import Config, PackageConfig
from gpuwheel.config_values import conda_specs
from gpuwheel.engines.foreign import is_foreign
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.store import write_atomically
from gpuwheel.engines.values import Package
from gpuwheel.errors import UsageError
from gpuwheel.job import Job, Reporter
from gpuwheel.locks import OWN_FOLDER, Lock, load_lock, lock_file_name, shipped_locks
from gpuwheel.output import require_writable
from gpuwheel.planning import bare_target
from gpuwheel.platforms import find_platform
from gpuwheel.resolving import resolve
from gpuwheel.selection import Choice, choose, find_locks
from gpuwheel.solving import SUBDIR, Table, find_foreign, read_definition, solve
from gpuwheel.stages.program import run_program
from gpuwheel.stages.toolchain import toolchain
from gpuwheel.target import environments


async def write_locks(
    engine: Engine,
    backends: Sequence[str],
    packages: Sequence[str] | None,
    project: Path,
    logs: Path,
    reporter: Reporter,
    config: Config | None = None,
) -> list[Path]:
    """Write the lock of each backend into a project's folder of locks, and return the files."""
    if not backends:
        raise UsageError("No backend was chosen.", "Add one, as in --backend cuda12.8.")
    locks = await find_locks(engine, await engine.create({}), project, SUBDIR)
    choices = dict.fromkeys(each for wheel in choose(backends, locks.names) for each in wheel)
    require_writable(project, "project's folder", "Run this in a folder of your own.")
    written = []
    for choice in choices:
        before = locks.get(choice) if packages is None and choice.name in locks.names else None
        extra = _specs(packages) if packages is not None else before.extra if before else ()
        wanted = _configured(config or Config(), choice, engine.capabilities.platforms[0])
        extra = list(dict.fromkeys([*extra, *wanted]))
        if not (extra or find_backend(choice.backend).lock):
            continue
        lock = await make_lock(engine, choice, extra, logs, reporter)
        written.append(project / OWN_FOLDER / lock_file_name(choice.name, SUBDIR))
        write_atomically(written[-1], lock.text().encode())
    if not written:
        raise UsageError("The cpu backend has no SDK to lock.", "Give it one with --package.")
    return written


def _specs(packages: Sequence[str]) -> list[str]:
    try:
        return conda_specs(packages)
    except ValueError as error:
        raise UsageError(f"{error}.", "Give a conda-forge package.") from None


def _configured(config: Config, choice: Choice, platform: str) -> list[str]:
    """Return the toolchain packages of all a config's packages and link modes."""
    resolved = (
        resolve(config, package, platform, [choice], Config(link=link))
        for package in config.packages or [PackageConfig()]
        for link in ("dynamic", "static")
    )
    return [spec for each in resolved for spec in each.toolchain_packages]


async def solve_definition(
    tables: dict[str, Table], extra: Sequence[str] = (), kept: Lock | None = None
) -> Lock:
    """Lock every environment, with `extra` in the SDK. Debian's and PyPI's packages may be kept."""
    locked: dict[str, tuple[Package, ...]] = {}
    for name, table in tables.items():
        specs = [*table["specs"], *(extra if name == "sdk" else ())]
        conda = await solve(specs, subdir=table.get("subdir", SUBDIR))
        if kept:
            before = kept.environments.get(name, ())
            foreign = list(filter(is_foreign, before))
        else:
            foreign = await find_foreign(table)
        locked[name] = (*conda, *foreign)
    return Lock(version=1, environments=locked, extra=tuple(extra))


async def make_lock(
    engine: Engine,
    choice: Choice,
    extra: Sequence[str],
    logs: Path,
    reporter: Reporter,
    *,
    keep_foreign: bool = True,
) -> Lock:
    """Return a backend's lock, having installed it."""
    backend, version = find_backend(choice.backend), choice.version or ""
    tables = read_definition(backend.lock, version) if backend.lock else {"sdk": {"specs": []}}
    shipped = shipped_locks(SUBDIR)
    if tables is None:
        known = ", ".join(name for name in shipped if name.startswith(backend.name))
        raise UsageError(
            f"gpuwheel knows no source for the packages of {choice.name}.", f"Choose from: {known}."
        )
    if gcc := backend.host_compiler(version):
        specs = (read_definition("base") or {})["toolchain"]["specs"]
        compilers = [f"{name}_impl_{SUBDIR} {gcc}.*" for name in ("gcc", "gxx")]
        others = [each for each in specs if "_impl_" not in each]
        tables["toolchain"] = {"specs": [*compilers, *others]}
    # Debian has one version at a time, so solving again would give another ROCm.
    kept = load_lock(choice.name, SUBDIR) if keep_foreign and choice.name in shipped else None
    with reporter.activity(choice.name, "toolchain", "solve"):
        lock = await solve_definition(tables, extra, kept)
    if not backend.commands:
        return lock
    found = await _architectures(Job(engine, choice.name, logs, reporter), choice, lock)
    return lock.model_copy(update={"architectures": found})


async def _architectures(job: Job, choice: Choice, lock: Lock) -> tuple[str, ...]:
    bare = bare_target(job.engine, "lock", choice.backend)
    needed = environments(find_platform(bare.platform), {choice.backend: lock}, ())
    needed = {name: each for name, each in needed.items() if name not in {"checker", "drivers"}}
    tools = await toolchain(job, bare.model_copy(update={"environments": needed}))
    result = await run_program(
        job,
        tools,
        "architectures",
        "gpuwheel.programs.architectures",
        {},
        mounts=tools.compile_mounts(sdk=True),
        env={"PATH": tools.platform.compile_env["PATH"]},
    )
    return tuple(result.report["architectures"])
