"""Writes the commands that install one offer from an index, and no other build of its package."""

import json
from collections.abc import Sequence

from gpuwheel.base.network import TORCH_INDEX
from gpuwheel.config.torch import RELEASE_WORD
from gpuwheel.installing.listing import Listed
from gpuwheel.installing.offers import Offer

#: The words after `pip` or `uv pip`.
Arguments = list[str]


def for_pip(offer: Offer, index: str) -> list[Arguments]:
    """Return pip's commands. `index` is the address of the front page's folder."""
    wheels, pins, more = _wheels(offer), _pins(offer), _torch_indexes(offer)
    # pip takes the highest version from any index, so only a local version (`+cu126`) in the pin
    # makes it choose this index's wheel.
    if all(wheel.version.local for wheel in wheels):
        urls = [*_sub_indexes(offer, index), *more]
        return [["install", *pins, *_each("--extra-index-url", urls)]]
    # --index-url would leave in force the extra indexes of pip's variables and configs.
    links = _each("--find-links", [f"{_url(wheel, index)}{wheel.project}/" for wheel in wheels])
    return [
        ["install", "--force-reinstall", "--no-deps", *map(_pin, wheels), "--no-index", *links],
        ["install", *pins, *_each("--extra-index-url", more)],
    ]


def for_uv(offer: Offer, index: str) -> list[Arguments]:
    """Return uv's command. uv stays with the first index that has a package, and asks PyPI last."""
    urls = [*_sub_indexes(offer, index), *_torch_indexes(offer)]
    plain = [wheel.project for wheel in _wheels(offer) if not wheel.version.local]
    options = [*_each("--index", urls), *_each("--reinstall-package", plain)]
    return [["install", *_pins(offer), *options]]


def for_pyproject(offer: Offer, index: str) -> str:
    """Return the lines for a uv project. No other package can come from an explicit index."""
    sources = {
        wheel.project: (f"{offer.package}-{wheel.label}", _url(wheel, index))
        for wheel in _wheels(offer)
    }
    for url in _torch_indexes(offer):
        sources["torch"] = f"pytorch-{offer.first.torch_build}", url
    lines = ["[project]", f"dependencies = {json.dumps(_pins(offer))}", "", "[tool.uv.sources]"]
    lines += [f'{project} = {{ index = "{name}" }}' for project, (name, _) in sources.items()]
    for name, url in dict.fromkeys(sources.values()):
        lines += ["", "[[tool.uv.index]]", f'name = "{name}"', f"url = {json.dumps(url)}"]
        lines.append("explicit = true")
    return "\n".join(lines)


def as_text(program: str, commands: Sequence[Arguments]) -> str:
    """Write commands so that sh, cmd and PowerShell all read them alike."""
    return "\n".join(
        " ".join([program, *(f'"{word}"' if "==" in word else word for word in words)])
        for words in commands
    )


def _wheels(offer: Offer) -> list[Listed]:
    return [offer.first, *offer.partners]


def _pins(offer: Offer) -> list[str]:
    # Without torch's pin, an installer may take another torch in order to get a newer wheel.
    torch = (f"torch=={release}.*" for release in RELEASE_WORD.findall(offer.first.label))
    return [*map(_pin, _wheels(offer)), *torch]


def _pin(wheel: Listed) -> str:
    # `==1.0` also matches `1.0+cpu`, which installers take for the newer of the two.
    return f"{wheel.project}{'==' if wheel.version.local else '==='}{wheel.version}"


def _url(wheel: Listed, index: str) -> str:
    return f"{index.rstrip('/')}/{wheel.label}/"


def _sub_indexes(offer: Offer, index: str) -> list[str]:
    return list(dict.fromkeys(_url(wheel, index) for wheel in _wheels(offer)))


def _torch_indexes(offer: Offer) -> list[str]:
    return [f"{TORCH_INDEX}/{build}"] if (build := offer.first.torch_build) else []


def _each(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
