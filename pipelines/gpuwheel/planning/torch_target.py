"""Changes a planned target into one that is built against a torch, and named after it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpuwheel.backends import find_backend
from gpuwheel.config.schema import Config
from gpuwheel.config.torch import filled_label
from gpuwheel.engines.protocol import Monitor
from gpuwheel.errors import UsageError
from gpuwheel.locks.pythons import DEFAULT_PYTHON
from gpuwheel.model.target import Target, Toolkit
from gpuwheel.planning.torch_pairs import TorchPair


def named_after(target: Target, pair: TorchPair, config: Config) -> Target:
    """Return the target with the release of torch in its wheels' names."""
    torch, (name, toolkit) = pair.torch, pair.spec
    if torch.stable_abi:
        return target
    label = filled_label(
        config.torch_label, find_backend(name).label(toolkit), toolkit, torch.release
    )
    suffix = "-".join(filter(None, [target.suffix, pair.word.replace(".", "-")]))
    changes = {
        "local_version": target.local_version and label,
        "suffix": suffix if config.suffix is True else target.suffix,
    }
    return target.model_copy(update=changes)


def built_against(target: Target, pair: TorchPair, monitor: Monitor) -> Target:
    """Return the target with torch beside each Python. It keeps only those that torch has."""
    pythons = tuple(python for python in target.pythons if python in pair.torch.wheels)
    if lacking := [python for python in target.pythons if python not in pythons]:
        monitor.notice(f"torch {pair.torch.release} has no wheel for Python {' or '.join(lacking)}")
    kept = {*pythons, DEFAULT_PYTHON}.intersection(target.environments, pair.torch.wheels)
    others = {name: own for name, own in target.environments.items() if name not in target.pythons}
    changes = {
        "torch": pair.torch,
        "pythons": pythons,
        "environments": others
        | {name: pair.torch.beside(name, target.environments[name]) for name in sorted(kept)},
        "toolkits": tuple(map(_with_any_minor_version, target.toolkits)),
    }
    return target.model_copy(update=changes)


def no_python(pairs: Sequence[TorchPair]) -> UsageError:
    """Return the error for releases of torch that have none of the chosen Pythons."""
    have = {pair.torch.release: ", ".join(pair.torch.wheels) for pair in pairs}
    return UsageError(
        f"torch {' or '.join(have)} has no wheel for any of the chosen Pythons.",
        " ".join(f"torch {release} has {pythons}." for release, pythons in have.items()),
    )


def _with_any_minor_version(toolkit: Toolkit) -> Toolkit:
    """torch pins the vendor's packages exactly, so the wheel asks only for their major version."""
    runtimes = tuple(
        replace(runtime, requirement=re.sub(r"(>=\d+)\.\d+", r"\1", runtime.requirement))
        if runtime.requirement
        else runtime
        for runtime in toolkit.runtimes
    )
    return toolkit.model_copy(update={"runtimes": runtimes})
