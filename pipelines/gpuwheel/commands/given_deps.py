"""Hands out what the deps stage has made, and takes a changed copy in its place."""

from dataclasses import replace
from pathlib import Path

from gpuwheel.engines.patterns import exactly
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.store import list_folder
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.stages.project import Prepared, ProjectBuild
from gpuwheel.stages.source import joined


def made_by_deps(project: ProjectBuild, prepared: Prepared) -> Tree | None:
    """Return ggml's plugins or object files, or else the outputs of the project's command."""
    return prepared.plugins or prepared.objects or project.outputs


async def take_deps(engine: Engine, folder: Path) -> Tree:
    """Hand a folder of dependencies to the engine."""
    if not (paths := list_folder(folder)):
        raise UsageError("The folder of dependencies is empty.", "Pass what deps has returned.")
    return await engine.take(folder, paths)


async def with_deps(
    engine: Engine, project: ProjectBuild, prepared: Prepared, given: Tree
) -> tuple[ProjectBuild, Prepared]:
    """Return both with `given` in place of what `made_by_deps` finds in them."""
    if prepared.plugins:
        return project, replace(prepared, plugins=given)
    if prepared.objects:
        return project, replace(prepared, objects=given)
    made = await engine.paths(project.outputs) if project.outputs else []
    source = await engine.select(project.source, exclude=[exactly(path) for path in made])
    return replace(project, source=await joined(engine, source, given), outputs=given), prepared
