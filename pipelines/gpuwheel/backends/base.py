"""What a backend tells the stages. Smoke tests load this too, on any supported Python."""

import ctypes
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

#: Where a wheel gets a vendor's libraries: PyPI, the user's own installation, or itself.
Policy = Literal["pip", "system", "bundle"]


@dataclass(frozen=True)
class Device:
    """Something that a backend computes on."""

    name: str
    software: bool
    #: The variables that a process needs before it will use this device.
    env: Mapping[str, str] = field(default_factory=dict)
    #: Its place in the driver's list.
    number: int = 0
    #: The target whose code it runs, such as sm_86 or gfx90a:xnack-, if that is known.
    architecture: str = ""
    #: The version of CUDA, HIP or Vulkan that its driver supports.
    driver: tuple[int, int] | None = None
    #: The optional features that it is known not to have.
    lacks: tuple[str, ...] = ()
    #: What a user should know if a wheel does not fit it.
    remark: str = ""


class DriverError(Exception):
    """A driver lists no device. The message says why, with the driver's own error."""


@dataclass(frozen=True)
class Runtime:
    """Libraries of the vendor's that a wheel may need."""

    #: A regular expression for their SONAMEs.
    libraries: str
    #: The vendor's package on PyPI, and the folder that it puts them in, from site-packages.
    requirement: str | None = None
    folder: str | None = None


@dataclass(frozen=True)
class GgmlBackend:
    """What ggml calls a backend, and how ggml's code for it is built."""

    #: The CMake option that turns it on, and the CMake target that builds it.
    option: str
    target: str
    #: The folders of ggml's `src` that the target reads.
    folders: tuple[str, ...]
    #: The names that it has registered under at run time, with `|` between them.
    registry: str
    #: The CMake variable that ggml reads the toolkit's version from.
    version_variable: str | None = None
    #: A regular expression that matches the source of a ggml which cannot use the software device.
    #: Such a plugin gets `programs/cmake/deps/TARGET-guard.cpp`, and so declines with no GPU.
    needs_hardware: str | None = None
    #: Whether the platform's compiler compiles all of its C and C++, with no pass for the device.
    host_code_only: bool = False


@dataclass(frozen=True)
class Backend:
    """One kind of device. In its variables, `{sdk}` and the like stand for a step's mounts."""

    name: str
    #: The lock with the `sdk` and `drivers` environments, if the backend needs more than the base.
    #: A toolkit's version follows this in the lock's name.
    lock: str | None
    #: None for a backend that ggml does not have.
    ggml: GgmlBackend | None = None
    #: Whether a project's smoke command could pass without ever using the device.
    may_fall_back: bool = True
    compile_env: Mapping[str, str] = field(default_factory=dict)
    #: Whether projects expect its headers where the system's are, and so pass no -I for them.
    system_headers: bool = False
    #: The variables with which the floor smoke test finds the software device in `drivers`.
    floor_env: Mapping[str, str] = field(default_factory=dict)
    #: The variables that hide that device from a project that cannot use it.
    bare_floor_env: Mapping[str, str] = field(default_factory=dict)
    #: The variables that hide every device from a process. A backend with none cannot be hidden.
    hiding_env: Mapping[str, str] = field(default_factory=dict)
    #: Libraries that belong to the user's driver, and are never bundled.
    driver_libraries: tuple[str, ...] = ()
    #: SDK packages whose code is compiled into the wheel.
    embedded_packages: tuple[str, ...] = ()
    #: Other names that people call it by.
    aliases: tuple[str, ...] = ()
    #: None for a backend whose toolkit is not chosen by version.
    default_version: str | None = None
    #: The names under which the script `NAME.sh` beside this module is put on the path. Called as
    #: `architectures`, it prints the architectures that the compiler supports. A `NAME.cmake`
    #: beside it becomes a part of CMake's toolchain file, and `NAME_scripts/` has its helpers.
    commands: tuple[str, ...] = ()
    #: The CMake defines that name architectures, and so mean the same as `--arch`.
    architecture_defines: tuple[str, ...] = ()
    #: Variables that name them as those defines do, besides the variables of the defines' names.
    architecture_variables: tuple[str, ...] = ()
    #: The policies that its runtimes allow, the default first, and why there are no others.
    policies: tuple[Policy, ...] = ()
    policy_limit: str = ""
    #: The SDK's folders of libraries.
    library_folders: tuple[str, ...] = ("lib",)
    #: Whether the SDK's runtimes need a newer glibc than the floor's, so its test gets stubs.
    needs_stubs: bool = False
    #: How the names of its kernels' source files end.
    source_endings: tuple[str, ...] = ()
    #: The user's variables that the device test gets: globs for those that choose or set up a
    #: device, and the names of those that list the driver's files and folders.
    device_variables: tuple[str, ...] = ()
    path_variables: tuple[str, ...] = ()
    #: The folders in which a Linux wheel looks for a runtime that the user installs.
    search_folders: tuple[str, ...] = ()
    #: Globs, from the root folder, of all the folders that the vendor installs its runtime in.
    install_folders: tuple[str, ...] = ()
    #: In a cross build, the prefix of the gcc that makes stubs of its driver for the target.
    cross_triple: str | None = None
    #: For a backend that Linux does not have, the one system that has it.
    system: str | None = None

    def has_driver(self) -> bool:
        """Tell cheaply whether this machine may have a device, without loading a driver."""
        raise NotImplementedError

    def devices(self) -> list[Device]:
        """Return the devices that this process can reach, hardware first, or raise DriverError."""
        raise NotImplementedError

    def selecting_env(self, device: Device) -> Mapping[str, str]:
        """Return the variables that hide the other devices, where `device.env` does not."""
        return {}

    def driver_files(self) -> list[Path]:
        """Return this machine's manifests of drivers, and what they name. No driver is loaded."""
        return []

    def driver_env(self) -> Mapping[str, str]:
        """Return the variables that lead a step, which has its own home, to the user's drivers."""
        return {}

    def label(self, version: str | None) -> str:
        """Return what follows the `+` in a wheel's version."""
        return self.name

    def suffix(self, version: str | None) -> str:
        """Return what ends a distribution's name. The CPU's wheel keeps the plain one."""
        return self.name if self.lock else ""

    def oldest_glibc(self, version: str | None) -> str:
        """Return the glibc that the toolkit's libraries and the software device need."""
        return "2.17"

    def architectures(self, word: str) -> Sequence[str]:
        """Return the architectures that a lower-case word means, or none if it is not ours."""
        return ()

    def cmake_architectures(self, word: str) -> Sequence[str]:
        """The same, for a word in one of `architecture_defines`."""
        return self.architectures(word)

    def compiled_for(self, names: Sequence[str], supported: Collection[str]) -> Sequence[str]:
        """Return what results of `architectures` mean to a compiler that has `supported`."""
        return names

    def default_architectures(
        self, version: str | None, supported: Collection[str], as_built: Callable[[str], str]
    ) -> Sequence[str]:
        """Return the architectures of current GPUs that the compiler supports.

        `as_built` tells what the project really compiles when it is asked for an architecture.
        """
        return ()

    def defines(self, architectures: Sequence[str], link: str | None) -> Mapping[str, str]:
        """Return the CMake defines of a step that has the SDK."""
        return {}

    def architecture_env(self, architectures: Sequence[str]) -> Mapping[str, str]:
        """Return the variables from which other build systems read the architectures."""
        return {}

    def runtimes(self, versions: Mapping[str, str]) -> Sequence[Runtime]:
        """Return the vendor's libraries, given the version of each package in the SDK."""
        return ()

    def host_compiler(self, version: str) -> str | None:
        """Return the major version of gcc for a toolkit that refuses the base lock's."""
        return None


def paths_in(variable: str) -> list[Path]:
    """Return the paths that a variable lists. An empty entry, the working folder, is left out."""
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def library_path() -> list[Path]:
    """Return the folders in which the user has told Linux to look for libraries."""
    return paths_in("LD_LIBRARY_PATH") if sys.platform == "linux" else []


def files_in(folders: Iterable[Path], pattern: str) -> list[Path]:
    """Return the matches of a glob in those of the folders that can be read."""
    found = []
    for folder in folders:
        with suppress(OSError):
            found += sorted(folder.glob(pattern))
    return found


def load_driver(*names: str) -> ctypes.CDLL:
    """Return the first of some libraries that loads, or raise DriverError."""
    errors = []
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError as error:
            errors.append(str(error))
    # A library that is there and fails says more than one that is absent.
    raise DriverError(min(errors, key=lambda text: "cannot open shared object" in text))


def visible_entry(number: int, *variables: str) -> str:
    """Return what names a device in the first of some lists of visible devices that is set."""
    listed = next(filter(None, map(os.environ.get, variables)), "")
    entries = list(dict.fromkeys(entry.strip() for entry in listed.split(",") if entry))
    return entries[number] if number < len(entries) else str(number)
