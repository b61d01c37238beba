"""A time at which a build stops by itself, so that the work done so far can be saved."""

import math
import re

import anyio

from gpuwheel.errors import GpuwheelError, UsageError

_UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,6}(?:\.\d+)?) *(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"


class DeadlineError(GpuwheelError):
    """The deadline has passed. The exit code is EX_TEMPFAIL, which means "try again"."""

    exit_code = 75

    def __init__(self) -> None:
        super().__init__(
            "The deadline has passed.",
            "What has compiled is in the cache. With that cache, the same command goes on.",
        )


def deadline_after(duration: float | str | None) -> float:
    """Return the time on anyio's clock after `duration`: seconds, or text such as `5h30m`."""
    if duration is None:
        return math.inf
    return seconds_in(duration, "The deadline") + anyio.current_time()


def seconds_in(duration: float | str, subject: str) -> float:
    """Read a length of time. An error starts with `subject`."""
    if not isinstance(duration, str):
        return duration
    if not re.fullmatch(f"(?:{_PART})+", text := " ".join(duration.lower().split())):
        raise UsageError(
            f"{subject} '{duration}' is not a length of time with its unit.",
            "Write it as 5h30m, 330m or 90s.",
        )
    return sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, text))
