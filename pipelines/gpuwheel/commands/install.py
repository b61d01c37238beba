"""`gpuwheel install`: chooses an index's best wheel for a machine, and has pip or uv install it."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpuwheel.backends import backend_names
from gpuwheel.checks.gpus import find_gpu
from gpuwheel.config.backend_spec import read_backend
from gpuwheel.errors import GpuwheelError, UsageError, suggest
from gpuwheel.installing import commands
from gpuwheel.installing.choice import Choice, choose
from gpuwheel.installing.conditions import Facts
from gpuwheel.installing.environment import Environment, find_environment
from gpuwheel.installing.hardware import Card, Hardware, find_hardware
from gpuwheel.installing.labels import specs_of
from gpuwheel.installing.listing import read_index
from gpuwheel.installing.offers import Catalogue, Offer
from gpuwheel.installing.ways import APPLE, NO_GPU, OTHER, gpu_name, ways_of

_GPU_WORDS = {"none": NO_GPU, "no": NO_GPU, "cpu": NO_GPU, "other": OTHER}
_DRIVER = re.compile(r"(?i)(?:nvidia\W*|r|v)?(\d{3})(\.\d+)*")


@dataclass(frozen=True)
class Installation:
    """What is to be installed where, and why."""

    environment: Environment
    #: The GPU that the choice is for, and all that is known of the machine with that GPU.
    card: Card
    facts: Facts
    choice: Choice
    notes: Sequence[str]
    #: The installer's commands, in order. There are none if no wheel fits.
    commands: Sequence[Sequence[str]]


def plan_installation(
    name: str,
    index: str,
    *,
    gpu: str | None = None,
    driver: str | None = None,
    backend: str | None = None,
    python: str | None = None,
    installer: str | None = None,
) -> Installation:
    """Choose a wheel. With `gpu`, this machine's own GPUs, runtimes and processor do not count."""
    requirement, described = _requirement(name), _described(gpu, driver)
    if installer and (installer := installer.strip().lower()) not in {"pip", "uv"}:
        raise UsageError(f"There is no installer '{installer}'.", "Choose pip or uv.")
    environment = find_environment(python)
    address, wheels = read_index(index)
    every = _offers(Catalogue(wheels), canonicalize_name(requirement.name), address)
    offers = [
        offer
        for offer in every
        if requirement.specifier.contains(offer.first.version, prereleases=True)
    ]
    if not offers:
        releases = ", ".join(dict.fromkeys(offer.release for offer in every))
        raise UsageError(f"The index has no {name.strip()}.", f"Its releases are: {releases}.")
    labels = _labels(offers, backend) if backend else []
    if "gpu" in described:
        hardware = Hardware([Card(_title(described["gpu"]), described)], {})
    else:
        hardware = find_hardware(environment.facts["system"])
    cards = [
        Card(own.name, {**own.facts, **described}, own.is_integrated) for own in hardware.cards
    ]
    common = {**environment.facts, **hardware.facts}
    choices = [choose(offers, {**common, **card.facts}, labels=labels) for card in cards]
    card, choice = min(
        zip(cards, choices, strict=True),
        key=lambda pair: (not pair[1].uses_gpu, pair[0].is_integrated, pair[1].rank),
    )
    facts = {**common, **card.facts}
    if not (offer := choice.offer):
        return Installation(environment, card, facts, choice, hardware.problems, ())
    notes = [*hardware.problems, *_unused(offer, cards if choice.uses_gpu else ())]
    argvs = _commands(offer, every, requirement, address, environment, installer)
    return Installation(environment, card, facts, choice, notes, argvs)


def carry_out(installation: Installation) -> None:
    """Run the installer's commands."""
    for argv in installation.commands:
        if code := subprocess.run(argv, check=False).returncode:
            raise GpuwheelError(
                f"The installer has failed with exit code {code}.", "Its own message is above."
            )


def _requirement(text: str) -> Requirement:
    try:
        if not ((requirement := Requirement(text.strip())).url or requirement.marker):
            return requirement
    except (InvalidRequirement, RecursionError):
        pass
    raise UsageError(f"'{text}' is no package's name.", "Write it as NAME, or as NAME==VERSION.")


def _described(gpu: str | None, driver: str | None) -> dict[str, str]:
    """Return the facts that the options give."""
    facts = {}
    if gpu is not None:
        word = gpu.strip().lower()
        is_apples = re.match(r"apple|m[1-9]\b", word)
        facts["gpu"] = APPLE if is_apples else _GPU_WORDS.get(word) or find_gpu(gpu).architecture
    if driver is not None:
        if not (match := _DRIVER.fullmatch(driver.strip())):
            raise UsageError(
                f"'{driver}' is no version of NVIDIA's driver.",
                "Give what nvidia-smi prints as the Driver Version, such as 580.95.05.",
            )
        facts["driver"] = match[1]
    return facts


def _title(gpu: str) -> str:
    return gpu if gpu in {NO_GPU, OTHER} else gpu_name(gpu)


def _offers(catalogue: Catalogue, name: str, address: str) -> list[Offer]:
    if name in catalogue.packages:
        return catalogue.offers(name)
    # The user may have typed the name of one backend's distribution, such as demo-cuda12.
    related = (package for package in catalogue.packages if name.startswith(f"{package}-"))
    offers = (offer for package in related for offer in catalogue.offers(package))
    if own := [offer for offer in offers if offer.first.project == name]:
        return own
    raise UsageError(f"{address} has no package '{name}'.", suggest(name, catalogue.packages))


def _labels(offers: Sequence[Offer], backend: str) -> list[str]:
    """Return the sub-indexes that a word such as cuda, cuda12 or cu126 means."""
    word, labels = re.sub(r"\s", "", backend.lower()), {offer.first.label for offer in offers}
    if word in labels and not read_backend(word):
        return [word]
    if not (asked := read_backend(word)):
        raise UsageError(f"There is no backend '{backend}'.", suggest(word, backend_names()))
    meant = [
        label
        for label in sorted(labels)
        for name, version in specs_of(label)
        if name == asked.backend and f"{version}.".startswith(f"{asked.version or version}.")
    ]
    if not meant:
        raise UsageError(f"{offers[0].package} has no wheel for {word}.", suggest(word, labels))
    return meant


def _unused(offer: Offer, cards: Sequence[Card]) -> list[str]:
    lacks = (
        (card, ways_of(offer.first.abilities, card.facts["gpu"]))
        for card in cards
        if not card.is_integrated
    )
    notes = (
        f"This build cannot use the {card.name}."
        for card, ways in lacks
        if not any(way.uses_gpu for way in ways)
    )
    return list(dict.fromkeys(notes))


def _commands(
    offer: Offer,
    every: Sequence[Offer],
    requirement: Requirement,
    address: str,
    environment: Environment,
    installer: str | None,
) -> list[list[str]]:
    uv = os.environ.get("UV") or shutil.which("uv")
    python = str(environment.python)
    if installer == "pip" or (not installer and (environment.has_pip or not uv)):
        start, end, removal = [python, "-m", "pip"], [], ["uninstall", "--yes"]
        steps = commands.for_pip(offer, address)
    else:
        start, end, removal = [uv or "uv", "pip"], ["--python", python], ["uninstall"]
        steps = commands.for_uv(offer, address)
    if requirement.extras:
        base = next((own for own in offer.partners if own.project == offer.package), offer.first)
        steps[-1].insert(1, f"{base.project}[{','.join(sorted(requirement.extras))}]")
    if rivals := _rivals(offer, every, environment):
        # A download that fails must not leave the user with no build at all.
        steps = [[*steps[0], "--dry-run"], [*removal, *rivals], *steps]
    return [[*start, *words, *end] for words in steps]


def _rivals(offer: Offer, every: Sequence[Offer], environment: Environment) -> list[str]:
    """Return the installed builds of the package that have another name, and would clash."""
    kept = {wheel.project for wheel in (offer.first, *offer.partners)}
    plugins = {
        other.first.project
        for other in every
        if any(partner.project == offer.package for partner in other.partners)
    }
    installed = environment.distributions()
    return sorted(
        name
        for name in {offer.package, *(other.first.project for other in every)} - kept
        # Another backend's plugin may stay, as long as it is of the same release.
        if name in installed and not (name in plugins and installed[name][0] == offer.release)
    )
