"""Plans a split release: one base wheel with the CPU code, and a plugin wheel for each backend."""

from collections.abc import Collection, Sequence

from gpuwheel.backends import find_backend
from gpuwheel.config.backend_spec import BackendSpec, WheelSpecs, choose
from gpuwheel.config.schema import Config
from gpuwheel.errors import UsageError
from gpuwheel.kinds.plugins import require_plugins
from gpuwheel.model.target import Target
from gpuwheel.planning.platform_matrix import included
from gpuwheel.platforms import Platform

_CPU = BackendSpec("cpu", None)
_Pairs = Sequence[tuple[Platform, WheelSpecs]]


def with_extras_listed(config: Config) -> Config:
    """Turn `split = true` into the list of the config's backends, before any option narrows them.

    Each CI job builds one backend, and all the jobs must write the same extras into the base wheel.
    """
    own = (*config.backends, *(pair.backend for pair in included(config)))
    if config.split is not True:
        backends = config.backends if own else config.split or ()
        return config.model_copy(update={"backends": backends}) if config.split else config
    if not own or "all" in own:
        raise UsageError(
            "With split = true, the config must name each backend, since each becomes an extra.",
            'Set backends = ["cuda12", "vulkan"], for example.',
        )
    return config.model_copy(update={"split": own})


def with_bases(pairs: _Pairs) -> _Pairs:
    """Put the CPU's build, which gives the base wheel, before the others of each platform."""
    bases = {platform.name: (platform, (_CPU,)) for platform, _ in pairs}
    return [*bases.values(), *(pair for pair in pairs if pair[1] != (_CPU,))]


def split_targets(
    targets: Sequence[Target], settings: Sequence[Config], locks: Collection[str]
) -> list[Target]:
    """Make each CPU target a base and each other one its plugin. `settings` are each one's own."""
    for target, config in zip(targets, settings, strict=True):
        _require_splittable(target, config, targets)
    extras = _extras(settings[0].split, locks)
    bases = {target.platform: target for target in targets if target.key.specs == (_CPU,)}
    planned = []
    for target in targets:
        if not (base := bases.get(target.platform)):
            raise UsageError(
                f"matrix.exclude rules out the CPU's wheel for {target.platform}, the base wheel.",
                "Remove that condition, or `split`.",
            )
        names = {extra: f"{base.distribution}-{extra}" for extra in extras}
        changes = {"extras": names} if target is base else _as_plugin(target, base, extras)
        planned.append(target.model_copy(update={**changes, "local_version": None}))
    return planned


def _extras(split: bool | Sequence[str], locks: Collection[str]) -> list[str]:
    assert not isinstance(split, bool)
    extras: dict[str, str] = {}
    for spec in (spec for specs in choose(split, locks) for spec in specs if spec != _CPU):
        extra = find_backend(spec.backend).suffix(spec.version)
        if (other := extras.setdefault(spec.backend, extra)) != extra:
            raise UsageError(
                f"The extras {other} and {extra} would both install ggml's one plugin for"
                f" {spec.backend}, so that removing either would break the other.",
                "Keep one of the two versions.",
            )
    if not extras:
        raise UsageError("`split` has no GPU backend to make an extra of.", "Add one to backends.")
    return sorted(extras.values())


def _as_plugin(target: Target, base: Target, extras: Collection[str]) -> dict[str, object]:
    (spec,) = target.key.specs
    if (extra := find_backend(spec.backend).suffix(spec.version)) not in extras:
        raise UsageError(
            f"The base wheel has no extra for {spec.name}, only {', '.join(extras)}.",
            "Add that backend to the config, so that every build writes the same base wheel.",
        )
    if lacking := [python for python in target.pythons if python not in base.pythons]:
        raise UsageError(
            f"The {extra} plugin is to be tested on Python {lacking[0]}, for which the base wheel"
            " is not built.",
            "Add that Python to the CPU's `python`.",
        )
    return {"extends": base.distribution, "suffix": "-".join(filter(None, [base.suffix, extra]))}


def _require_splittable(target: Target, config: Config, targets: Sequence[Target]) -> None:
    require_plugins(
        "`split`", target.ggml.found if target.ggml else None, "Use suffix = true instead."
    )
    obstacles = {
        "several packages": any(other.package != target.package for other in targets),
        f"a wheel with several backends, as {target.backend} is": len(target.kits) > 1,
        "a list of CPU levels or link modes, or an extension of torch": bool(target.variant),
        "repair.command, which would see only a part of the wheel": bool(config.repair.command),
        "local-version = true": "local_version" in config.model_fields_set and config.local_version,
    }
    for what in (what for what, applies in obstacles.items() if applies):
        raise UsageError(f"`split` does not work with {what}.", "Remove one of the two.")
