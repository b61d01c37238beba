"""What a smoke test is asked to do, in a step or in a test kit."""

from collections.abc import Mapping
from typing import Literal, TypedDict

#: What runs on the Python under test, and so is imported by no other module.
MODULES = tuple(
    f"gpuwheel.programs.smoke.{name}"
    for name in ("devices", "probe", "probes.base", "windows.hiding.sitecustomize")
)


class Probe(TypedDict):
    """A built-in test: a module in `probes/`, and the settings that it is called with."""

    module: str
    settings: Mapping[str, object]


class Tests(TypedDict):
    """The tests of an installed wheel on one backend."""

    test: Literal["floor", "device"]
    backend: str
    #: Regular expressions for the vendor's libraries, and others that are not the wheel's own.
    runtimes: list[str]
    #: The instruction sets without which the wheel cannot run.
    cpu_features: list[str]
    software_device: bool
    #: What the wheel's device code needs, for `devices.py` to compare with each device.
    needs: Mapping[str, object]
    probe: Probe | None
    imports: list[str]
    #: The names that the wheel makes importable, which no copy of the source may have.
    packages: list[str]
    #: Python code that initialises the package.
    init: str | None
    commands: list[list[str]]
    no_device_commands: list[list[str]]
    environment: dict[str, str]
    #: Whether a command could pass without using the device, and the variables that hide it.
    may_fall_back: bool
    hiding_env: dict[str, str]
    timeout: int
    #: Whether `commands` may choose the CPU where there is no device, as those that use torch do.
    may_run_without_device: bool


class Request(Tests):
    """The same, with what a step needs to set up the floor."""

    tag: str
    driver_libraries: list[str]
    #: Regular expressions for the vendor's libraries that the user installs.
    system_runtimes: list[str]
    #: The folders of the `sdk` mount that take the place of the user's installation.
    runtime_folders: list[str]
    #: What the stage knows to be standing in for the real thing.
    notes: list[str]


class SmokeError(Exception):
    """The wheel does not work."""
