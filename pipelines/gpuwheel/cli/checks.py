"""`gpuwheel check`, and its results as text, as JSON data and as Markdown."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from gpuwheel import api
from gpuwheel.base.formatting import escaped, printable, row, size
from gpuwheel.checks.profile import Profile
from gpuwheel.cli.running import err, out, print_json, run
from gpuwheel.cli.summary import print_error
from gpuwheel.commands.check import CheckedWheel
from gpuwheel.config.schema import Config
from gpuwheel.errors import UsageError
from gpuwheel.runner.reporter import Reporter

_COLOURS = {"error": "bold red", "warning": "yellow"}
_VERDICTS = {
    "yes": "is covered",
    "partly": "is partly covered",
    "no": "is not covered",
    "unknown": "has unknown coverage",
}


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
    if json and markdown:
        raise UsageError("Both --json and --markdown were given.", "Give one of them.")
    table = {"ignore": ignore} | ({"strict": True} if strict else {})
    options = Config.parse({"check": table, "torch": torch}, "the options")

    async def work(reporter: Reporter) -> list[CheckedWheel]:
        return await api.check(
            wheels, options, gpus=gpu, cpu=not no_cpu_scan, config_file=config, reporter=reporter
        )

    checked = run(work, verbose=False)
    if json:
        print_json(as_data(checked))
    elif markdown:
        print(as_markdown(checked))
    else:
        print_checks(checked, out)
    codes = [print_error(UsageError(wheel.refusal), err) for wheel in checked if wheel.refusal]
    return max([*codes, int(not all(wheel.passed for wheel in checked))])


def print_checks(wheels: Sequence[CheckedWheel], console: Console) -> None:
    """Print each wheel's profile and findings."""

    def line(label: str, text: str, style: str = "cyan") -> None:
        console.print(Text.assemble((f"  {label:<9}", style), printable(text)), soft_wrap=True)

    for wheel in (wheel for wheel in wheels if wheel.profile):
        console.print(printable(wheel.name), style="bold", soft_wrap=True)
        for label, text in _rows(wheel):
            line(label, text)
        for (rule, severity), group in itertools.groupby(
            wheel.findings, lambda finding: (finding.rule, finding.severity)
        ):
            console.print()
            line(severity, f"[{rule}]", _COLOURS[severity])
            for finding in (findings := list(group)):
                line("", f"{finding.file}: {finding.message}")
            line("  effect", findings[0].effect or "", "dim")
            line("  fix", findings[0].fix or "", "dim")
        console.print()
    console.print(_totals(wheels))


def as_markdown(wheels: Sequence[CheckedWheel]) -> str:
    """Return each wheel's profile and findings as GitHub's Markdown."""
    lines = []
    for wheel in wheels:
        lines += [f"### {escaped(wheel.name)}", ""]
        lines += [f"- **{label}:** {escaped(text)}" for label, text in _rows(wheel)]
        if wheel.findings:
            lines += [
                "",
                "| severity | rule | file | finding | a user sees | fix |",
                "|---" * 6 + "|",
            ]
        for finding in wheel.findings:
            cells = (
                finding.severity,
                finding.rule,
                finding.file,
                finding.message,
                finding.effect,
                finding.fix,
            )
            lines.append(row(cell or "" for cell in cells))
        lines.append("")
    return "\n".join([*lines, _totals(wheels)])


def as_data(wheels: Sequence[CheckedWheel]) -> dict[str, Any]:
    """Return each wheel's profile and findings as data for JSON."""
    return {
        "check_version": 1,
        "findings": [
            {**finding.model_dump(), "wheel": wheel.name}
            for wheel in wheels
            for finding in wheel.findings
        ],
        "wheels": [wheel.model_dump(mode="json", exclude={"findings"}) for wheel in wheels],
    }


def _rows(wheel: CheckedWheel) -> Iterator[tuple[str, str]]:
    if not (profile := wheel.profile):
        yield "refused", wheel.refusal or ""
        return
    yield from _backend_rows(profile)
    if profile.system:
        yield "system", f"{', '.join(profile.system)}, or later"
    if profile.cpu:
        yield "cpu", "any x86-64" if profile.cpu == "basic" else f"x86-64 with {profile.cpu}"
    if profile.needs:
        yield "needs", ", ".join(profile.needs)
    if profile.needs_packages:
        yield "from pip", ", ".join(profile.needs_packages)
    kinds = ", ".join(f"{size(count)} {kind}" for kind, count in profile.unpacked.items())
    yield "size", f"{size(wheel.size)}; unpacked, {kinds}"
    yield "largest", ", ".join(f"{path} ({size(count)})" for path, count in profile.largest.items())
    for gpu in wheel.cards:
        name = (
            gpu.architecture if gpu.card == gpu.architecture else f"{gpu.architecture}, {gpu.card},"
        )
        yield "gpu", f"{name} {_VERDICTS[gpu.covered]}: {gpu.reason}"


def _backend_rows(profile: Profile) -> Iterator[tuple[str, str]]:
    if not (profile.backends or profile.interfaces):
        yield "backend", "cpu: it has no GPU code"
    for interface in profile.interfaces:
        yield "backend", f"{interface}: the GPU's driver compiles its kernels at run time"
    for backend in profile.backends:
        parts = (
            [f"{', '.join(backend.architectures)} in {_counted(backend.modules, 'module')}"]
            if backend.modules
            else []
        )
        parts += ["compiles kernels at run time"] if backend.compiles_at_run_time else []
        yield "backend", f"{backend.name}: {'; '.join(parts) or 'only calls the runtime'}"
        if backend.cards:
            yield "cards", ", ".join(backend.cards)
        if backend.cards_by_ptx:
            yield "by PTX", ", ".join(backend.cards_by_ptx)
        if backend.driver:
            yield "driver", backend.driver


def _totals(wheels: Sequence[CheckedWheel]) -> str:
    severities: list[str] = [finding.severity for wheel in wheels for finding in wheel.findings]
    counts = {"wheel": sum(not wheel.refusal for wheel in wheels)}
    counts |= {name: severities.count(name) for name in _COLOURS}
    words = [_counted(count, name) for name, count in counts.items()]
    return f"{words[0]} checked: {words[1]}, {words[2]}."


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
