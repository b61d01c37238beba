"""Tells how long a step still has to go, from how fast its last commands have ended."""

import math
import time
from collections import deque
from collections.abc import Callable

#: The pace is that of the last five minutes, so that a run of cache hits is soon forgotten.
_WINDOW_SECONDS, _LEAST_SECONDS, _LEAST_COMMANDS = 300, 20, 4


class Pace:
    """Follows one step's count of finished commands."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._counts = clock, deque[tuple[float, int]]()

    def text(self, done: int, total: int) -> str:
        """Return the count, and the time left once there is a pace to go by."""
        now, counts = self._clock(), self._counts
        if counts and done < counts[-1][1]:
            counts.clear()  # The step has started another ninja.
        counts.append((now, done))
        while len(counts) > _LEAST_COMMANDS + 1 and now - counts[0][0] > _WINDOW_SECONDS:
            counts.popleft()
        seconds, commands = now - counts[0][0], done - counts[0][1]
        if seconds < _LEAST_SECONDS or commands < _LEAST_COMMANDS or done >= total:
            return f"{done}/{total}"
        minutes = math.ceil((total - done) * seconds / commands / 60)
        return f"{done}/{total}, about {minutes} min left"
