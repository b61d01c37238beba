"""Says what a planned target costs, and which of its architectures add no card."""

import math
import re
from collections.abc import Iterator

from rich.console import Console

from gpuwheel.checks.gpus import GPU_MODELS, running_on
from gpuwheel.model.plan import Estimate, Plan
from gpuwheel.model.target import Toolkit


def time_text(estimate: Estimate) -> str:
    """Return the estimate in words. It is rough, and so is given in whole minutes."""
    text = f"about {_minutes(estimate.seconds_in(1))} from nothing, on two cores"
    if estimate.shards == 1:
        return text
    shards = estimate.shards
    return f"{text}; about {_minutes(estimate.seconds_in(shards))} in {shards} shards"


def warn_of_late_builds(plan: Plan, within: float, console: Console) -> None:
    """Say which builds no number of shards brings within the time."""
    for key, targets in plan.builds.items():
        seconds = sum(own.seconds_in(own.shards) for own in plan.estimates_of(key))
        if seconds > within:
            text = f"{plan.label(targets[-1])} will take about {_minutes(seconds)} at best."
            console.print(text, style="yellow", soft_wrap=True)


def spare_architectures(toolkit: Toolkit) -> Iterator[str]:
    """Yield a line for each architecture whose cards all run another one's machine code."""
    # A card could also run older PTX, but only after a long compile at its first start.
    machine_code = [name for name in toolkit.architectures if re.fullmatch(r"sm_\d+", name)]
    gpus = {gpu.architecture: gpu for gpu in GPU_MODELS}
    for name in (name for name in machine_code if name in gpus):
        # Code that runs on this architecture's own cards also runs on all the later ones.
        for older in running_on(gpus[name], set(machine_code) - {name})[:1]:
            yield f"{name} adds no card beside {older}, though its own code may be faster"


def _minutes(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes} min"
