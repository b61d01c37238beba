"""The commands, and the one place where errors become messages and exit codes."""

import functools
import gc
import io
import json
import signal
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from gpuwheel import api
from gpuwheel.cli import caches, github, publishing, smoke
from gpuwheel.cli.estimates import warn_of_late_builds
from gpuwheel.cli.running import SignalError, err, out, print_json, run
from gpuwheel.cli.shards import print_shard_files
from gpuwheel.cli.summary import (
    print_error,
    print_new_config,
    print_plan,
    print_reproduction,
    print_summary,
)
from gpuwheel.commands.reproduce import Reproduction
from gpuwheel.config.schema import Config
from gpuwheel.errors import GpuwheelError, UsageError, system_error
from gpuwheel.planning.ci_matrix import matrix as as_matrix
from gpuwheel.planning.ci_matrix import shard_matrix
from gpuwheel.runner.deadline import DeadlineError, seconds_in
from gpuwheel.runner.failure import StepFailedError
from gpuwheel.runner.reporter import Reporter

if TYPE_CHECKING:
    from gpuwheel.commands.check import CheckedWheel

T = TypeVar("T")

app = App(
    name="gpuwheel",
    help="Build Python wheels with GPU code, and prove that they compute.",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)

Source = Annotated[
    str | None,
    Parameter(help="A folder, an sdist, name==version, or a git URL@ref. Default: this folder."),
]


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
        linux, linux-aarch64, windows, windows-msvc, macos-arm64 or macos-x86_64. Repeat it, or use
        commas, for several. Default: the engine's own.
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
    engine
        local (a sandbox; the default), dagger, or host (plain processes).
    config
        A config file, in place of the project's own.
    sha256
        The hash that the sdist must have.
    json
        Print the result as JSON.
    verbose
        Print every line of every step.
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
    engine: str = "local"
    config: Path | None = None
    sha256: str | None = None
    json: bool = False
    verbose: Annotated[bool, Parameter(alias="-v")] = False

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


@app.command
def build(
    source: Source = None,
    /,
    *,
    options: Options | None = None,
    deadline: str | None = None,
    trace: Path | None = None,
    package: tuple[str, ...] = (),
    shard: str | None = None,
    from_shards: Path | None = None,
) -> int:
    """Build, repair, check and smoke-test a project's wheels.

    Parameters
    ----------
    deadline
        Stop after this long, such as 5h30m, in time to save the cache. The exit code is then 75.
    trace
        A file for the build's timeline, with every compile, which ui.perfetto.dev opens.
    package
        Only this one of the config's packages, by name or folder, and the earlier ones that it
        needs. Repeat it, or use commas, for several.
    shard
        Compile only a share, such as 3/8, and leave it in the output folder in place of a wheel.
    from_shards
        A folder with the files that --shard has left. What they hold is not compiled again.
    """
    options = options or Options()
    shared: dict[str, Any] = {
        "deadline": deadline,
        "trace": trace and trace.expanduser(),
        "packages": package,
    }
    if shard is not None:
        if from_shards:
            raise UsageError("Both --shard and --from-shards were given.", "Give one of them.")
        files = _call(functools.partial(api.build_shard, shard=shard, **shared), source, options)
        if options.json:
            print_json([made.model_dump(mode="json") for made in files])
        else:
            print_shard_files(files, out)
        return 0
    folder = from_shards and from_shards.expanduser()
    records = _call(functools.partial(api.build, from_shards=folder, **shared), source, options)
    if options.json:
        print_json([record.model_dump(mode="json") for record in records])
    with github.as_text(err):
        print_summary(records, options.output.expanduser(), None if options.json else out, err)
    if github.is_running():
        github.report(records, err)
    # Another run helps only if nothing has failed.
    codes = {record.failure.exit_code for record in records if record.failure}
    return max(codes - {DeadlineError.exit_code} or codes, default=0)


@app.command
def plan(
    source: Source = None,
    /,
    *,
    options: Options | None = None,
    matrix: bool = False,
    package: tuple[str, ...] = (),
    shards: int | None = None,
    within: str | None = None,
) -> int:
    """Show what a build would do, which stages would run and why, without running any.

    Parameters
    ----------
    matrix
        Print one line of JSON instead: a CI matrix with a job for each backend. With --shards or
        --within, it has a job for each shard.
    package
        Only this one of the config's packages, by name or folder, and the earlier ones that it
        needs. Repeat it, or use commas, for several.
    shards
        Split each build over this many machines.
    within
        Split each build over as many machines as it needs to end in this time, such as 30m.
    """
    options = options or Options()
    verb = functools.partial(api.plan, packages=package, shards=shards, within=within)
    made = _call(verb, source, options)
    if within is not None:
        warn_of_late_builds(made, seconds_in(within, "The time"), err)
    if matrix:
        is_split = shards is not None or within is not None
        print(json.dumps(shard_matrix(made) if is_split else as_matrix(made)))
    elif options.json:
        print_json(made.model_dump(mode="json"))
    else:
        print_plan(made, out)
    return 0


@app.command
def reproduce(
    record: Path,
    source: str | None = None,
    /,
    *,
    shell: bool = False,
    engine: str = "local",
    json: bool = False,
    verbose: Annotated[bool, Parameter(alias="-v")] = False,
) -> int:
    """Repeat a recorded build here, such as one that failed in CI.

    Parameters
    ----------
    record
        The build's .record.json file.
    source
        The source, if it is neither this folder nor one that the record can fetch.
    shell
        Open a shell in the step that fails, as it left its folders.
    engine
        local (a sandbox; the default), dagger, or host (plain processes).
    json
        Print the result as JSON.
    verbose
        Print every line of every step.
    """

    def report(result: Reproduction) -> None:
        if json:
            print_json(result.model_dump(mode="json"))
        print_reproduction(result, None if json else out, err, offer_shell=not shell)

    async def work(reporter: Reporter) -> Reproduction:
        path = record.expanduser()
        return await api.reproduce(
            path, source, engine=engine, shell=shell, reporter=reporter, report=report
        )

    result = run(work, verbose)
    return 0 if result.record.status == "passed" else 1


@app.command
def shell(
    source: Source = None,
    /,
    *,
    stage: str,
    step: str | None = None,
    package: str | None = None,
    options: Options | None = None,
) -> int:
    """Build up to a stage, and open a shell in it.

    Parameters
    ----------
    stage
        toolchain, sdist, configure, deps, wheel, repair, check or smoke.
    step
        One of that stage's steps, as a record names it. Default: its main one.
    package
        One of several packages. Default: the last.
    """
    verb = functools.partial(api.shell, stage=stage, step=step, package=package)
    return _call(verb, source, options or Options())


@app.command
def check(
    *wheels: str,
    gpu: tuple[str, ...] = (),
    torch: tuple[str, ...] = (),
    ignore: tuple[str, ...] = (),
    strict: bool = False,
    no_cpu_scan: bool = False,
    config: Path | None = None,
    json: bool = False,
    markdown: bool = False,
) -> int:
    """Say where anybody's wheels will and will not run, with no GPU and without running them.

    Parameters
    ----------
    wheels
        Wheels, folders of them, or name==version.
    gpu
        A card that must be covered, such as sm_120, gfx1030 or "RTX 4090". Repeat it for several.
    torch
        A release of torch that must have the wheel's symbols, such as 2.11. It is downloaded once.
    ignore
        A rule to leave out. Repeat it, or use commas, for several.
    strict
        Fail on warnings too.
    no_cpu_scan
        Leave out the scan for the CPU level, which is slow on a wheel of many binaries.
    config
        A config file with a check table. Default: this folder's.
    json
        Print the result as JSON.
    markdown
        Print the result as Markdown, for a CI's summary.
    """
    from gpuwheel.cli import checks  # The readers are slow to import.

    if json and markdown:
        raise UsageError("Both --json and --markdown were given.", "Give one of them.")
    table = {"ignore": ignore} | ({"strict": True} if strict else {})
    options = Config.parse({"check": table, "torch": torch}, "the options")

    async def work(reporter: Reporter) -> "list[CheckedWheel]":
        return await api.check(
            wheels, options, gpus=gpu, cpu=not no_cpu_scan, config_file=config, reporter=reporter
        )

    checked = run(work, verbose=False)
    if json:
        print_json(checks.as_data(checked))
    elif markdown:
        print(checks.as_markdown(checked))
    else:
        checks.print_checks(checked, out)
    codes = [print_error(UsageError(wheel.refusal), err) for wheel in checked if wheel.refusal]
    return max([*codes, int(not all(wheel.passed for wheel in checked))])


@app.command
def lock(
    source: Source = None,
    /,
    *,
    backend: Annotated[tuple[str, ...], Parameter(alias="-b")] = (),
    platform: tuple[str, ...] = (),
    python: tuple[str, ...] = (),
    torch: tuple[str, ...] = (),
    package: tuple[str, ...] | None = None,
    config: Path | None = None,
    engine: str = "local",
    json: bool = False,
    verbose: Annotated[bool, Parameter(alias="-v")] = False,
) -> int:
    """Pin this project's toolchains, its Python requirements and the tags of its extra sources.

    A toolchain may be another version, or one with more packages.

    Parameters
    ----------
    backend
        The backend and its version, such as cuda12.8. Default: the config's.
    platform
        The platforms to lock it for. Default: the config's.
    python
        The Pythons to pin the requirements for. Default: the config's.
    torch
        The releases of torch to pin them for. Default: the config's.
    package
        A conda-forge package to add, such as libcufft-dev. Repeat it for several. Default: those
        of the lock that is there.
    config
        A config file, in place of the project's own. The locks go beside it.
    engine
        local (a sandbox; the default), dagger, or host (plain processes).
    json
        Print the result as JSON.
    verbose
        Print every line of every step.
    """

    async def work(reporter: Reporter) -> list[Path]:
        options = Config.from_options(backend, python, platforms=platform, torch=torch)
        return await api.lock(
            source, options, packages=package, config_file=config, engine=engine, reporter=reporter
        )

    files = list(map(str, run(work, verbose)))
    if json:
        print_json(files)
    else:
        out.print(*(f"Wrote {file}" for file in files), sep="\n", soft_wrap=True)
        out.print("Commit the locks. This project's builds now use them.")
    return 0


@app.command
def init(
    folder: str | None = None,
    /,
    *,
    backend: Annotated[tuple[str, ...], Parameter(alias="-b")] = (),
    dry_run: bool = False,
    json: bool = False,
) -> int:
    """Write a project's first config, with what applies of its cibuildwheel settings.

    Parameters
    ----------
    folder
        The project's folder. Default: this one.
    backend
        The backends to build for. Default: those that the project's files suggest.
    dry_run
        Show the config, and write nothing.
    json
        Print the result as JSON.
    """
    options = Config.from_options(backend)
    made = run(lambda _: api.init(folder, options, dry_run=dry_run), verbose=False)
    if json:
        print_json(made.model_dump(mode="json"))
    else:
        print_new_config(made, out)
    return 0


app.command(smoke.smoke)
app.command(publishing.index)
app.command(publishing.publish)
app.command(caches.app)


def main() -> NoReturn:
    """Run the command line."""
    # Keep the garbage collector from scanning the imported modules, and a source's paths, again
    # and again. That is a noticeable part of a build with nothing to do.
    gc.freeze()
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does already.
    try:
        code = app(print_error=False, exit_on_error=False) or 0
    except UnusedCliTokensError as error:
        extra = " ".join(error.unused_tokens or ())
        hint = "Give one SOURCE, and put commas between several backends, architectures or Pythons."
        code = print_error(UsageError(f"There is no place for '{extra}'.", hint), err)
    except CycloptsError as error:
        code = print_error(UsageError(str(error), "See `gpuwheel --help`."), err)
    except StepFailedError as error:
        code = print_error(error, err)
    except GpuwheelError as error:
        code = print_error(error, err)
        github.annotate(error, err)
    except SignalError as interruption:
        err.print("Interrupted. Finished steps are cached: run the same command to go on.")
        code = 128 + interruption.number
    except BrokenPipeError:
        code = 141  # 128 + SIGPIPE, which Windows lacks.
    except OSError as error:
        code = print_error(system_error(error), err)
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    sys.exit(code)


def _call(verb: Callable[..., Awaitable[T]], source: str | None, options: Options) -> T:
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
