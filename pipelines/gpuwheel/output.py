"""The folder that receives wheels and records."""

from pathlib import Path

from gpuwheel.engines.store import temporary_file, write_atomically
from gpuwheel.errors import UsageError
from gpuwheel.network import redact
from gpuwheel.record import BuildRecord


def require_writable(folder: Path, role: str, hint: str) -> None:
    """Make a folder and write to it, so that a long build cannot fail on that at its end."""
    try:
        with temporary_file(folder):
            pass
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"Cannot write to the {role} {folder}: {cause}.", hint) from None


def write_record(record: BuildRecord, output: Path) -> None:
    """Write a record, in place of any that an earlier failure of the same target left."""
    text = redact(record.model_dump_json(indent=1))
    write_atomically(output / record.file_name, f"{text}\n".encode())
    if record.status == "passed":
        (output / record.failure_file_name).unlink(missing_ok=True)
