"""Every third-party package that we import is declared, and every one that we install is pinned."""

import ast
import importlib.metadata
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.cli import REPOSITORY
from support.pins import BUILD_PINS, PINS, read_pyproject

LIBRARY, MODULE = read_pyproject(), read_pyproject("ci")
#: This code runs inside steps, and gets its packages from toolchains/.
IN_STEPS = ("pipelines/gpuwheel/programs", "pipelines/gpuwheel/engines/dagger/agent")
NOT_THIRD_PARTY = {*sys.stdlib_module_names, "gpuwheel", "gpuwheel_ci", "clang_arguments"}
REFRESH = "Run `uv run .ci/pin.py`."


@pytest.fixture(scope="module")
def owners():
    """The distribution that installs each module. OpenTelemetry's share one top-level package."""
    found = {}
    for distribution in importlib.metadata.distributions():
        name = canonicalize_name(distribution.name)
        for file in distribution.files or ():
            if file.suffix == ".py":
                found[".".join(file.with_suffix("").parts).removesuffix(".__init__")] = name
    return found


def names_of(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def imports_of(file):
    """Yield the full name of everything that a file imports, also inside its functions."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def owner_of(name, owners):
    while name and name not in owners:
        name = name.rpartition(".")[0]
    return owners.get(name, "a package that is not installed")


@pytest.mark.parametrize(
    ("folder", "project"), [("pipelines", LIBRARY), ("ci/src", MODULE)], ids=["library", "module"]
)
def test_every_imported_package_is_declared(folder, project, owners):
    declared, undeclared = names_of(project["project"]["dependencies"]), []
    for file in sorted((REPOSITORY / folder).rglob("*.py")):
        path = file.relative_to(REPOSITORY)
        if any(map(path.is_relative_to, IN_STEPS)):
            continue
        for name in imports_of(file):
            is_third_party = name.partition(".")[0] not in NOT_THIRD_PARTY
            if is_third_party and (owner := owner_of(name, owners)) not in declared:
                undeclared.append(f"{path} imports {name}, from {owner}.")
    assert not undeclared, "\n".join(["These imports are not declared:", *undeclared])


def test_every_package_that_uv_resolves_for_any_system_is_pinned():
    """`uv run` has written uv.lock, which git ignores, before any test starts."""
    locked = tomllib.loads((REPOSITORY / "uv.lock").read_text())["package"]
    third_party = [package for package in locked if "registry" in package["source"]]
    resolved = {f"{package['name']}=={package['version']}" for package in third_party}
    pinned = {pin.partition(" ;")[0] for pin in LIBRARY["tool"]["uv"][PINS]}
    assert resolved - pinned == set(), REFRESH


def test_the_module_has_the_same_pins_as_the_library():
    library, module = LIBRARY["tool"]["uv"], MODULE["tool"]["uv"]
    assert set(module[PINS]) - set(library[PINS]) == set(), REFRESH
    assert module[BUILD_PINS] == library[BUILD_PINS], REFRESH
    required = names_of([*LIBRARY["project"]["dependencies"], *MODULE["project"]["dependencies"]])
    # The module takes these two from folders, and a pin would reject Dagger's copy of dagger-io.
    assert required - names_of(module[PINS]) == {"dagger-io", "gpuwheel"}, REFRESH


@pytest.mark.parametrize("folder", [".", "ci", "tests/launcher"])
def test_the_build_backend_is_pinned(folder):
    required = names_of(read_pyproject(folder)["build-system"]["requires"])
    assert required <= names_of(LIBRARY["tool"]["uv"][BUILD_PINS]), REFRESH
