"""What a backend tells the stages. Smoke tests load this too, on any supported Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Device:
    """Something that a backend computes on."""

    name: str
    software: bool
    #: What a process needs in its environment before ggml will use this device.
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Backend:
    """One kind of device. Values in the environments name mounts, as a step's do."""

    name: str
    #: The lock with the `sdk` and `drivers` environments, if the backend needs more than the base.
    lock: str | None
    #: ggml's CMake option and target, the folders of its `src` that the target reads, and the
    #: name that the backend registers under.
    ggml_option: str
    ggml_target: str
    ggml_folders: tuple[str, ...]
    ggml_registry: str
    #: Whether a project's smoke command could pass without ever using the device.
    avoidable: bool = True
    compile_env: Mapping[str, str] = field(default_factory=dict)
    #: What the floor smoke test needs to find the software device in `drivers`.
    floor_env: Mapping[str, str] = field(default_factory=dict)
    #: Libraries that belong to the user's driver, and are never bundled.
    driver_libraries: tuple[str, ...] = ()
    #: SDK packages whose code is compiled into the wheel.
    embedded_packages: tuple[str, ...] = ()

    def has_driver(self) -> bool:
        """Tell cheaply whether this machine may have a device, without loading a driver."""
        raise NotImplementedError

    def devices(self) -> list[Device]:
        """Return the devices that this process can reach, hardware first."""
        raise NotImplementedError
