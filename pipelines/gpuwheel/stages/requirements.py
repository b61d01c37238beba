"""Resolves Python requirements, once. This is the only step that has the network."""

from collections.abc import Iterable

from pydantic import SecretStr

from gpuwheel.engines.values import File, Tree
from gpuwheel.job import Job
from gpuwheel.network import index_url
from gpuwheel.programs.requirements import FILES, Request
from gpuwheel.stages.program import run_program
from gpuwheel.stages.toolchain import Toolchain


async def fetch_requirements(
    job: Job, tools: Toolchain, purpose: str, python: str, requirements: Iterable[str]
) -> Tree:
    """Return a folder of wheels that satisfies `requirements` on the floor."""
    request: Request = {"requirements": sorted(set(requirements))}
    if not request["requirements"]:
        return await job.engine.create({})
    name = f"{purpose} requirements {python}"
    request["requirements"] += [
        "==".join(file.name.split("-")[:2]) for file in job.pinned.get(name, ())
    ]
    result = await run_program(
        job,
        tools,
        name,
        "gpuwheel.programs.requirements",
        request,
        files=FILES,
        mounts={"python": tools.environments[python]},
        network=True,
        secrets={"PIP_INDEX_URL": SecretStr(index)} if (index := index_url()) else {},
    )
    job.requirements[name] = tuple(map(File.model_validate, result.report["files"]))
    return await job.engine.select(result.tree, "wheels")
