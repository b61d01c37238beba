"""Finds the one target that a single stage is to run for."""

from packaging.utils import canonicalize_name

from gpuwheel.errors import UsageError, suggest
from gpuwheel.model.plan import Plan
from gpuwheel.model.target import Target
from gpuwheel.pipeline import STAGES, stages_of
from gpuwheel.planning.prebuilt import PrebuiltWheel


def target_named(plan: Plan, stage: str, package: str | None = None) -> Target:
    """Return the target of a package, or else the plan's last. It must have the stage."""
    _require_one_build(plan)
    targets = {target.package: target for target in plan.targets}
    if package and (package := canonicalize_name(package.strip())) not in targets:
        raise UsageError(f"There is no package '{package}'.", suggest(package, targets))
    target = targets[package] if package else plan.targets[-1]
    require_stage(plan, target, stage)
    return target


def target_of(plan: Plan, stage: str, prebuilt: PrebuiltWheel | None) -> Target:
    """Return the target that a wheel belongs to, or with no wheel the plan's last."""
    if not prebuilt:
        return target_named(plan, stage)
    _require_one_build(plan)
    # It is repair that gives a wheel its suffix.
    is_repaired = STAGES.index(stage) > STAGES.index("repair")
    targets = {own.distribution if is_repaired else own.package: own for own in plan.targets}
    if prebuilt.package not in targets:
        raise UsageError(
            f"{prebuilt.name} is no wheel of {plan.headline[0]}.",
            f"The {stage} stage takes {' or '.join(targets)}. Give the wheel's own project as the"
            " source.",
        )
    require_stage(plan, targets[prebuilt.package], stage)
    return targets[prebuilt.package]


def require_stage(plan: Plan, target: Target, stage: str) -> None:
    """Refuse a stage that a build of the target does not have."""
    if stage in stages_of(plan.part(target), target):
        return
    if stage == "sdist":
        raise UsageError(f"{target.package} has no sdist stage.", "Add --sdist.")
    raise UsageError(
        f"{target.package} has no ggml, and so no {stage} stage.", "Try the wheel stage."
    )


def _require_one_build(plan: Plan) -> None:
    if len(plan.builds) > 1:
        raise UsageError(
            f"There are {len(plan.targets)} targets, and this works on one.",
            "Give one --backend and --platform.",
        )
