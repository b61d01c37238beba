"""Narrows a plan to the packages that `--package` names, and to the earlier ones that they need."""

import posixpath
import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from gpuwheel.config.schema import Config
from gpuwheel.errors import UsageError, suggest
from gpuwheel.model.plan import Plan, Project
from gpuwheel.model.target import Target
from gpuwheel.stages.local_wheels import project_name


def only_packages(plan: Plan, names: Sequence[str]) -> Plan:
    """Return the plan of the packages with these names or folders. With no name, that is all."""
    if not names:
        return plan
    chosen = {package for text in names for package in _meant(text, plan.targets)}
    kept = []
    for targets in plan.builds.values():
        needed = set(chosen)
        for target in reversed(targets):
            if needed & {target.package, target.distribution}:
                kept.append(target)
                part = plan.part(target)
                required = required_names(part.project, part.config)
                needed |= {own.package for own in targets} if required is None else required
    kept = [target for target in plan.targets if target in kept]
    return Plan.of(list(map(plan.part, kept)), kept, plan.config, plan.config_file)


def _meant(text: str, targets: Sequence[Target]) -> set[str]:
    def named(word: str) -> set[str]:
        folder = posixpath.normpath(word.strip().replace("\\", "/"))
        name = canonicalize_name(word.strip())
        by_name = {own.package for own in targets if name in {own.package, own.distribution}}
        return by_name or {own.package for own in targets if folder == (own.folder or ".")}

    if whole := named(text):  # A folder's name may have spaces and commas.
        return whole
    words = re.findall(r"[^\s,;]+", text)
    for word in (word for word in words if not named(word)):
        known = list(dict.fromkeys(target.package for target in targets))
        raise UsageError(f"None of these builds has a package '{word}'.", suggest(word, known))
    return {package for word in words for package in named(word)}


def required_names(project: Project, config: Config) -> set[str] | None:
    """Return the names that a package requires, or None if only its build can tell them."""
    if (own := project.requirements) is None:
        return None
    more = (*config.build_requires, *config.deps.requires, *config.smoke.requires)
    return set(map(project_name, (*own, *project.build_requirements, *more)))
