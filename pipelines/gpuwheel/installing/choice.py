"""Chooses the offer for a machine, and says why.

`publishing/templates/choice.js` does the same for the index's page. All that either knows of
wheels comes as ranks and conditions, and a test holds the two to the same words.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpuwheel.installing.conditions import Condition, Facts
from gpuwheel.installing.offers import Offer
from gpuwheel.installing.ways import (
    NO_GPU,
    ON_CPU,
    ON_REQUEST,
    UNKNOWN,
    Way,
    impossible,
    ways_of,
)


class Choice(NamedTuple):
    """The chosen offer, or None if none fits, with the reasons as sentences."""

    offer: Offer | None
    tone: Literal["good", "doubt", "bad"]
    reasons: list[str]
    uses_gpu: bool = False
    #: Of two choices for a machine with several GPUs, the lower is the better.
    rank: int = ON_REQUEST


class _Option(NamedTuple):
    offer: Offer
    way: Way
    #: Why it cannot be taken, if it cannot.
    obstacle: str
    #: The conditions whose facts are unknown.
    unchecked: list[Condition]

    @property
    def score(self) -> int:
        return self.way.rank + sum(condition.doubt for condition in self.unchecked)


def choose(
    offers: Sequence[Offer], facts: Facts, *, release: str = "", labels: Sequence[str] = ()
) -> Choice:
    """Choose among one package's offers. The user may have named a release, or some sub-indexes."""
    package, system, gpu = offers[0].package, facts["system"], facts.get("gpu", UNKNOWN)
    if reason := impossible(system, gpu):
        return Choice(None, "bad", [reason])
    asked = [
        offer
        for offer in offers
        if release in {"", offer.release} and (not labels or offer.first.label in labels)
    ]
    options = [
        _option(offer, way, facts, bool(labels))
        for offer in asked
        if system in offer.first.systems or not offer.first.systems
        for way in ways_of(offer.first.abilities, gpu)
    ]
    if not options:
        what = " ".join(filter(None, [package, release]))
        kind = "such " if labels else ""
        return Choice(None, "bad", [f"There is no {kind}wheel of {what} for {system}."])
    releases = list(dict.fromkeys(offer.release for offer in offers))

    def order(option: _Option) -> tuple[bool, bool, int, int]:
        is_early, age = (
            option.offer.first.version.is_prerelease,
            releases.index(option.offer.release),
        )
        return is_early, option.way.rank >= ON_CPU, age, option.score

    if not (usable := [option for option in options if not option.obstacle]):
        newest = min(options, key=lambda option: order(option)[::2]).offer.release
        reasons = _obstacles([option for option in options if option.offer.release == newest])
        return Choice(None, "bad", [f"No wheel of {package} fits this machine.", *reasons])
    best = min(usable, key=order)
    reasons = _why(
        best, [option for option in options if option.offer.release == best.offer.release]
    )
    stable = (offer.release for offer in offers if not offer.first.version.is_prerelease)
    newest = next(stable, best.offer.release)
    if is_old := releases.index(newest) < releases.index(best.offer.release):
        reasons += _newer(newest, options, system, bool(release))
    uses_gpu = best.way.rank < ON_CPU
    is_good = best.way.is_sure and not is_old and (uses_gpu or gpu in {UNKNOWN, NO_GPU})
    return Choice(best.offer, "good" if is_good else "doubt", reasons, uses_gpu, best.score)


def _option(offer: Offer, way: Way, facts: Facts, is_named: bool) -> _Option:
    conditions = [*way.conditions, *offer.conditions]
    unmet = " and ".join(condition.text for condition in conditions if condition.fails(facts))
    obstacle = f"needs {unmet}" if unmet else ""
    if offer.has_failed:
        obstacle = "has failed its tests"
    elif way.is_blocked or (way.rank >= ON_REQUEST and not is_named):
        obstacle = way.text
    return _Option(offer, way, obstacle, [own for own in conditions if own.fact not in facts])


def _why(best: _Option, options: Sequence[_Option]) -> list[str]:
    """Say what the choice does and needs, and what rules out the better ones of its release."""
    offer = best.offer
    reasons = [f"{offer.package} {offer.release} for {offer.title} {best.way.text}."]
    if best.unchecked:
        reasons.append(f"It needs: {'; '.join(own.text for own in best.unchecked)}.")
    # Another wheel of the same build, for another Python or system, would only confuse.
    rivals = [
        option
        for option in options
        if option.way.rank <= best.way.rank
        and (option.offer is offer or option.offer.title != offer.title)
    ]
    reasons += _obstacles(rivals)
    # It would be the choice if all that is unknown turned out well.
    ideal = min((own for own in options if not own.obstacle), key=lambda option: option.way.rank)
    if doubts := [own.text for own in ideal.unchecked if own.doubt and ideal is not best]:
        reasons.append(f"With {' and '.join(doubts)}, {ideal.offer.title} would be the choice.")
    return reasons


def _newer(newest: str, options: Sequence[_Option], system: str, is_asked: bool) -> list[str]:
    if is_asked:
        return [f"The newest release is {newest}."]
    if not (own := [option for option in options if option.offer.release == newest]):
        return [f"The newer release {newest} has no such wheel for {system}."]
    if all(option.obstacle for option in own):
        return [f"The newer release {newest} has no wheel that fits.", *_obstacles(own, newest)]
    on_gpu = [option for option in own if option.way.rank < ON_CPU]
    return [f"The newer release {newest} has no wheel for your GPU.", *_obstacles(on_gpu, newest)]


def _obstacles(options: Sequence[_Option], release: str = "") -> list[str]:
    """Return a sentence for each obstacle. Other vendors' builds come up only if all are theirs."""
    meant = [option for option in options if option.way.rank < ON_REQUEST] or options
    start = f"In {release}, the" if release else "The"
    sentences = (
        f"{start} build for {option.offer.title} {option.obstacle}."
        for option in meant
        if option.obstacle
    )
    return list(dict.fromkeys(sentences))
