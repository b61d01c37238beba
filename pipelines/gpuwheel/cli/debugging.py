"""The commands `reproduce` and `shell`."""

import functools
from pathlib import Path

from gpuwheel import api
from gpuwheel.cli.options import Engine, Options, Source, Verbose, call
from gpuwheel.cli.running import err, out, print_json, run
from gpuwheel.cli.summary import print_reproduction
from gpuwheel.commands.reproduce import Reproduction
from gpuwheel.runner.reporter import Reporter


def reproduce(
    record: Path,
    source: str | None = None,
    /,
    *,
    shell: bool = False,
    engine: Engine = "local",
    json: bool = False,
    verbose: Verbose = False,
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
    json
        Print the result as JSON.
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
    return call(verb, source, options or Options())
