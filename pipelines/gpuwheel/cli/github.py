"""Reports a build to GitHub Actions: a group for each step's log, annotations and a summary."""

import collections
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console

from gpuwheel.base.credentials import redact
from gpuwheel.base.formatting import duration, escaped, printable, row, size
from gpuwheel.errors import GpuwheelError
from gpuwheel.installing.labels import EXPERIMENTAL
from gpuwheel.model.record import BuildRecord, Failure
from gpuwheel.publishing.descriptions import verdict

#: A group shows at most this many of a log's last lines.
GROUP_LINES = 2000
_ERROR_LOCATION = re.compile(r"(?:CMake Error at )?([^\s:()][^:()\n]*)[:(](\d+)")


def is_running() -> bool:
    """Tell whether this is a job of GitHub Actions."""
    return os.environ.get("GITHUB_ACTIONS") == "true"


@contextmanager
def as_text(console: Console) -> Iterator[None]:
    """Keep GitHub from reading any line that is printed in this block as a workflow command."""
    if not is_running():
        yield
        return
    _command(console, "stop-commands", word := secrets.token_hex(16))
    try:
        yield
    finally:
        _command(console, word, "")


@contextmanager
def group(console: Console, title: str) -> Iterator[collections.deque[str]]:
    """Collect a step's lines and print them when it ends, since groups cannot overlap."""
    lines = collections.deque[str](maxlen=GROUP_LINES)
    try:
        yield lines
    finally:
        if lines:
            _command(console, "group", title)
            with as_text(console):
                console.out("\n".join(lines))
            _command(console, "endgroup", "")


def report(records: Sequence[BuildRecord], console: Console) -> None:
    """Annotate each failure and warning, and add to the job's summary."""
    for record in records:
        title = _title(record)
        if failure := record.failure:
            text = "\n".join(filter(None, [failure.message, failure.excerpt, failure.hint]))
            _command(console, "error", text, title=title, **_error_location(record, failure))
        findings = (finding for wheel in record.wheels for finding in wheel.findings)
        for finding in dict.fromkeys(findings):
            if finding.severity == "warning":
                text = f"{finding.file}: {finding.message} [{finding.rule}]"
                _command(console, "warning", text, title=title)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write("\n".join(_summary(records)) + "\n")


def annotate(error: GpuwheelError, console: Console) -> None:
    """Show an error that is in no build record on the job's page, when running in Actions."""
    if is_running():
        _command(console, "error", f"{error.message}\n{error.hint}".strip(), title="gpuwheel")


def _summary(records: Sequence[BuildRecord]) -> Iterable[str]:
    head = ("target", "result", "wheel", "size", "smoke test", "time")
    yield from ("### gpuwheel", "", row(head), "|---" * len(head) + "|")
    for record in records:
        target = _title(record)
        time = duration(sum(stage.seconds for stage in record.stages))
        if record.failure:
            yield row([target, f"{record.status} in {record.failure.stage}", "", "", "", time])
        for wheel in record.wheels if record.status == "passed" else ():
            doubts = [EXPERIMENTAL] * record.is_experimental(wheel)
            smoke = "; ".join([*map(verdict, wheel.verdicts), *doubts])
            yield row([target, record.status, wheel.name, size(wheel.size), smoke, time])
    for record in records:
        if failure := record.failure:
            text = escaped(redact(f"{failure.message} {failure.hint}"))
            yield from ("", f"**{escaped(record.target.backend)}:** {text}", "")
            repeat = [f"gpuwheel reproduce {record.file_name}"] if failure.step else []
            lines = [*redact(failure.excerpt).splitlines(), *repeat]
            yield from (f"    {printable(line)}" for line in lines)


def _title(record: BuildRecord) -> str:
    return f"{record.target.package} for {' on '.join(record.target.job)}"


def _error_location(record: BuildRecord, failure: Failure) -> dict[str, str]:
    """Return the file and line of a compiler's error, if the file is one of the repository's."""
    if record.source.kind != "folder" or not (match := _ERROR_LOCATION.match(failure.excerpt)):
        return {}
    top = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
    file = Path(os.path.normpath(Path(record.source.name, match[1])))
    if not (file.is_relative_to(top) and file.is_file()):
        return {}
    return {"file": file.relative_to(top).as_posix(), "line": match[2]}


def _command(console: Console, name: str, text: str, **properties: str) -> None:
    def quoted(value: str, letters: str) -> str:
        return re.sub(f"[{letters}]", lambda match: f"%{ord(match[0]):02X}", redact(value))

    in_text, in_properties = "%\r\n", "%\r\n:,"
    listed = ",".join(f"{key}={quoted(value, in_properties)}" for key, value in properties.items())
    head = f"{name} {listed}" if listed else name
    console.out(f"::{head}::{quoted(text, in_text)}")
