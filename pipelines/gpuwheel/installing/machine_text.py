"""Describes a machine in a few labelled lines."""

from collections.abc import Sequence

from gpuwheel.installing.environment import Environment
from gpuwheel.installing.hardware import Card

_DRIVERS = {"driver": "NVIDIA's driver", "vulkan": "Vulkan"}


def machine_rows(environment: Environment, cards: Sequence[Card]) -> list[tuple[str, str]]:
    """Return the system, the Python and the GPUs, each with a label."""
    facts = environment.facts
    release = [f"{name} {facts[name]}" for name in ("glibc", "macOS") if name in facts]
    torch = f", with torch {environment.torch}" if environment.torch else ""
    return [
        ("system", ", ".join([facts["system"], *release])),
        ("python", f"{facts['python']} at {environment.python}{torch}"),
        *(("gpu", _card(card)) for card in cards),
    ]


def _card(card: Card) -> str:
    facts = card.facts
    architecture = [facts["gpu"]] if facts["gpu"].startswith(("sm_", "gfx")) else []
    drivers = (
        f"{text} {facts[key]}" for key, text in _DRIVERS.items() if facts.get(key, "0") != "0"
    )
    return ", ".join([card.name, *architecture, *drivers])
