"""The commands that write files into a project: `lock` and `init`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gpuwheel import api
from gpuwheel.cli.options import Engine, Source, Verbose
from gpuwheel.cli.running import out, print_json, run
from gpuwheel.cli.summary import print_new_config
from gpuwheel.config.schema import Config
from gpuwheel.runner.reporter import Reporter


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
    engine: Engine = "local",
    json: bool = False,
    verbose: Verbose = False,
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
    json
        Print the result as JSON.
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
