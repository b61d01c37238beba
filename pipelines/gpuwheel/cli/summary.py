"""Prints plans, closing tables and errors."""

import itertools
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuwheel.base.formatting import duration, size
from gpuwheel.base.network import redact
from gpuwheel.cli.estimates import spare_architectures, time_text
from gpuwheel.cli.torch import torch_lines
from gpuwheel.commands.reproduce import Reproduction
from gpuwheel.commands.smoke import SmokeRun
from gpuwheel.config.schema import Config
from gpuwheel.errors import GpuwheelError
from gpuwheel.installing.labels import EXPERIMENTAL
from gpuwheel.model.plan import Forecast, Plan
from gpuwheel.model.record import BuildRecord, Failure, WheelRecord
from gpuwheel.model.target import Target
from gpuwheel.runner.deadline import DeadlineError
from gpuwheel.runner.failure import StepFailedError

if TYPE_CHECKING:
    from gpuwheel.commands.init import NewConfig
    from gpuwheel.publishing.results import Publication

_COLOURS = {"computed": "green", "loaded": "yellow", "failed": "red", "not run": "dim"}
_POLICIES = {
    "pip": "the wheel requires the packages on PyPI that have {}'s libraries",
    "system": "the user installs {}'s libraries",
    "bundle": "the wheel holds {}'s libraries",
}


def print_error(error: GpuwheelError, console: Console) -> int:
    """Print an error, and return its exit code. A failed step's log is shown too."""
    console.print(Text.assemble(("error: ", "bold red"), redact(error.message)), soft_wrap=True)
    if error.hint:
        console.print(redact(error.hint), soft_wrap=True)
    if isinstance(error, StepFailedError):
        _print_excerpt(error.excerpt, console)
        print_rows([("full log", str(error.log))], console)
    return error.exit_code


def print_summary(
    records: Sequence[BuildRecord], output: Path, out: Console | None, err: Console
) -> None:
    """Print the closing tables, unless `out` is None, and then every failure."""
    if out:
        out.print()
        out.print(_stage_table(records))
        for record in records:
            if record.status == "passed":
                _print_wheels(record, output, out)
    for record in records:
        if record.failure:
            path = output / record.file_name
            _print_failure(_label(record, records), record.failure, [("record", str(path))], err)
            if record.failure.step:
                err.print("\nTo repeat this on any machine, and with --shell to look around:")
                err.print(f"    {_reproduce_command(record, path)}", soft_wrap=True)


def print_reproduction(
    result: Reproduction, out: Console | None, err: Console, *, offer_shell: bool
) -> None:
    """Print how a repeated build ended, and how that compares with its record."""
    failure = result.record.failure
    if failure:
        _print_failure(result.record.target.backend, failure, [], err)
    if out:
        out.print()
        colour = "green" if result.verdict == "same" else "yellow"
        out.print(result.message, style=colour, soft_wrap=True)
        print_rows([("note", text) for text in result.differences], out)
        if offer_shell and failure and failure.step:
            out.print("Add --shell to open a shell in that step.")


def print_wheel_tests(wheels: Sequence[WheelRecord], console: Console) -> None:
    """Print what the check and the smoke tests found."""
    for wheel in wheels:
        rows: list[tuple[str, str | Text]] = [("wheel", wheel.name)]
        rows += _finding_rows(wheel)
        rows += [] if wheel.findings else [("check", "no findings")]
        print_rows([*rows, *_smoke_rows(wheel)], console)


def print_smoke_runs(runs: Sequence[SmokeRun], out: Console | None, err: Console) -> None:
    """Print what the tests of prebuilt wheels found, and then every failure."""
    for run in runs:
        if out:
            rows = _smoke_rows(run.wheel)
            out.print()
            print_rows(
                [("wheel", run.wheel.name), *rows, *(("note", note) for note in run.notes)], out
            )
    for run in runs:
        if run.failure:
            _print_failure(run.wheel.name, run.failure, [], err)


def print_new_config(made: "NewConfig", console: Console) -> None:
    """Print the config that `init` made, and the settings that it did not carry over."""
    console.print(f"{'Wrote' if made.written else 'Would write'} to {made.file}:", soft_wrap=True)
    _print_excerpt(made.text, console)
    rows = [("found", fact) for fact in made.found]
    rows += [("carried", ", ".join(made.carried))] if made.carried else []
    print_rows([*rows, *(("left", f"{key}: {why}") for key, why in made.left.items())], console)
    if made.written:
        console.print("Next, run `gpuwheel plan` and `gpuwheel build` in that folder.")


def print_publication(done: "Publication", console: Console) -> None:
    """Print what became of each file, by destination."""
    would = {"added": "would add", "replaced": "would swap"} if done.dry_run else {}
    for destination in dict.fromkeys(file.destination for file in done.files):
        console.print(redact(destination), style="bold", soft_wrap=True)
        own = (file for file in done.files if file.destination == destination)
        print_rows([(would.get(file.action, file.action), file.name) for file in own], console)
    rows = [("release", url) for url in done.releases]
    print_rows([*rows, *(("note", note) for note in done.notes)], console)
    if done.dry_run:
        console.print("This was a dry run, which has changed nothing.")


def _label(record: BuildRecord, records: Sequence[BuildRecord], between: str = " ") -> str:
    return between.join(record.target.words_among([other.target for other in records]))


def _reproduce_command(record: BuildRecord, path: Path) -> str:
    engine = ["--engine", "dagger"] if record.target.image else []
    return shlex.join(["gpuwheel", "reproduce", str(path), *engine])


def print_plan(plan: Plan, console: Console) -> None:
    """Print what each target will do."""
    sources = dict.fromkeys(plan.part(target).source for target in plan.targets)
    # A folder's commit pins nothing, since its files may have been edited.
    pins = (
        (source.name, None if source.kind == "folder" else source.sha256 or source.commit)
        for source in sources
    )
    rows = [("source", f"{name} ({pin[:12]})" if pin else name) for name, pin in pins]
    print_rows([*rows, ("config", str(plan.config_file or "the source's own, or none"))], console)
    for target, stages, estimate in itertools.zip_longest(
        plan.targets, plan.forecasts, plan.estimates
    ):
        console.print(f"\n{target.package} for {target.backend} on {target.platform}", style="bold")
        print_rows(_target_rows(plan.part(target).config, target), console)
        rows = [("time", time_text(estimate))] if estimate else []
        rows += [("" if n else "stages", _forecast(stage)) for n, stage in enumerate(stages or ())]
        print_rows(rows, console)


def _forecast(stage: Forecast) -> str:
    texts = {"runs": f"runs ({stage.reason})", "depends": f"depends on what {stage.reason} gives"}
    return f"{stage.stage:<10} {texts.get(stage.outcome, stage.outcome)}"


def _target_rows(config: Config, target: Target) -> Iterable[tuple[str, str]]:
    packages = target.locked_packages
    version = f"VERSION+{target.local_version}" if target.local_version else "VERSION"
    prefix = f"{target.distribution} " if target.suffix else ""
    yield "wheel", f"{prefix}{version}, {target.tag}"
    if target.extras:
        yield "extras", ", ".join(f"[{extra}] gets {name}" for extra, name in target.extras.items())
    if target.extends:
        yield "split", f"it holds only the plugin, and is tested together with {target.extends}"
    if config.git_describe:
        yield "git", config.git_describe
    if config.sdist or config.from_sdist:
        uses = ["an output"] if config.sdist else []
        if config.from_sdist:
            uses.append("the wheels are built from it")
        yield "sdist", ", and ".join(uses)
    yield "python", ", ".join(target.pythons)
    yield from (("torch", text) for text in torch_lines(target))
    total = size(sum(package.size for package in packages))
    yield "toolchain", f"{len(packages)} locked packages, {total}"
    if target.extra_packages:
        yield "added", ", ".join(target.extra_packages)
    yield from _toolkit_rows(target)
    for toolkit in target.kits:
        yield from (("", text) for text in spare_architectures(toolkit) if toolkit.chosen)
        if toolkit.compiler:
            yield "compiler", f"{toolkit.compiler} in the place of nvcc, which is experimental"
        if toolkit.policy:
            yield "runtime", _POLICIES[toolkit.policy].format(toolkit.backend)
    if target.link:
        yield "link", target.link
    if target.cpu and not target.ggml:
        yield "cpu", _cpu_level("basic" if target.cpu == "dispatch" else target.cpu)
    if target.image:
        yield "image", target.image
    proofs = ["import"]
    if target.ggml:
        found = target.ggml.found
        yield "ggml", f"{found.version or 'unknown version'} in {found.path}"
        yield "mode", f"{found.mode}, because {found.reason}"
        yield "cpu", _cpu_level(target.ggml.cpu)
        if target.ggml.deps:
            yield "deps", ", ".join(target.ggml.deps)
        proofs.append("ggml's own kernels")
    if (deps := config.deps).command:
        reads = ", ".join(deps.inputs) or "the whole source, so that any edit runs it again"
        yield "deps", f"`{deps.command[-1] if '-ec' in deps.command else shlex.join(deps.command)}`"
        yield "reads", f"{reads}, and the network" if deps.network else reads
    for label, table in (("defines", config.define), ("variables", config.environment)):
        if table:
            yield label, " ".join(f"{name}={value}" for name, value in table.items())
    yield (
        "smoke",
        ", ".join(
            filter(
                None,
                [*proofs, " ".join(config.smoke.no_device_command), " ".join(config.smoke.command)],
            )
        ),
    )


def _toolkit_rows(target: Target, at_run_time: Sequence[str] = ()) -> list[tuple[str, str]]:
    late = ["any, since the kernels are compiled at run time"]
    names = [
        name
        for toolkit in target.kits
        for name in (late if toolkit.backend in at_run_time else toolkit.architectures)
    ]
    return [("arch", ", ".join(names))] if names else []


def _cpu_level(level: str) -> str:
    return "the best code is chosen at run time" if level == "dispatch" else f"fixed at {level}"


def _stage_table(records: Sequence[BuildRecord]) -> Table:
    table = Table("stage", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for record in records:
        table.add_column(_label(record, records, "\n"), justify="right")
    for name in dict.fromkeys(stage.name for record in records for stage in record.stages):
        table.add_row(name, *(_stage_cell(record, name) for record in records))
    totals = (sum(stage.seconds for stage in record.stages) for record in records)
    table.add_row("total", *map(duration, totals), style="bold")
    return table


def _stage_cell(record: BuildRecord, name: str) -> Text:
    stages = [stage for stage in record.stages if stage.name == name]
    seconds = duration(sum(stage.seconds for stage in stages))
    if record.failure and record.failure.stage == name:
        return Text(f"{record.status} after {seconds}", "red")
    if all(stage.cached for stage in stages):
        return Text("cached" if stages else "", "dim")
    return Text(seconds)


def _print_wheels(record: BuildRecord, output: Path, console: Console) -> None:
    for wheel in record.wheels:
        rows: list[tuple[str, str | Text]] = [
            ("wheel", Text(str(output / wheel.name), "bold")),
            ("size", size(wheel.size)),
            ("tag", ", ".join(wheel.tags)),
        ]
        if record.target.ggml and not record.target.extends:
            rows.append(("cpu", _cpu_level(record.target.ggml.cpu)))
        rows += _toolkit_rows(record.target, wheel.run_time_kernels)
        runtimes = {
            runtime.requirement for toolkit in record.target.kits for runtime in toolkit.runtimes
        }
        if declared := [
            name for name in wheel.requires if name in runtimes or re.match(r"torch[=>]=", name)
        ]:
            rows.append(("requires", " ".join(declared)))
        if excluded := [name for name in wheel.left_out if name not in wheel.needs]:
            rows.append(("left out", f"{', '.join(excluded)}, which its requirements have"))
        if wheel.needs:
            rows.append(("needs", f"{', '.join(wheel.needs)} on the user's machine"))
        steps = (step for stage in record.stages for step in stage.steps)
        rows += dict.fromkeys(("note", notice) for step in steps for notice in step.notices)
        rows += [("note", f"This wheel is {EXPERIMENTAL}.")] * record.is_experimental(wheel)
        rows += _finding_rows(wheel)
        rows += _smoke_rows(wheel)
        console.print()
        if record.sdist and wheel is record.wheels[-1]:
            rows.append(("sdist", str(output / record.sdist.name)))
        print_rows([*rows, ("record", str(output / record.file_name))], console)


def _finding_rows(wheel: WheelRecord) -> list[tuple[str, str]]:
    return [
        (finding.severity, f"{finding.file}: {finding.message} [{finding.rule}]")
        for finding in wheel.findings
    ]


def _smoke_rows(wheel: WheelRecord) -> Iterable[tuple[str, str | Text]]:
    for smoke in wheel.smoke:
        python = f"Python {smoke.python}"
        torch = smoke.torch and f"torch {smoke.torch}"
        where = ", ".join(
            filter(None, [smoke.backend, f"{smoke.test} test", python, torch, smoke.libc])
        )
        what = f": {smoke.detail}"
        if smoke.result == "computed" and smoke.device:
            what = f" on {smoke.device}, {smoke.device_kind}"
            if smoke.launches:
                what += (
                    f", {smoke.launches} kernel {'launch' if smoke.launches == 1 else 'launches'}"
                )
        verdict = (smoke.result, _COLOURS[smoke.result])
        yield "smoke", Text.assemble(verdict, what, (f" [{where}]", "dim"))
    # Each Python's test has the same notes, so a note is printed once.
    notes = (f"{note} [{smoke.test} test]" for smoke in wheel.smoke for note in smoke.notes)
    yield from (("note", note) for note in dict.fromkeys(notes))


def _print_failure(
    backend: str, failure: Failure, rows: list[tuple[str, str]], console: Console
) -> None:
    console.print()
    verb = "stopped" if failure.exit_code == DeadlineError.exit_code else "failed"
    message = f"{backend} {verb} in the {failure.stage} stage. {failure.message}"
    print_error(GpuwheelError(message, failure.hint), console)
    _print_excerpt(failure.excerpt, console)
    log = [("full log", failure.log)] if failure.log else []
    print_rows([*log, *rows], console)


def _print_excerpt(excerpt: str, console: Console) -> None:
    if excerpt:
        lines = "".join(f"  {line}\n" for line in excerpt.splitlines())
        console.print(f"\n{lines}", soft_wrap=True)


def print_rows(rows: Iterable[tuple[str, str | Text]], console: Console) -> None:
    """Print labelled lines. Unlike a table's cells they never wrap, so paths can be copied."""
    for label, value in rows:
        text = redact(value) if isinstance(value, str) else value
        console.print(Text.assemble((f"{label:<10} ", "cyan"), text), soft_wrap=True)
