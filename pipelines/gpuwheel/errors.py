"""Every failure that gpuwheel expects. The library raises these, and the CLI prints them."""

import difflib
from collections.abc import Iterable, Sequence


class GpuwheelError(Exception):
    """Work that failed: `message` says what happened and why, `hint` what to do next."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(GpuwheelError):
    """The arguments, the config or the source cannot be built as given."""

    exit_code = 2


class DownloadError(GpuwheelError):
    """A server could not be reached, or refused."""


class RefusedError(DownloadError):
    """A server has answered with a status that asking again would not change."""

    def __init__(self, message: str, hint: str, status: int) -> None:
        super().__init__(message, hint)
        self.status = status


class HashMismatchError(GpuwheelError):
    """A file is not the one that its hash names."""

    def __init__(self, name: str, expected: str, actual: str) -> None:
        super().__init__(
            f"{name} has the wrong sha256: expected {expected}, got {actual}.",
            "If you wrote that hash, check it. Otherwise the server or mirror holds another file.",
        )


class EngineError(GpuwheelError):
    """The engine cannot work on this machine."""


class SignalError(Exception):
    """A signal has ended a command's work."""

    def __init__(self, number: int) -> None:
        self.number = number


def no_images(image: str) -> UsageError:
    """Return the error for an engine that is asked to use an OCI image, and cannot."""
    return UsageError(
        f"Only the dagger engine can build in an image, such as {image}.",
        "Add --engine dagger, or remove `image` from the config.",
    )


def raise_together(errors: Sequence[UsageError]) -> None:
    """Raise one error that reports all of these, so that a user mends them in one go."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        lines = (f"\n  - {error.message} {error.hint}" for error in errors)
        raise UsageError(f"{len(errors)} settings cannot be used:{''.join(lines)}")


def system_error(error: OSError) -> GpuwheelError:
    """Put a refusal of the system's, such as a full disk, in our form."""
    place = f": {error.filename}" if error.filename else ""
    return GpuwheelError(f"{error.strerror or error}{place}.")


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a hint that names the choice nearest to `word`, and all the choices."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Choose from: {', '.join(choices)}."
