"""The wheels of a run's earlier packages, which later packages may require."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuwheel.errors import GpuwheelError, UsageError
from gpuwheel.locks.pythons import installs
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import LocalWheels, RepairedWheel
from gpuwheel.programs.pip.stand_ins import StandIn

_ONLY_FOR_AN_EXTRA = re.compile(r"""; *extra *== *["'][\w.-]+["']$""")


class NoWheelError(GpuwheelError):
    """A package needs an earlier one that has given no wheel."""


async def build_in_order(
    targets: Iterable[Target],
    build: Callable[[Target, LocalWheels], Awaitable[Sequence[RepairedWheel]]],
) -> LocalWheels:
    """Build one package after another, each with the wheels of those before it."""
    wheels: LocalWheels = {}
    for target in targets:
        wheels = {**wheels, **known_as(target.package, target.suffix, await build(target, wheels))}
    return wheels


def known_as(package: str, suffix: str | None, wheels: Sequence[RepairedWheel]) -> LocalWheels:
    """Return a package's wheels under its own name, and under the one that its suffix gives it."""
    built = {project_name(wheel.record.name.partition("-")[0]) for wheel in wheels}
    plain = {name.removesuffix(f"-{suffix}") for name in built}
    return dict.fromkeys({package, *built, *plain}, wheels)


def project_name(requirement: str) -> str:
    """Return the normalised name that a requirement starts with."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement)[0])


def wheel_for(python: str, wheels: Iterable[RepairedWheel]) -> RepairedWheel | None:
    """Return the first of a package's wheels that a Python can install."""
    return next((wheel for wheel in wheels if installs(python, wheel.record.tags)), None)


def base_wheel(name: str, local_wheels: LocalWheels, python: str) -> RepairedWheel:
    """Return the base wheel that a plugin extends on one Python."""
    return _satisfying(Requirement(name), local_wheels.get(name, ()), python)


def split_requirements(
    requirements: Iterable[str], local_wheels: LocalWheels, python: str, markers: Mapping[str, str]
) -> tuple[list[str], list[RepairedWheel]]:
    """Return the requirements that an index must provide, and the local wheels for the rest."""
    version = python.rstrip("t")
    facts = {**markers, "python_version": version, "python_full_version": f"{version}.99"}

    def applies(requirement: Requirement, extra: str) -> bool:
        return not requirement.marker or requirement.marker.evaluate(facts | {"extra": extra})

    pending, outside, used, seen = list(requirements), [], {}, set()
    for text in pending:
        if (name := project_name(text)) not in local_wheels:
            # If only extras' requirements are left, no index has to be asked at all.
            outside += [] if _ONLY_FOR_AN_EXTRA.search(text) else [text]
        elif applies(asked := Requirement(text), ""):
            wheel = _satisfying(asked, local_wheels[name], python)
            used[wheel.record.name] = wheel
            for extra in sorted({"", *asked.extras}):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    needs = map(Requirement, wheel.requires)
                    pending += [_unconditional(need) for need in needs if applies(need, extra)]
    return outside, list(used.values())


def stand_ins(local_wheels: LocalWheels, python: str, *, exact: bool) -> list[StandIn]:
    """Return what pip must know of the local wheels, in case a package from an index needs one.

    Unless they are `exact`, they leave out what changes with each commit or backend: the dev and
    local parts of a version. The step that resolves the requirements then stays cached.
    """

    def loosened(text: str) -> str:
        if (name := project_name(text)) not in local_wheels:
            return text
        # `split_requirements` compares the versions of local wheels with each other.
        requirement = Requirement(text)
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        return f"{name}{extras}; {requirement.marker}" if requirement.marker else name + extras

    found: list[StandIn] = []
    for name, wheels in sorted(local_wheels.items()):
        if wheel := wheel_for(python, wheels):
            version = wheel.record.version
            release = Version(version).public.partition(".dev")[0]
            requires = list(map(loosened, wheel.requires))
            found.append(
                {"name": name, "version": version if exact else release, "requires": requires}
            )
    return found


def _unconditional(requirement: Requirement) -> str:
    requirement.marker = None
    return str(requirement)


def _satisfying(asked: Requirement, wheels: Sequence[RepairedWheel], python: str) -> RepairedWheel:
    if not wheels:
        raise NoWheelError(f"It needs {asked.name}, whose build has failed.", "Correct that first.")
    if not (wheel := wheel_for(python, wheels)):
        raise UsageError(
            f"It needs {asked.name} on Python {python}, for which that is not built.",
            "Give both packages the same `python`.",
        )
    if not asked.specifier.contains(wheel.record.version, prereleases=True):
        raise UsageError(
            f"It needs {asked.name}{asked.specifier}, but this run built {wheel.record.version}.",
            "Make the two agree.",
        )
    return wheel
