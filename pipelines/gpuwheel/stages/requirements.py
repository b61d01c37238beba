"""Resolves Python requirements, once. Of gpuwheel's own steps, only this one has the network."""

from collections.abc import Iterable, Sequence

from gpuwheel.base.network import index_url, with_variables
from gpuwheel.engines.values import File, Tree
from gpuwheel.model.wheel import LocalWheels
from gpuwheel.platforms import find_platform
from gpuwheel.programs.pip.pins import name_and_version
from gpuwheel.programs.requirements import FILES, Request
from gpuwheel.runner.runner import Result, Runner
from gpuwheel.stages.local_wheels import project_name, split_requirements, stand_ins
from gpuwheel.stages.program import run_program
from gpuwheel.stages.tools import Toolchain
from gpuwheel.stages.torch import torch_stand_in


async def fetch_requirements(
    runner: Runner,
    tools: Toolchain,
    purpose: str,
    python: str,
    requirements: Iterable[str],
    indexes: Sequence[str] = (),
    glibc: str | None = None,
    *,
    under_test: LocalWheels | None = None,
    gpu: bool = False,
) -> Tree:
    """Return a folder of wheels that satisfies `requirements`.

    They are for the build platform. With `glibc`, they are for the target platform on that glibc.
    A package that this run has built is taken as it is, and never from an index. The same holds for
    the wheel `under_test`, but that is left out of the folder. So is the target's torch, whose
    requirements for a GPU are fetched only with `gpu`.
    """
    engine = runner.engine
    is_for_builder = tools.platform.emulator and not glibc
    platform = find_platform(tools.platform.builder) if is_for_builder else tools.platform
    # A wheel for another system is of no use to a build that runs here.
    earlier = runner.local_wheels if platform is tools.platform else {}
    local_wheels = {**earlier, **(under_test or {})}
    torch = [await torch_stand_in(runner, tools, python, gpu=gpu)] if tools.torch else []
    asked, parts = [*requirements, *(own["name"] for own in torch)], []
    outside, _ = split_requirements(asked, local_wheels, python, platform.markers)
    if outside:
        name = f"{purpose} requirements {python}"
        request: Request = {"requirements": sorted(set(outside)), "indexes": list(indexes)}
        if (pinned := runner.pinned.get(name, tools.pins.get(name))) is not None:
            held = {*local_wheels, *(own["name"] for own in torch)}
            request["pins"] = [
                {"name": file.name, "sha256": file.sha256}
                for file in pinned
                if name_and_version(file.name)[0] not in held
            ]
            request["from_record"] = name in runner.pinned
        if platform.emulator:
            request["cross_target"] = {"tag": tools.tag, "markers": dict(platform.markers)}
        for exact in (False, True):
            others = stand_ins(local_wheels, python, exact=exact)
            request |= {"stand_ins": [*others, *torch], "exact": exact}
            result = await _download(runner, tools, name, python, request, glibc)
            if not result.report.get("needs_exact"):
                break
        files = list(map(File.model_validate, result.report.get("files", ())))
        runner.note_requirements(name, files)
        # A package that has failed, or has no wheel for this Python, had no stand-in. If the index
        # has supplied it, asking for it below raises the error.
        supplied = (project_name(file.name.partition("-")[0]) for file in files)
        asked += [*result.report.get("stand_ins", ()), *filter(local_wheels.__contains__, supplied)]
        parts.append(await engine.select(result.tree, "wheels"))
    tested = [wheel for wheels in (under_test or {}).values() for wheel in wheels]
    for wheel in split_requirements(asked, local_wheels, python, platform.markers)[1]:
        if wheel not in tested:
            runner.note_local_wheel(wheel.record)
            parts.append(wheel.tree)
    return await engine.merge([("", part) for part in parts])


async def _download(
    runner: Runner, tools: Toolchain, name: str, python: str, request: Request, glibc: str | None
) -> Result:
    secrets = {"PIP_INDEX_URL": index_url() or "", **with_variables(request["indexes"])}
    return await run_program(
        runner,
        tools,
        name,
        "gpuwheel.programs.requirements",
        request,
        files=FILES,
        mounts={"python": tools.environments[python]},
        env={"GPUWHEEL_GLIBC": glibc} if glibc else {},
        network=True,
        downloads=True,
        secrets=secrets,
    )
