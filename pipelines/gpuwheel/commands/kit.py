"""`gpuwheel smoke --kit`: writes one file that tests a wheel on a machine with no gpuwheel."""

import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from anyio.to_thread import run_sync
from packaging.requirements import InvalidRequirement, Requirement

from gpuwheel.base.bundle import with_imports
from gpuwheel.base.immutable import Frozen
from gpuwheel.commands.smoke import PlannedTests, plan_tests
from gpuwheel.config.schema import Config
from gpuwheel.engines.store import require_writable, temporary_file
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.locks.environments import base_environments
from gpuwheel.locks.pythons import installs, python_markers
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.planning.prebuilt import local_wheels_beside
from gpuwheel.platforms import find_platform
from gpuwheel.platforms.builders import can_build
from gpuwheel.programs.kit.contents import (
    COUNTER,
    FILES,
    HEADER,
    MANIFEST,
    PROGRAM,
    WHEEL,
    Manifest,
    Needed,
)
from gpuwheel.runner.context import Context
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.launch_counter import launch_counter
from gpuwheel.stages.local_wheels import project_name, wheel_for
from gpuwheel.stages.smoke_test import describe_tests, modules_of, wants_counter, with_downloads
from gpuwheel.stages.toolchain import toolchain

#: A kit may outlive the Pythons that gpuwheel has locks for.
_PYTHONS = [f"3.{minor}{threads}" for minor in range(10, 30) for threads in ("", "t")]
_SAME_MACHINE = ({"x86_64", "amd64"}, {"aarch64", "arm64"})


class Kit(Frozen):
    """A test kit that has been written."""

    file: Path
    wheel: str
    size: int
    #: What the Python that runs the kit must have.
    requires: tuple[str, ...]
    #: What the kit has to do without.
    notes: tuple[str, ...] = ()


def require_kit_file(file: Path) -> None:
    """Reject a place where no kit can or should be written."""
    if file.is_dir() or file.suffix.lower() != ".pyz":
        raise UsageError(f"The kit {file} must be a .pyz file.", "Name one such as test-kit.pyz.")
    require_writable(file.parent, "kit's folder", "Choose another file with --kit.")


async def write_kit(
    context: Context, path: Path, file: Path, options: Config, config_file: Path | None
) -> Kit:
    """Write the kit of the wheel at `path` to `file`."""
    planned = await plan_tests(context, path, options, config_file)
    if planned.notes:
        raise UsageError(
            "The files of the wheel's smoke.command are not here, so a kit cannot hold them.",
            "Run this in the project's folder, or give its config with --config.",
        )
    runner = Runner(context, planned.target.backend)
    with runner.stage("smoke"):
        files = (await with_downloads(runner, planned.test)).files
    counter, notes = await _counter(runner, planned)
    bases: Sequence[RepairedWheel] = ()
    if planned.record and (base := planned.target.extends):
        bases = (await local_wheels_beside(context.engine, planned.record, path.parent))[base]
        planned = replace(planned, wheel=planned.wheel.serving(bases[0]))
    manifest = _manifest(planned, bases, notes)
    with tempfile.TemporaryDirectory() as name:
        parts = [(files, FILES), (counter, COUNTER), *((wheel.tree, WHEEL) for wheel in bases)]
        for tree, place in parts:
            if tree:
                await context.engine.export(tree, Path(name, place))
        await run_sync(_write, file, path, Path(name), _program(planned, manifest))
    requires = tuple(needed["text"] for needed in manifest["requirements"])
    return Kit(file=file, wheel=path.name, size=file.stat().st_size, requires=requires, notes=notes)


async def _counter(runner: Runner, planned: PlannedTests) -> tuple[Tree | None, tuple[str, ...]]:
    target, platform = planned.target, find_platform(planned.target.platform)
    if not any(wants_counter(planned.test, platform, toolkit.backend) for toolkit in target.kits):
        return None, ()
    if not can_build(target.platform, runner.engine):
        return None, ("the kit was made where its launch counter cannot be compiled",)
    bare = target.model_copy(update={"environments": base_environments(platform), "image": None})
    tools = await toolchain(runner, bare)
    with runner.stage("smoke"):
        return await launch_counter(runner, tools), ()


def _manifest(
    planned: PlannedTests, bases: Sequence[RepairedWheel], notes: tuple[str, ...]
) -> Manifest:
    target, wheel, platform = planned.target, planned.wheel, find_platform(planned.target.platform)
    allowed = planned.prebuilt.requires_python
    pythons = [
        python
        for python in _PYTHONS
        if installs(python, wheel.record.tags) and f"{python.rstrip('t')}.99" in allowed
    ]
    of_python = {python: base for python in pythons if (base := wheel_for(python, bases))}
    pythons = list(of_python) if bases else pythons
    own = [text for text in wheel.requires if project_name(text) != target.extends]
    required = [*own, *(bases[0].requires if bases else ()), *planned.test.config.requires]
    machine = platform.markers["platform_machine"].lower()
    versions = re.findall(r"-(?:manylinux|macosx)_(\d+)_(\d+)_", " ".join(wheel.record.tags))
    features = platform.cpu_features.get(target.cpu_level or "", ())
    return {
        "wheel": wheel.record.name,
        "sha256": wheel.record.sha256,
        "system": platform.markers["sys_platform"],
        "machines": sorted(next(names for names in _SAME_MACHINE if machine in names)),
        "oldest": min(([int(major), int(minor)] for major, minor in versions), default=[]),
        "pythons": pythons,
        "bases": {python: base.record.name for python, base in of_python.items()},
        "requirements": list(_requirements(required, platform.markers, pythons)),
        "runtime_folders": [
            runtime.folder
            for toolkit in target.kits
            for runtime in toolkit.runtimes
            if runtime.folder
        ],
        "require_hardware": planned.test.require_hardware,
        "tests": [
            describe_tests(
                planned.test,
                wheel,
                "device",
                platform.backend(toolkit.backend),
                target.kits,
                features,
            )
            for toolkit in target.kits
        ],
        "notes": list(notes),
    }


def _requirements(
    required: Sequence[str], markers: Mapping[str, str], pythons: list[str]
) -> Iterator[Needed]:
    """Evaluate the markers here, since a kit has no library for that."""
    for text in dict.fromkeys(required):
        try:
            asked = Requirement(text)
        except InvalidRequirement:
            raise UsageError(
                f"The wheel requires '{text}', which is not valid.", "Build it again."
            ) from None
        marker = asked.marker
        # A URL may hold a login, and the kit only looks for what is installed.
        asked.marker = asked.url = None
        needing = [
            python
            for python in pythons
            if not marker or marker.evaluate({**markers, **python_markers(python), "extra": ""})
        ]
        if needing:
            clauses = sorted((clause.operator, clause.version) for clause in asked.specifier)
            yield {"text": str(asked), "name": asked.name, "clauses": clauses, "pythons": needing}


def _program(planned: PlannedTests, manifest: Manifest) -> dict[str, bytes]:
    """Return the kit's code and its manifest, by their paths in it."""
    platform, modules = find_platform(planned.target.platform), dict[str, bytes]()
    names = [
        name
        for tests in manifest["tests"]
        for name in modules_of(tests, platform.backend(tests["backend"]))
    ]
    for name in ("gpuwheel.programs.kit.main", *names):
        modules |= with_imports(name)
    # Without these, a gpuwheel that is installed on the other machine would be imported instead.
    packages = {
        f"{folder}/__init__.py": b""
        for path in modules
        for folder in PurePosixPath(path).parents[:-1]
    }
    (start,) = with_imports("gpuwheel.programs.kit.start").values()
    own = {f"{PROGRAM}/{path}": content for path, content in sorted((packages | modules).items())}
    return {"__main__.py": start, MANIFEST: json.dumps(manifest).encode(), **own}


def _write(file: Path, wheel: Path, folder: Path, program: Mapping[str, bytes]) -> None:
    def entry(name: str, mode: int, method: int = zipfile.ZIP_DEFLATED) -> zipfile.ZipInfo:
        made = zipfile.ZipInfo(name)
        made.external_attr, made.compress_type = mode << 16, method
        return made

    copied = {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    with temporary_file(file.parent) as (stream, partial):
        stream.write(HEADER)
        with zipfile.ZipFile(stream, "w") as archive:
            for name, content in program.items():
                archive.writestr(entry(name, 0o644), content)
            for name, path in (copied | {f"{WHEEL}/{wheel.name}": wheel}).items():
                mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
                info = entry(
                    name, mode, zipfile.ZIP_STORED if path == wheel else zipfile.ZIP_DEFLATED
                )
                info.file_size = path.stat().st_size  # By this, zipfile knows when to use ZIP64.
                with path.open("rb") as source, archive.open(info, "w") as destination:
                    shutil.copyfileobj(source, destination)
        stream.close()
        partial.chmod(0o755)
        partial.replace(file)
