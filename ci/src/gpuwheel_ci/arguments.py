"""The arguments that the functions share, with their help.

No help text may have a backtick, since Dagger takes the word in it for the name of a flag's value.
"""

from typing import Annotated

import dagger
from dagger import DefaultPath, Doc, Ignore

# Dagger applies these on the caller's machine. git's index stays, to say which files are tracked.
_NEVER_UPLOADED = [
    "dist",
    "**/gpuwheel-cache.zip",
    *(f"**/{name}" for name in ("__pycache__", ".venv", ".tox", ".nox", "node_modules")),
    *(f"**/.{name}_cache" for name in ("mypy", "pytest", "ruff")),
    *(f"**/.git/**/{name}" for name in ("objects", "lfs", "logs", "hooks", "config")),
]

Source = Annotated[
    dagger.Directory,
    Doc("The project's folder or git URL. Default: the toolchain's project, or our example."),
    # For a toolchain this is its project, and otherwise the module's repository.
    DefaultPath("."),
    Ignore(_NEVER_UPLOADED),
]
Release = Annotated[
    str | None, Doc("In place of --source: name==version, or an sdist's URL with #sha256=HASH.")
]
Backends = Annotated[
    list[str] | None,
    Doc("cuda, rocm, sycl, vulkan, cpu or all; use commas for several. Default: the config's."),
]
Backend = Annotated[
    str | None, Doc("Such as cuda, cuda12.6, rocm, sycl, vulkan or cpu. Default: the config's.")
]
Platforms = Annotated[
    list[str] | None,
    Doc("Any of linux, linux-aarch64, windows and windows-mingw. Default: the config's."),
]
Arch = Annotated[
    list[str] | None, Doc("The GPU architectures, such as 8.6,12.0+PTX. Default: current cards.")
]
Cpu = Annotated[str | None, Doc("dispatch (the default), or basic, avx, avx2 or avx512.")]
Link = Annotated[str | None, Doc("dynamic or static. Default: as the project has it.")]
Runtime = Annotated[
    str | None, Doc("Where the vendor's libraries come from: pip, system or bundle.")
]
RequireDevice = Annotated[bool, Doc("Fail unless the wheel has computed on a device.")]
RequireHardware = Annotated[bool, Doc("Fail unless the wheel has computed on a real GPU.")]
Floor = Annotated[str | None, Doc("manylinux_2_28 (the default) or manylinux2014.")]
Sdist = Annotated[bool, Doc("Put an sdist beside the wheels.")]
GitDescribe = Annotated[
    str | None, Doc("For a version that comes from git: a tag, or what git describe prints.")
]
Pythons = Annotated[
    list[str] | None,
    Doc("The Pythons to build for and test on, such as 3.10,3.14t or all. Default: 3.12."),
]
Torch = Annotated[
    list[str] | None,
    Doc("For an extension of torch: its releases, such as 2.11,2.16. Default: the newest."),
]
Python = Annotated[str | None, Doc("The Python to build for. Default: 3.12.")]
Defines = Annotated[list[str] | None, Doc("A CMake define, as NAME=VALUE. Repeat it for several.")]
Dist = Annotated[dagger.Directory, Doc("A folder of wheels with their records, such as dist.")]
Url = Annotated[str | None, Doc("The index's own address.")]
Replace = Annotated[bool, Doc("Replace a file of the same name that has other bytes.")]
Unnamed = Annotated[str | None, Doc("The backend of wheels whose record and version name none.")]
Wheel = Annotated[
    dagger.File | None, Doc("A wheel that was built earlier. Default: build one from the source.")
]
WheelName = Annotated[str | None, Doc("The wheel's file name, if the folder has several.")]
Deadline = Annotated[
    str | None, Doc("Stop after this long, such as 5h30m, in time for cache-export.")
]
Stage = Annotated[str, Doc("toolchain, sdist, configure, deps, wheel, repair, check or smoke.")]
Step = Annotated[str | None, Doc("One of that stage's steps. Default: its main one.")]
