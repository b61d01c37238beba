"""Tells from a package's files whether it is an extension of torch, and what that needs."""

import re
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gpuwheel.config.schema import Config
from gpuwheel.engines.patterns import select_files
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.model.plan import Project
from gpuwheel.stages.local_wheels import project_name

_FINDS_TORCH = r"^[ \t]*(?:(?:import|from) torch\b|find_package\s*\(\s*Torch\b)"
_CODE = (
    r"(?!(.*/)?(benchmarks?|docs|examples?|tests?|third_?party)/).*\.(c|cc|cpp|cxx|cuh?|h|hip|hpp)"
)
_INCLUDE = r"^[ \t]*#[ \t]*include[ \t]*[<\"](?:ATen|c10|torch)/[\w/.]+"
_STABLE_HEADER = re.compile(
    r"torch/(headeronly|csrc/stable|csrc/inductor/aoti_torch/(c|generated))/"
)
#: What a setup.py imports without declaring it, since it expects the user's own environment.
_UNDECLARED = r"^(?:import|from) (?:numpy|packaging|psutil|wheel)\b"
#: With this variable unset, a setup.py first tries to download a finished wheel.
_FORCE_BUILD = r"""\b[A-Z][A-Z_\d]*_FORCE_BUILD(?=["'])"""


@dataclass(frozen=True)
class TorchUse:
    """How a package uses torch."""

    #: The versions that the config asks for. With none, it is the newest that is allowed.
    asked: tuple[str, ...]
    #: The versions that the project's own requirements allow.
    allowed: SpecifierSet
    stable_abi: bool
    #: The requirements and the variables that its build gets beyond the config's.
    requires: tuple[str, ...]
    environment: dict[str, str]

    def added_to(self, config: Config) -> Config:
        """Return the package's settings, with what its build needs."""
        changes = {
            "build_requires": tuple(dict.fromkeys([*config.build_requires, *self.requires])),
            "environment": self.environment | config.environment,
        }
        return config.model_copy(update=changes)


async def torch_use(
    engine: Engine, files: Tree, project: Project, config: Config, *, is_told: bool
) -> TorchUse | None:
    """Return None for a package that is no extension of torch, unless the user says that it is."""
    # A config that installs torch by hand also chooses its toolkit and names its wheels by hand.
    by_hand = not config.torch and "torch" in map(project_name, config.build_requires)
    if config.torch is False or by_hand:
        return None
    scripts = await engine.select(files, "", ["setup.py", "CMakeLists.txt"])
    declared = "torch" in map(project_name, project.build_requirements)
    if not (is_told or declared or await engine.search(scripts, _FINDS_TORCH)):
        return None
    # Some projects import torch only to ask it about the GPU.
    headers = await _found(engine, await select_files(engine, files, _CODE), _INCLUDE)
    if not (is_told or headers):
        return None
    looks_stable = bool(headers) and all(map(_STABLE_HEADER.search, headers))
    return TorchUse(
        asked=config.torch,
        allowed=_allowed(
            [*project.build_requirements, *config.build_requires, *project.dependencies]
        ),
        stable_abi=looks_stable if config.torch_stable_abi is None else config.torch_stable_abi,
        requires=tuple(line.split()[1] for line in await _found(engine, scripts, _UNDECLARED)),
        environment=dict.fromkeys(await _found(engine, scripts, _FORCE_BUILD), "TRUE"),
    )


async def _found(engine: Engine, files: Tree, regex: str) -> list[str]:
    return sorted(
        {text for texts in (await engine.search(files, regex)).values() for text in texts}
    )


def _allowed(requirements: list[str]) -> SpecifierSet:
    """One with a marker may be for another platform, so the installer is left to judge it."""
    own = (Requirement(text) for text in requirements if project_name(text) == "torch")
    return SpecifierSet(",".join(str(each.specifier) for each in own if not each.marker))
