"""Holds the wheels of a split release against each other, and puts them in the order to upload."""

from collections.abc import Collection, Sequence

from gpuwheel.errors import UsageError
from gpuwheel.publishing.distributions import BuiltWheel


def bases_last(wheels: Sequence[BuiltWheel]) -> list[BuiltWheel]:
    """An extra fails to install until its plugin is there, so a base wheel goes up after those."""
    return sorted(wheels, key=lambda wheel: bool(plugins_of(wheel)))


def plugins_of(wheel: BuiltWheel) -> Collection[str]:
    """Return the distributions that a base wheel's extras require."""
    return wheel.record.target.extras.values() if wheel.record else ()


def require_matching(wheels: Sequence[BuiltWheel]) -> None:
    """Reject a plugin that was tested with other bytes than its base has, or that shares a file."""
    hashes = {wheel.name: wheel.sha256 for wheel in wheels}
    owners: dict[tuple[object, ...], str] = {}
    for wheel in wheels:
        if not (wheel.record and (target := wheel.record.target).extends):
            continue
        for base in wheel.record.siblings:
            if hashes.get(base.name, base.sha256) != base.sha256:
                raise UsageError(
                    f"{wheel.name} was tested with another {base.name} than this one.",
                    "Build all the backends from the same commit and config.",
                )
        for path in wheel.contents.members:
            place = target.extends, wheel.version, target.tag, path
            if (other := owners.setdefault(place, wheel.project)) != wheel.project:
                raise UsageError(
                    f"Both {other} and {wheel.project} hold {path}, so removing either would break"
                    " the other.",
                    "Have the base wheel hold that library, with repair.include.",
                )


def absent_partners(wheels: Sequence[BuiltWheel]) -> list[tuple[BuiltWheel, str]]:
    """Return each wheel with a distribution that it is pinned to, and that is not among them."""
    present = {(wheel.project, wheel.version) for wheel in wheels}
    return [
        (wheel, name)
        for wheel in wheels
        if wheel.record
        for name in filter(None, [*plugins_of(wheel), wheel.record.target.extends])
        if (name, wheel.version) not in present
    ]
