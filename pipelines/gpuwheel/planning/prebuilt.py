"""Plans the check and the tests of a wheel that was built earlier, with no source or compiler."""

import functools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename

from gpuwheel.backends import find_backend
from gpuwheel.checks.libraries import is_excluded
from gpuwheel.config.backend_spec import BackendSpec, WheelSpecs, choose_one, specs_in_version
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import Config
from gpuwheel.engines.lockfile import Lock
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.store import Store
from gpuwheel.errors import UsageError
from gpuwheel.kinds import kind_of_wheel
from gpuwheel.kinds.base import ToolkitUse
from gpuwheel.locks.cuda_routes import on_route
from gpuwheel.locks.environments import environments, name_endings
from gpuwheel.locks.lookup import Locks, find_lock, find_locks
from gpuwheel.locks.pythons import allowed_pythons, choose_pythons, installs
from gpuwheel.model.record import BuildRecord
from gpuwheel.model.target import Target, Toolkit
from gpuwheel.model.wheel import LocalWheels, RepairedWheel
from gpuwheel.planning.target import bare_target
from gpuwheel.planning.toolkit import plan_toolkit
from gpuwheel.platforms import PLATFORMS, Platform, find_platform, platform_for_tags
from gpuwheel.platforms.builders import can_build, own_platform
from gpuwheel.runner.context import Context
from gpuwheel.stages.local_wheels import known_as, project_name

if TYPE_CHECKING:
    from gpuwheel.checks.wheel import Wheel


@dataclass(frozen=True)
class PrebuiltWheel:
    """A wheel from a file, as the engine holds it and as the readers see it."""

    wheel: RepairedWheel
    contents: "Wheel"

    @property
    def name(self) -> str:
        """The file's name."""
        return self.wheel.record.name

    @property
    def package(self) -> str:
        """The distribution's normalised name."""
        return parse_wheel_filename(self.name)[0]

    @property
    def needed(self) -> set[str]:
        """The libraries that its binaries are linked to."""
        return {name for binary in self.contents.binaries.values() for name in binary.needed}

    @property
    def requires_python(self) -> SpecifierSet:
        """The Pythons that its metadata allows."""
        with suppress(InvalidSpecifier):  # The installer will report it.
            return SpecifierSet(self.contents.metadata.get("Requires-Python", ""))
        return SpecifierSet()

    def with_excluded(self, record: BuildRecord | None, config: Config) -> RepairedWheel:
        """Return the wheel, marked with the libraries that something else must provide."""
        if record:
            return self.wheel.with_excluded(
                {name for wheel in record.wheels for name in wheel.left_out}
            )
        required = list(map(project_name, self.wheel.requires))
        return self.wheel.with_excluded(
            name for name in self.needed if is_excluded(name, config.repair.exclude, required)
        )


async def take_wheel(engine: Engine, path: Path) -> PrebuiltWheel:
    """Read a wheel, and hand it to the engine."""
    from gpuwheel.checks.device_needs import device_needs  # A build never needs these.
    from gpuwheel.checks.wheel import describe, read_wheel

    contents = await run_sync(functools.partial(read_wheel, path, cpu=False))
    for name in (name for name, member in contents.members.items() if member.unreadable):
        raise UsageError(f"{name} in {path.name} is damaged.", "Download or build the wheel again.")
    facts = await run_sync(describe, path)
    tree = await engine.take(path.parent, [path.name])
    needs = {backend: dict(found) for backend, found in device_needs(contents).items()}
    wheel = RepairedWheel.described(tree, dict(facts)).with_device_needs(needs)
    return PrebuiltWheel(wheel, contents)


async def local_wheels_beside(engine: Engine, record: BuildRecord, folder: Path) -> LocalWheels:
    """Return the wheels of other packages that a recorded build used, from its output folder."""
    wheels: dict[str, list[RepairedWheel]] = {}
    for file in record.siblings:
        found = await take_wheel(engine, path) if (path := folder / file.name).is_file() else None
        if not found or found.wheel.record.sha256 != file.sha256:
            raise UsageError(
                f"{record.target.package} was built with {file.name}, which is not in {folder}.",
                "Put that wheel, from the same run, beside the record.",
            )
        wheels.setdefault(found.package, []).append(found.wheel)
    former = {new: old for old, new in record.target.renames.items()}
    named: LocalWheels = {}
    for name, own in wheels.items():
        named = {**named, **known_as(former.get(name, name), None, own)}
    return named


def platform_to_test_on(engine: Engine, prebuilt: PrebuiltWheel) -> Platform:
    """Return the platform that can install a wheel."""
    if platform := platform_for_tags(prebuilt.contents.platforms, engine.capabilities.platforms):
        return platform
    raise UsageError(
        f"{prebuilt.name} is not for a platform that gpuwheel can test on.",
        f"Those are: {', '.join(PLATFORMS)}.",
    )


def target_to_check(engine: Engine, prebuilt: PrebuiltWheel, backends: Sequence[str]) -> Target:
    """Return a target for the check of a wheel, which may be for any platform."""
    platform = platform_for_tags(prebuilt.contents.platforms, engine.capabilities.platforms)
    if not (platform and can_build(platform.name, engine)):
        platform = own_platform(engine.capabilities.platforms)
    locks = Locks(platform.subdir)
    specs = _specs(prebuilt, backends, locks)
    return _bare(prebuilt, platform, {spec: locks.get(spec) for spec in specs})


async def target_without_record(
    context: Context, prebuilt: PrebuiltWheel, backends: Sequence[str], project: Path
) -> Target:
    """Return a target for a wheel's tests. `project` is the folder with the user's own locks."""
    engine, platform = context.engine, platform_to_test_on(context.engine, prebuilt)
    store = Store(context.cache) if can_build(platform.name, engine) else None
    locks = await find_locks(engine, await engine.create({}), project, platform.subdir)
    found = {
        spec: await find_lock(spec, locks, store) for spec in _specs(prebuilt, backends, locks)
    }
    routed = {spec.backend: lock for spec, lock in found.items()}
    for spec, lock in found.items():
        with suppress(UsageError):  # Only a runtime that the user installs comes from the SDK.
            routed[spec.backend] = on_route(lock, spec, platform, None)
    needed = environments(platform, routed, ())
    return _bare(prebuilt, platform, found).model_copy(update={"environments": needed})


def only_for_testing(target: Target, prebuilt: PrebuiltWheel, asked: Sequence[str]) -> Target:
    """Return the target on the Pythons to test, with no environment that only a build needs."""
    pythons = _pythons(prebuilt, asked, target)
    backends = [find_platform(target.platform).backend(own.backend) for own in target.kits]
    needs_compiler = any(backend.needs_stubs or backend.cross_triple for backend in backends)
    without = ["checker"] if needs_compiler or target.torch else ["checker", "toolchain"]
    found = environments(find_platform(target.platform), {}, pythons, target.tag, without=without)
    if torch := target.torch:
        for python in set(pythons).difference(torch.wheels):
            raise UsageError(
                f"torch {torch.release} has no wheel for Python {python}.", "Choose another."
            )
        found |= {python: torch.beside(python, found[python]) for python in pythons}
    endings = name_endings([toolkit.backend for toolkit in target.kits])
    for toolkit in target.kits:
        for name in ("drivers", "sdk") if toolkit.policy == "system" else ("drivers",):
            if environment := target.environments.get(full_name := name + endings[toolkit.backend]):
                found[full_name] = environment
    return target.model_copy(update={"environments": found, "pythons": pythons})


def too_new_for_floor(prebuilt: PrebuiltWheel, target: Target) -> str | None:
    """Return why the floor test cannot install the wheel, if it cannot."""
    platforms = {tag.rpartition("-")[2] for tag in prebuilt.wheel.record.tags}
    if target.tag in platforms:
        return None
    floor = find_platform(target.platform).glibc(target.tag).partition(".")[2]
    minors = [int(minor) for tag in platforms for minor in re.findall(r"^manylinux_2_(\d+)", tag)]
    too_new = minors and min(minors) > int(floor)
    return f"its tag asks for a newer glibc than 2.{floor}" if too_new else None


def _specs(prebuilt: PrebuiltWheel, backends: Sequence[str], locks: Locks) -> WheelSpecs:
    """Return the backends that the user names, or else those that the wheel's version names."""
    named = choose_one(Config.from_options(backends).backends, locks.names)
    if specs := named or specs_in_version(prebuilt.name.split("-")[1], locks.names):
        return specs
    raise UsageError(
        f"The version of {prebuilt.name} names no backend.",
        "Add --backend, with the version that it was built for, such as cuda12.6.",
    )


def _bare(
    prebuilt: PrebuiltWheel, platform: Platform, locks: Mapping[BackendSpec, Lock | None]
) -> Target:
    toolkits = tuple(_toolkit(prebuilt, platform, spec, lock) for spec, lock in locks.items())
    target = bare_target(prebuilt.package, BuildKey.of(locks, platform.name).backend, platform)
    return target.model_copy(update={"toolkits": toolkits})


def _toolkit(
    prebuilt: PrebuiltWheel, platform: Platform, spec: BackendSpec, lock: Lock | None
) -> Toolkit:
    software = kind_of_wheel(prebuilt.contents).may_use_software_device(find_backend(spec.backend))
    planned = plan_toolkit(spec, lock, Config(), platform, ToolkitUse(software_device=software))
    outside = prebuilt.needed - {PurePosixPath(name).name for name in prebuilt.contents.members}
    declared = set(map(project_name, prebuilt.wheel.requires))
    from_system = any(
        re.fullmatch(runtime.libraries, name)
        and project_name(runtime.requirement or "") not in declared
        for runtime in planned.runtimes
        for name in outside
    )
    policy = "system" if from_system else planned.policy
    return planned.model_copy(update={"architectures": (), "policy": policy})


def _pythons(prebuilt: PrebuiltWheel, asked: Sequence[str], target: Target) -> tuple[str, ...]:
    locked = allowed_pythons(prebuilt.requires_python, find_platform(target.platform))
    usable = [python for python in locked if installs(python, prebuilt.wheel.record.tags)]
    recorded = [python for python in target.pythons if python in usable]
    return choose_pythons(
        asked or recorded, usable, f"{prebuilt.name} cannot be installed on Python"
    )
