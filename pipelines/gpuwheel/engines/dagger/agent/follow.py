"""Prints the events that a running agent has written past an offset, once there are any."""

import sys
import time
from pathlib import Path

from gpuwheel.engines.dagger.agent.places import SHARED

_PATIENCE = 60


def main(name: str, offset: int) -> None:
    """Wait for a while. The client cancels this when the other agent is done."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            with Path(SHARED, f"{name}.events").open("rb") as file:
                file.seek(offset)
                text = file.read()
        except FileNotFoundError:
            text = b""
        if whole := text[: text.rfind(b"\n") + 1]:
            sys.stdout.buffer.write(whole)
            return
        time.sleep(0.2)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
