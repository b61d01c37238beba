"""Lists every rule and applies the rules to a wheel. Each module here has the rules of a topic."""

import itertools
from collections.abc import Collection, Iterable

from gpuwheel.checks.rule import Finding, Rule, Subject
from gpuwheel.checks.rules import archive, devices, libraries, platforms, torch, waste
from gpuwheel.checks.wheel import Wheel
from gpuwheel.errors import UsageError, suggest

RULES: dict[str, Rule] = {
    rule.name: rule
    for topic in (archive, platforms, libraries, torch, devices, waste)
    for rule in topic.RULES
}
#: At most this many findings of one rule are listed.
MAX_FINDINGS = 50
_STRUCTURE = {"identity", "record", "missing-library", "duplicate-library", "builder-path"}


def apply_rules(subject: Subject, ignore: Collection[str] = ()) -> list[Finding]:
    """Return the findings of every rule that is not ignored, errors first."""
    findings = [
        Finding(rule=name, **violation._asdict(), effect=rule.effect, fix=rule.fix)  # type: ignore[typeddict-item]
        for name, rule in RULES.items()
        if name not in ignore
        for violation in itertools.islice(
            sorted(rule.find(subject), key=lambda violation: violation.severity), MAX_FINDINGS
        )
    ]
    return sorted(findings, key=lambda finding: finding["severity"])


def check_wheel(wheel: Wheel, outside: Collection[str]) -> list[Finding]:
    """Apply only the rules about a repaired wheel's structure.

    `outside` names the libraries that the user's machine provides.
    """
    return apply_rules(Subject(wheel, {}, outside), RULES.keys() - _STRUCTURE)


def require_rules(names: Iterable[str]) -> None:
    """Raise UsageError for a name that no rule has."""
    for name in names:
        if name not in RULES:
            raise UsageError(f"There is no rule '{name}' to ignore.", suggest(name, RULES))
