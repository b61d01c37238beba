"""Reads what a build must know of a Python project before running any of its code."""

import email
import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpuwheel.config.schema import parse_toml
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.model.plan import Project
from gpuwheel.sources.folder import NO_PROJECT_FILE, PROJECT_FILES
from gpuwheel.sources.history import ARCHIVAL_FILE

# PEP 518's default, for a project that names no build system.
_LEGACY_REQUIREMENTS = ["setuptools>=40.8.0"]
# setuptools-scm, and what is built on it.
_ASKS_GIT = re.compile(r"(setuptools|flit)[-_]scm|hatch[-_]vcs|vcs[-_]versioning", re.I)


async def read_project(engine: Engine, tree: Tree, folder: str = "") -> Project:
    """Read the pyproject.toml in `folder`, and PKG-INFO for what that leaves out."""
    tree = await engine.select(tree, folder) if folder else tree
    paths = await engine.paths(tree)
    if not any(name in paths for name in PROJECT_FILES):
        place = f"in {folder}" if folder else "at its top"
        raise UsageError(
            f"The source {NO_PROJECT_FILE} {place}.",
            "Check the paths in `packages`." if folder else "Give a Python project.",
        )

    async def read(path: str) -> bytes:
        return await engine.read(tree, path) if path in paths else b""

    document = parse_toml(await read("pyproject.toml"), "pyproject.toml")
    metadata = email.message_from_bytes(await read("PKG-INFO"))
    try:
        table = document.get("project", {})
        name = table.get("name") or metadata["Name"] or _first_package(paths)
        pythons = table.get("requires-python") or metadata["Requires-Python"] or ""
        requirements = document.get("build-system", {}).get("requires", _LEGACY_REQUIREMENTS)
        return Project(
            name=canonicalize_name(name, validate=True),
            requires_python=str(SpecifierSet(pythons)),
            build_requirements=tuple(str(Requirement(text)) for text in requirements),
            requirements=_requirements(table),
            dependencies=tuple(
                table.get("dependencies")
                or filter(_is_for_no_extra, metadata.get_all("Requires-Dist", []))
            ),
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The project's pyproject.toml is not valid: {str(error).splitlines()[0]}",
            "Correct its name, requires-python, dependencies or build-system.requires.",
        ) from None


async def tag_patterns(engine: Engine, tree: Tree, folder: str) -> list[str]:
    """Return the globs of the tags that a project's version comes from, if it comes from git."""

    async def text(name: str) -> str:
        try:
            return (await engine.read(tree, posixpath.join(folder, name))).decode(errors="replace")
        except FileNotFoundError:
            return ""

    # An sdist, and an archive that git has made, already hold their version.
    if await text("PKG-INFO") or re.search(
        r"^describe-name: [^$]", await text(ARCHIVAL_FILE), re.M
    ):
        return []
    settings = await text("pyproject.toml") + await text("setup.py")
    if not _ASKS_GIT.search(settings):
        return []
    return re.findall(r"""--match[\s"',=\\]+([^\s"'\\]+)""", settings) or ["*[0-9]*"]


def _requirements(table: Mapping[str, Any]) -> tuple[str, ...] | None:
    if not table or any("dependencies" in key for key in table.get("dynamic", ())):
        return None
    lists = [table.get("dependencies", ()), *table.get("optional-dependencies", {}).values()]
    return tuple(text for texts in lists for text in texts)


def _is_for_no_extra(requirement: str) -> bool:
    return not re.search(r";.*\bextra\b", requirement)


def _first_package(paths: Collection[str]) -> str:
    """Guess a name that only setup.py knows. It must not depend on the checkout's folder."""
    matches = map(re.compile(r"(?:src/)?([a-zA-Z]\w*[^\W_])/__init__\.py", re.A).fullmatch, paths)
    return next((match[1] for match in matches if match and match[1] != "tests"), "project")
