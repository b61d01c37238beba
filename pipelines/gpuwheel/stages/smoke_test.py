"""What a project's wheels are tested with, in the smoke stage or in a test kit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gpuwheel.backends import Backend
from gpuwheel.config.commands import split_commands
from gpuwheel.config.schema import SmokeConfig
from gpuwheel.engines.values import Tree
from gpuwheel.model.target import Toolkit
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.platforms import Platform
from gpuwheel.programs.smoke.request import MODULES, Probe, Tests
from gpuwheel.runner.runner import Runner
from gpuwheel.sources.pinned import fetch_files
from gpuwheel.stages.launch_counter import can_count
from gpuwheel.stages.local_wheels import project_name


@dataclass(frozen=True)
class SmokeTest:
    """What a project's wheels are tested with."""

    #: The project's name, without any suffix.
    package: str
    config: SmokeConfig
    files: Tree
    #: By backend, the built-in test that this kind of project has.
    probes: Mapping[str, Probe] = field(default_factory=dict)
    require_device: bool = False
    require_hardware: bool = False
    #: Why the wheel cannot be tested on the floor, if it cannot.
    no_floor: str | None = None
    indexes: tuple[str, ...] = ()
    extends_torch: bool = False
    #: For a plugin's wheel, the distribution that it is installed with and whose modules it serves.
    base: str | None = None


async def with_downloads(runner: Runner, test: SmokeTest) -> SmokeTest:
    """Return the test with `smoke.downloads` among its files."""
    if not test.config.downloads:
        return test
    with runner.activity("downloads") as activity:
        fetched = await fetch_files(runner.engine, test.config.downloads, activity)
    return replace(test, files=await runner.engine.merge([("", test.files), ("", fetched)]))


def describe_tests(
    test: SmokeTest,
    wheel: RepairedWheel,
    where: Literal["floor", "device"],
    backend: Backend,
    toolkits: Sequence[Toolkit],
    cpu_features: Sequence[str],
) -> Tests:
    """Return what the test's program is to do with one of a wheel's backends."""
    config, own = test.config, next(kit for kit in toolkits if kit.backend == backend.name)
    runtimes = [runtime.libraries for kit in toolkits if kit.policy for runtime in kit.runtimes]
    # A bare extension's imports have torch among them, which is none of the wheel's own.
    borrowed = {"torch"}.intersection(map(project_name, wheel.requires))
    return {
        "test": where,
        "backend": backend.name,
        "runtimes": [*runtimes, *wheel.excluded_patterns],
        "cpu_features": list(cpu_features),
        "software_device": own.software_device,
        "needs": wheel.device_needs.get(backend.name, {}),
        "probe": test.probes.get(backend.name),
        "imports": list(config.imports or wheel.imports),
        "packages": [name for name in wheel.imports if name not in borrowed],
        "init": config.init,
        "commands": split_commands(config.command),
        "no_device_commands": split_commands(config.no_device_command),
        "environment": config.environment,
        "may_fall_back": backend.may_fall_back,
        "hiding_env": dict(backend.hiding_env),
        "timeout": config.timeout,
        "may_run_without_device": test.extends_torch,
    }


def modules_of(tests: Tests, backend: Backend) -> list[str]:
    """Return the modules that the tests load by name."""
    probes = [tests["probe"]["module"]] if tests["probe"] else []
    return [*MODULES, type(backend).__module__, *probes]


def wants_counter(test: SmokeTest, platform: Platform, backend: str) -> bool:
    """Tell whether a backend's test has kernel launches that can be counted."""
    computes = bool(test.config.command) or backend in test.probes
    return computes and test.config.count_launches and can_count(platform, backend)
