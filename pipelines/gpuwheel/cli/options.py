"""The arguments that several commands share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Parameter

from gpuwheel.cli.running import run
from gpuwheel.config.schema import Config
from gpuwheel.runner.reporter import Reporter

T = TypeVar("T")

Source = Annotated[
    str | None,
    Parameter(help="A folder, an sdist, name==version, or a git URL@ref. Default: this folder."),
]

Engine = Annotated[
    str, Parameter(help="local (a sandbox; the default), dagger, or host (plain processes).")
]
Verbose = Annotated[bool, Parameter(alias="-v", help="Print every line of every step.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    """What `build`, `plan` and `shell` share.

    Parameters
    ----------
    backend
        cuda, rocm, sycl, vulkan, metal, cpu or all, with a version if you like: cuda12.6. Repeat
        it, or use commas, for several wheels. cuda+vulkan is one wheel with both.
    platform
        linux, linux-aarch64, windows, windows-msvc, windows-mingw, macos-arm64 or macos-x86_64.
        Repeat it, or use commas, for several. Default: the engine's own.
    arch
        The GPU architectures, such as 8.6, sm_90, 12.0+PTX, all-major or gfx1100, or a card's name,
        such as "RTX 3060". Default: current cards.
    cpu
        dispatch (chosen at run time; the default), or basic, avx, avx2 or avx512. Use commas for
        a wheel of each.
    link
        dynamic or static, or both with a comma between them. Default: as the project has it.
    runtime
        Where the wheel gets the vendor's libraries: pip (the default if it can), system or bundle.
    require_device
        Fail unless the wheel has computed on a device, which may be a software one.
    require_hardware
        Fail unless the wheel has computed on a real GPU.
    python
        The Pythons to build for and test on, such as 3.12, 3.10,3.14t or all. Default: 3.12.
    torch
        For an extension of torch: its releases, such as 2.11,2.16, or none. Default: the newest.
    floor
        The oldest Linux that the wheel is for: manylinux_2_28 (the default) or manylinux2014.
    sdist
        Put an sdist beside the wheels.
    git_describe
        For a version that comes from git: a tag, or what `git describe` prints. Default: git's.
    define
        A CMake define, as NAME=VALUE. Repeat it for several.
    output
        The folder for wheels and build records. Default: dist.
    config
        A config file, in place of the project's own.
    sha256
        The hash that the sdist must have.
    json
        Print the result as JSON.
    """

    backend: Annotated[tuple[str, ...], Parameter(alias="-b")] = ()
    platform: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()
    cpu: str | None = None
    link: str | None = None
    runtime: str | None = None
    require_device: bool = False
    require_hardware: bool = False
    python: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    floor: str | None = None
    sdist: bool = False
    git_describe: str | None = None
    define: Annotated[tuple[str, ...], Parameter(alias="-D")] = ()
    output: Annotated[Path, Parameter(alias="-o")] = Path("dist")
    engine: Engine = "local"
    config: Path | None = None
    sha256: str | None = None
    json: bool = False
    verbose: Verbose = False

    def overrides(self) -> Config:
        """Return the config keys that these options set."""
        return Config.from_options(
            self.backend,
            self.python,
            self.define,
            self.sha256,
            arch=self.arch,
            cpu=self.cpu,
            link=self.link,
            runtime=self.runtime,
            require_device=self.require_device,
            require_hardware=self.require_hardware,
            floor=self.floor,
            sdist=self.sdist,
            git_describe=self.git_describe,
            platforms=self.platform,
            torch=self.torch,
        )


def call(verb: Callable[..., Awaitable[T]], source: str | None, options: Options) -> T:
    """Run one of the library's verbs with these options."""

    async def work(reporter: Reporter) -> T:
        return await verb(
            source,
            options.overrides(),
            config_file=options.config,
            engine=options.engine,
            output=options.output.expanduser(),
            reporter=reporter,
        )

    return run(work, options.verbose)
