"""Gives a target the pins that the project's `pylock.toml` has for it."""

from gpuwheel.engines.protocol import Monitor
from gpuwheel.locks.python import Pins, group_name
from gpuwheel.locks.pythons import DEFAULT_PYTHON
from gpuwheel.model.target import Target


def with_pins(target: Target, pins: Pins, monitor: Monitor) -> Target:
    """Return the target with the files that each of its requirements steps may fetch."""
    test = f"smoke torch {target.torch.release}" if target.torch else "smoke"
    steps = [
        (f"{step} requirements {python}", group_name(target.package, target.key, purpose, python))
        for python in dict.fromkeys([*target.pythons, DEFAULT_PYTHON])
        for step, purpose in (
            ("build", "build"),
            ("sdist", "build"),
            ("deps", "deps"),
            (test, "test"),
        )
    ]
    own = {step: pins[group] for step, group in steps if group in pins}
    if pins and (
        lacking := [name for name in target.pythons if f"build requirements {name}" not in own]
    ):
        what = f"{' '.join(target.key.words.values())} on Python {' and '.join(lacking)}"
        monitor.notice(f"pylock.toml pins no requirements for {what}; `gpuwheel lock` adds them")
    return target.model_copy(update={"pins": own}) if own else target
