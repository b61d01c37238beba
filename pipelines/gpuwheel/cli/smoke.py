"""`gpuwheel smoke`: tests prebuilt wheels here, or through a test kit on another machine."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from gpuwheel import api
from gpuwheel.base.formatting import size
from gpuwheel.checks.wheel_paths import wheels_in
from gpuwheel.cli.options import Engine, Verbose
from gpuwheel.cli.running import err, out, print_json, run
from gpuwheel.cli.summary import print_smoke_runs
from gpuwheel.commands.smoke import SmokeRun
from gpuwheel.config.schema import Config
from gpuwheel.errors import UsageError
from gpuwheel.runner.reporter import Reporter

if TYPE_CHECKING:
    from gpuwheel.commands.kit import Kit


def smoke(
    *wheels: Path,
    backend: Annotated[tuple[str, ...], Parameter(alias="-b")] = (),
    python: tuple[str, ...] = (),
    require_device: bool = False,
    require_hardware: bool = False,
    record: bool = False,
    kit: Path | None = None,
    add_result: Path | None = None,
    config: Path | None = None,
    engine: Engine = "local",
    json: bool = False,
    verbose: Verbose = False,
) -> int:
    """Test wheels that were built earlier, such as on a machine that has a GPU.

    Parameters
    ----------
    wheels
        The wheels, or folders of them. A build record beside one says how to test it.
    backend
        The wheel's backend, if neither its record nor its version names one.
    python
        The Pythons to test on. Default: the record's, or 3.12.
    require_device
        Fail unless the wheel computes on a device, which may be a software one.
    require_hardware
        Fail unless the wheel computes on a real GPU.
    record
        Add the results to the build record beside the wheel, for `publish` and `index`.
    kit
        Test nothing here, and write a .pyz file with the wheel and its tests. Any Python 3.10 or
        later runs that file, with no gpuwheel, network or root.
    add_result
        Add the result file that such a kit wrote to the build record beside the wheel.
    config
        A config file with the smoke test. Default: this folder's, or the record's.
    json
        Print the result as JSON.
    """
    if not wheels:
        raise UsageError("No wheel was given.", "Name one, as in: gpuwheel smoke dist/*.whl")
    options = Config.from_options(
        backend, python, require_device=require_device, require_hardware=require_hardware
    )
    given = [wheel.expanduser() for wheel in wheels]
    paths = [path for name in given for path in (wheels_in(name) if name.is_dir() else [name])]
    if kit:
        unused = {"--add-result": add_result, "--record": record, "--python": python}
        _require_alone("--kit", paths, unused)
        made = run(
            lambda reporter: api.make_kit(
                paths[0],
                kit.expanduser(),
                options,
                config_file=config,
                engine=engine,
                reporter=reporter,
            ),
            verbose,
        )
        if json:
            print_json(made.model_dump(mode="json"))
        else:
            _print_kit(made)
        return 0
    if add_result:
        unused = {"--backend": backend, "--python": python, "--config": config}
        _require_alone("--add-result", paths, unused)

    async def work(reporter: Reporter) -> list[SmokeRun]:
        if add_result:
            return [await api.add_result(paths[0], add_result.expanduser(), options)]
        return [
            await api.smoke(
                path, options, config_file=config, engine=engine, reporter=reporter, record=record
            )
            for path in paths
        ]

    runs = run(work, verbose)
    if json:
        print_json([tested.model_dump(mode="json") for tested in runs])
    print_smoke_runs(runs, None if json else out, err)
    return max(tested.failure.exit_code if tested.failure else 0 for tested in runs)


def _require_alone(flag: str, wheels: Sequence[Path], unused: Mapping[str, object]) -> None:
    if len(wheels) > 1:
        raise UsageError(f"{flag} takes one wheel, and got {len(wheels)}.", "Run it for each.")
    for other in (name for name, value in unused.items() if value):
        raise UsageError(f"{other} does not go with {flag}.", "Leave it out.")


def _print_kit(kit: "Kit") -> None:
    lines = [f"Wrote {kit.file} ({size(kit.size)}). Copy it to a machine with a GPU, and run:"]
    lines.append(f"    {shlex.join(['python', kit.file.name])}")
    lines += [f"That Python must have: {', '.join(kit.requires)}"] if kit.requires else []
    out.print(*lines, *(f"note: {note}" for note in kit.notes), sep="\n", soft_wrap=True)
