"""Makes an index's front page, which picks a wheel by the rules of `gpuwheel install`."""

import base64
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from gpuwheel.base.formatting import size
from gpuwheel.checks.gpus import BRANDS, GPU_MODELS, REMARKS
from gpuwheel.installing import commands
from gpuwheel.installing.conditions import Condition
from gpuwheel.installing.listing import Listed
from gpuwheel.installing.offers import Catalogue, Offer
from gpuwheel.installing.providers import providers_of
from gpuwheel.installing.ways import (
    APPLE,
    NO_GPU,
    ON_CPU,
    ON_REQUEST,
    OTHER,
    UNKNOWN,
    impossible,
    ways_of,
)
from gpuwheel.publishing import descriptions
from gpuwheel.publishing.manifest import Manifest, ManifestEntry
from gpuwheel.publishing.questions import questions

#: What the page's script replaces with its own address.
_HERE = "INDEX_URL"
_FOLDER = Path(__file__).with_name("templates")
_VENDORS = {"cuda": "NVIDIA", "rocm": "AMD", "sycl": "Intel"}
_GPUS = (UNKNOWN, NO_GPU, OTHER, APPLE, *(gpu.architecture for gpu in GPU_MODELS))
#: The systems that a visitor can choose even if the index has no wheel for them.
_SYSTEMS = {
    "Linux x86_64": "Linux, x86-64",
    "Linux aarch64": "Linux, Arm",
    "Windows x86_64": "Windows, x86-64",
    "Windows arm64": "Windows, Arm",
    "macOS arm64": "macOS, Apple silicon",
    "macOS x86_64": "macOS, Intel",
}


def front_page(manifest: Manifest, template: jinja2.Template) -> str:
    """Return the page. It holds every build, and its script shows the one that fits."""
    catalogue = Catalogue(Listed.of(wheel.model_dump()) for wheel in manifest.wheels)
    offers = [offer for package in catalogue.packages for offer in catalogue.offers(package)]
    entries = {(wheel.backend, wheel.name): wheel for wheel in manifest.wheels}
    named = sorted({system for wheel in manifest.wheels for system in wheel.systems})
    systems = _SYSTEMS | {system: system for system in named if system not in _SYSTEMS}
    script = "".join((_FOLDER / name).read_text("utf-8") for name in ("choice.js", "front.js"))
    style, index = (_FOLDER / "front.css").read_text("utf-8"), manifest.url or _HERE
    # A plugin's summary is about its backend, so that of the newest other wheel is preferred.
    summaries: dict[str, str] = {}
    for offer in sorted(offers, key=lambda offer: offer.first.project != offer.package):
        summaries.setdefault(offer.package, entries[offer.first.label, offer.first.name].summary)
    conditions = sorted(set(_conditions(offers)))
    return template.render(
        title=offers[0].package if offers else "No",
        summary=summaries[offers[0].package] if offers else "",
        packages=catalogue.packages,
        systems=systems,
        vendors={
            vendor: [gpu for gpu in GPU_MODELS if gpu.backend == name]
            for name, vendor in _VENDORS.items()
        },
        questions=questions(conditions),
        builds=[_build(offer, entries, index) for offer in offers],
        data=_data(offers, systems, conditions) | {"summaries": summaries},
        index=index,
        script=script,
        style=style,
        hashes={"script": _hash(script), "style": _hash(style)},
    )


def _conditions(offers: Sequence[Offer]) -> Iterator[Condition]:
    for offer in offers:
        yield from offer.conditions
    for abilities, gpu in itertools.product({offer.first.abilities for offer in offers}, _GPUS):
        yield from (own for way in ways_of(abilities, gpu) for own in way.conditions)


def _data(
    offers: Sequence[Offer], systems: Iterable[str], conditions: Sequence[Condition]
) -> dict[str, Any]:
    """Return all that choice.js needs. Conditions and tables of ways are shared by their number."""
    numbers = {own: number for number, own in enumerate(conditions)}
    kinds = dict.fromkeys(offer.first.abilities for offer in offers)
    tables = {abilities: number for number, abilities in enumerate(kinds)}
    return {
        "onCpu": ON_CPU,
        "onRequest": ON_REQUEST,
        "conditions": [condition._asdict() for condition in conditions],
        "ways": [
            {
                gpu: [
                    way._asdict() | {"conditions": [numbers[own] for own in way.conditions]}
                    for way in ways_of(abilities, gpu)
                ]
                for gpu in _GPUS
            }
            for abilities in tables
        ],
        "offers": [
            {
                "package": offer.package,
                "release": offer.release,
                "isEarly": offer.first.version.is_prerelease,
                "label": offer.first.label,
                "title": offer.title,
                "systems": offer.first.systems,
                "hasFailed": offer.has_failed,
                "conditions": [numbers[own] for own in offer.conditions],
                "ways": tables[offer.first.abilities],
            }
            for offer in offers
        ],
        "impossible": {
            system: {gpu: reason for gpu in _GPUS if (reason := impossible(system, gpu))}
            for system in systems
        },
        "names": [(gpu.architecture, gpu.names) for gpu in GPU_MODELS],
        "remarks": REMARKS,
        "brands": BRANDS,
    }


def _build(
    offer: Offer, entries: Mapping[tuple[str, str], ManifestEntry], index: str
) -> dict[str, Any]:
    """Return what the page shows of one offer."""
    own = sorted(offer.wheels, key=lambda wheel: (len(wheel.name), wheel.name))
    wheels = [entries[wheel.label, wheel.name] for wheel in (*own, *offer.partners)]
    system = ", ".join(offer.first.systems) or "any system"
    return {
        "heading": f"{offer.package} {offer.release} for {offer.title} on {system}",
        "commands": {
            "pip": commands.as_text("pip", commands.for_pip(offer, index)),
            "uv": commands.as_text("uv pip", commands.for_uv(offer, index)),
            "pyproject.toml": commands.for_pyproject(offer, index),
        },
        "providers": providers_of({name for wheel in wheels for name in wheel.needs}),
        "rows": [
            {
                "url": wheel.url or quote(wheel.path),
                "name": wheel.name,
                "sha256": wheel.sha256,
                "python": descriptions.pythons(wheel),
                "size": size(wheel.size),
                "coverage": descriptions.coverage(wheel),
                "needs": descriptions.needs(wheel),
                "smoke": descriptions.smoke(wheel),
                "result": _worst_result(wheel),
            }
            for wheel in wheels
        ],
    }


def _worst_result(wheel: ManifestEntry) -> str:
    results = [test.result for test in wheel.smoke]
    if wheel.failed_rules or "failed" in results:
        return "failed"
    if any(map(descriptions.stand_ins, wheel.smoke)):
        return "loaded"  # Only a result with nothing standing in gets the colour of a success.
    return min(results, key="computed".__eq__, default="")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
