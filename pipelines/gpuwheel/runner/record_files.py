"""Writes build records into the output folder, and finds and reads them there."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import ValidationError

from gpuwheel.base import machine
from gpuwheel.base.hidden_urls import redacted
from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.store import Store, entry_of, write_atomically
from gpuwheel.errors import UsageError
from gpuwheel.model.record import BuildRecord, SmokeResult, WheelRecord
from gpuwheel.runner.wheel_failures import (
    Failures,
    Retest,
    read_failures,
    with_failures,
    write_failures,
)

MAX_RECORD_BYTES = 16 << 20


class Listing(NamedTuple):
    """A wheel's entry in a build record, with that record and its file."""

    path: Path
    record: BuildRecord
    wheel: WheelRecord


def write_record(record: BuildRecord, output: Path) -> BuildRecord:
    """Write a record, and return it with all that earlier runs found out about the same bytes.

    One that has passed replaces the record of the same target's last failure.
    """
    path, last_failure = output / record.file_name, output / record.failure_file_name
    with _lock(output):
        for _, old in _readable([path, last_failure]):
            for wheel in old.wheels:
                _keep_failures(output, wheel, Failures.recorded(old, wheel))
        known = [_spread(output, wheel, Retest.of_build(record, wheel)) for wheel in record.wheels]
        if record.status == "passed":
            record = record.model_copy(update={"wheels": tuple(known)})
            _set_other_wheels_aside(path, record)
        _write(record, path)
        if record.status == "passed":
            last_failure.unlink(missing_ok=True)
    return record


def with_log_beside(record: BuildRecord, output: Path) -> BuildRecord:
    """Copy a failure's log into the output folder, for a reader who cannot reach the cache."""
    if not (record.failure and record.failure.log):
        return record
    log = shutil.copyfile(record.failure.log, (output / record.file_name).with_suffix(".log"))
    return record.model_copy(
        update={"failure": record.failure.model_copy(update={"log": str(log)})}
    )


def read_record(path: Path) -> BuildRecord:
    """Read a record that a user names."""
    hint = "Give a .record.json file from a build's output folder."
    if not path.is_file():
        raise UsageError(f"The record {path} is no file.", hint)
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise UsageError(
            f"{path} is larger than {MAX_RECORD_BYTES >> 20} MiB, so it is no record.", hint
        )
    try:
        return BuildRecord.model_validate(json.loads(path.read_bytes()))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if error["type"] == "extra_forbidden" or error["loc"] == ("record_version",):
            hint = "If a later gpuwheel wrote it, upgrade this one."
        place = ".".join(map(str, error["loc"]))
        cause = f"{place}: {error['msg']}" if place else "it is not one JSON object"
    except (ValueError, RecursionError):
        cause = "it is not JSON"
    raise UsageError(f"{path} is not a build record ({cause}).", hint)


def is_record(path: Path) -> bool:
    """Tell by its name whether a file is a build record."""
    # macOS writes a hidden ._NAME beside each file that it copies to another system's disk.
    return path.match("[!.]*.record.json") and path.is_file()


def records_in(folder: Path, prefix: str = "") -> Iterator[tuple[Path, BuildRecord]]:
    """Read the records in a folder whose names start with `prefix`, in the order of their names."""
    paths = filter(is_record, sorted(folder.glob(f"{prefix}*")))
    return ((path, read_record(path)) for path in paths)


def listings_of(sha256: str, records: Iterable[tuple[Path, BuildRecord]]) -> Iterator[Listing]:
    """Return each entry for the wheel that has these very bytes."""
    for path, record in records:
        yield from (
            Listing(path, record, wheel) for wheel in record.wheels if wheel.sha256 == sha256
        )


def passed_listing(wheel: Path) -> Listing:
    """Return a wheel's entry in the record of the build that delivered it, which lies beside it."""
    if not wheel.is_file():
        raise UsageError(f"The wheel {wheel} is no file.", "Give a .whl file.")
    for listing in listings_of(entry_of(wheel.resolve()).value, records_in(wheel.parent)):
        if listing.record.status == "passed":
            return listing
    raise UsageError(f"{wheel.name} has no build record beside it.", "Leave out --record.")


def add_results(wheel: Path, results: Sequence[SmokeResult]) -> None:
    """Add later smoke tests to a wheel's record."""
    listing = passed_listing(wheel)
    with _lock(wheel.parent):
        _spread(wheel.parent, listing.wheel, Retest.of_smoke(results))


def _lock(folder: Path) -> FileLock:
    """Keep two runs that change the same folder's records from losing each other's results."""
    locks = Store(machine.cache_folder()).root / "locks"
    return FileLock(locks / digest_of("records", str(folder.resolve())))


def _spread(folder: Path, wheel: WheelRecord, retest: Retest) -> WheelRecord:
    """Add a run's results to every file that is about a wheel's bytes. Return its whole entry."""
    # Only a record that has the hash in it is parsed, so that a full folder slows no build.
    paths = filter(is_record, sorted(folder.glob("*")))
    mentioning = (path for path in paths if wheel.sha256.encode() in path.read_bytes())
    listings = list(listings_of(wheel.sha256, _readable(mentioning)))
    recorded = (Failures.recorded(listing.record, listing.wheel) for listing in listings)
    failures = _keep_failures(folder, wheel, Failures.joined(recorded), retest)
    earlier: tuple[SmokeResult, ...] = ()
    for path, record, old in listings:
        new = with_failures(_with_results(old, old.smoke, retest.smoke), failures)
        earlier = earlier or (old.smoke if record.status == "passed" else ())
        if new != old:
            wheels = tuple(new if entry is old else entry for entry in record.wheels)
            _write(record.model_copy(update={"wheels": wheels}), path)
    return with_failures(_with_results(wheel, earlier, retest.smoke), failures)


def _keep_failures(
    folder: Path, wheel: WheelRecord, recorded: Failures, retest: Retest | None = None
) -> Failures:
    """Bring the file of a wheel's failures up to date, and return those that stand."""
    retest = retest or Retest.of_smoke(())
    try:
        kept = read_failures(folder, wheel.sha256)
    except UsageError:
        # The file stays as it is, and keeps the wheel from being published.
        return retest.standing(recorded)
    if (failures := retest.standing(Failures.joined([recorded, kept]))) != kept:
        write_failures(folder, wheel, failures)
    return failures


def _readable(paths: Iterable[Path]) -> Iterator[tuple[Path, BuildRecord]]:
    """A record that is damaged must not keep a finished build from writing its own."""
    for path in dict.fromkeys(paths):
        with suppress(UsageError):
            yield path, read_record(path)


def _set_other_wheels_aside(path: Path, new: BuildRecord) -> None:
    """A build for other Pythons wrote a record of the same name, which its wheels still need."""
    for _, old in _readable([path]):
        others = {wheel.name for wheel in old.wheels} - {wheel.name for wheel in new.wheels}
        if kept := sorted(name for name in others if path.with_name(name).is_file()):
            rest = tuple(wheel for wheel in old.wheels if wheel.name in kept)
            _write(
                old.model_copy(update={"wheels": rest}),
                path.with_name(f"{kept[0].removesuffix('.whl')}.record.json"),
            )


def _with_results(
    wheel: WheelRecord, old: Sequence[SmokeResult], new: Sequence[SmokeResult]
) -> WheelRecord:
    """A result stays unless the same test has been run again. `with_failures` sees to failures."""

    def stays(known: SmokeResult) -> bool:
        test = known.test, known.python, known.backend
        again = [result for result in new if (result.test, result.python, result.backend) == test]
        if known.result == "computed":
            return all(rerun.device != known.device for rerun in again)
        return all(rerun.result == "not run" != known.result for rerun in again)

    return wheel.model_copy(update={"smoke": (*new, *filter(stays, old))})


def _write(record: BuildRecord, path: Path) -> None:
    text = json.dumps(redacted(record.model_dump(mode="json")), indent=1, ensure_ascii=False)
    write_atomically(path, f"{text}\n".encode())
