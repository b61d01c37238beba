"""Tries a request again after a transient error, and waits for as long as its server asks."""

import datetime
import email.utils
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import httpx

from gpuwheel.base.network import NETWORK_HINT, redact
from gpuwheel.engines.protocol import SILENT, Monitor
from gpuwheel.errors import DownloadError, RefusedError

_PAUSES = (0.5, 2.0)
#: The pauses for a server that throttles, where it names no longer one.
_PATIENT_PAUSES = (1.0, 5.0, 15.0, 30.0, 60.0, 120.0)
_LONGEST_WAIT = 900
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}

T = TypeVar("T")


async def with_retries(
    url: str,
    attempt: Callable[[], Awaitable[T]],
    monitor: Monitor = SILENT,
    *,
    throttles: bool = False,
    reached: Callable[[], int] = int,
) -> T:
    """Return the first result of `attempt`. The count of failures restarts when `reached` grows.

    `throttles` says that the server turns clients away without always saying so.
    """
    failures = furthest = 0
    while True:
        asked, hint = None, NETWORK_HINT
        try:
            return await attempt()
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            cause = f"the server answered {status}"
            if status not in _TRANSIENT_STATUSES:
                message = redact(f"Could not download {url}: {cause}.")
                raise RefusedError(message, hint, status) from None
            asked = seconds_asked(error.response.headers.get("Retry-After", ""))
            is_throttled = throttles or status == 429 or asked is not None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # A server that has sent nothing may be out of reach, which no pause will change.
            cause, is_throttled = str(error) or type(error).__name__, throttles and reached() > 0
        if reached() > furthest:
            failures, furthest = 0, reached()
        pauses = _PATIENT_PAUSES if is_throttled else _PAUSES
        if asked and asked > _LONGEST_WAIT:
            cause += f", and asks for a pause of {asked / 60:.0f} minutes"
            hint = "Run this again later. The files that have arrived are kept."
            break
        if failures >= len(pauses):
            break
        pause = max(pauses[failures], asked or 0)
        if is_throttled:
            monitor.waiting(
                f"{httpx.URL(url).host} limits downloads, so the next is in {pause:.0f} s"
            )
        await anyio.sleep(pause)
        failures += 1
    raise DownloadError(redact(f"Could not download {url}: {cause.rstrip('.')}."), hint)


def seconds_asked(retry_after: str) -> float | None:
    """Return the pause that a Retry-After header asks for, as a number of seconds or as a date."""
    try:
        if retry_after.strip().isdecimal():
            return float(retry_after)
        when = email.utils.parsedate_to_datetime(retry_after)
        left = when.replace(tzinfo=when.tzinfo or datetime.UTC) - datetime.datetime.now(
            datetime.UTC
        )
    except (ValueError, OverflowError):
        return None
    return max(0.0, left.total_seconds())
