"""The repair stage: bundles and strips a wheel's libraries, and adds licences and its tag."""

from typing import TYPE_CHECKING

from gpuwheel.engines.patterns import select_files
from gpuwheel.engines.values import Tree
from gpuwheel.model.build_info import build_info
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.programs.repair.request import Request, Runtime
from gpuwheel.runner.runner import Result, Runner
from gpuwheel.stages.local_wheels import base_wheel
from gpuwheel.stages.own_command import run_own_command
from gpuwheel.stages.program import run_program
from gpuwheel.stages.project import Prepared, ProjectBuild
from gpuwheel.stages.sbom import source_components, toolchain_components
from gpuwheel.stages.source import joined
from gpuwheel.stages.tools import Toolchain
from gpuwheel.stages.torch import torch_for_repair

if TYPE_CHECKING:
    from gpuwheel.programs.repair.own_command import Request as OwnRequest

COMMAND_STEP = "repair command"
_LICENSE = (
    r"(?i)(?!(.*/)?(\.[^/]*|benches|docs|examples|tests)/)(?!.*\.(c|cmake|cpp|h|hpp|in|js|py|rs|sh)$)"
    r"(.*/)?((un)?licen[cs]es?|copying|copyright|notice)([-_./][^/]*)?"
)


async def repair(
    runner: Runner, project: ProjectBuild, prepared: Prepared, built: Tree, python: str
) -> RepairedWheel:
    """Return the wheel in `built`, repaired. Of a plugin's wheel, only the plugin is left."""
    engine, tools = runner.engine, project.tools
    sdks = {f"sdk{own.ending}": own for own in tools.per_backend() if "sdk" in own.environments}
    with runner.stage("repair"):
        licensed = await joined(engine, project.source, project.part.deps_sources)
        mounts = {
            "wheel": built,
            "licenses": await select_files(engine, licensed, _LICENSE),
            **tools.compile_mounts(sdk=True),
            **{name: own.environments["sdk"] for name, own in sdks.items()},
        }
        torch, headers = await torch_for_repair(runner, tools, project.target)
        if project.outputs:
            mounts["src"] = project.outputs  # The deps command's libraries may be bundled.
        if prepared.plugins:
            mounts["plugins"] = prepared.plugins
        if name := project.target.extends:
            base = base_wheel(name, runner.local_wheels, python)
            runner.note_local_wheel(base.record)
            mounts["base"] = base.tree
        result = await run_program(
            runner,
            tools,
            "repair",
            tools.platform.repair_program,
            _request(project, prepared, sdks) | {"torch": torch},
            mounts=mounts | headers,
            env=tools.platform.compile_env,
            root=tools.build_root,
            scratch=("build",),
            caches=("memos",),
        )
        tree, facts = await engine.select(result.tree, "wheel"), result.report
        if project.config.repair.command:
            result = await _own_command(runner, project, tree)
            tree, facts = await engine.select(result.tree, "wheel"), {**facts, **result.report}
        return RepairedWheel.described(tree, facts)


async def _own_command(runner: Runner, project: ProjectBuild, wheel: Tree) -> Result:
    request: OwnRequest = {
        "build_environment": project.build_environment(backend=True),
        "command": list(project.config.repair.command),
    }
    mounts = {"wheel": wheel, "src": project.source, "wheels": await runner.engine.create({})}
    module = "gpuwheel.programs.repair.own_command"
    return await run_own_command(runner, project, COMMAND_STEP, module, request, mounts)


def _request(project: ProjectBuild, prepared: Prepared, sdks: dict[str, Toolchain]) -> Request:
    tools, target, config = project.tools, project.target, project.config
    return {
        "tag": target.tag,
        "local_version": target.local_version,
        "private_suffix": prepared.private_suffix,
        "driver_libraries": tools.driver_libraries,
        "runtimes": [
            Runtime(
                libraries=runtime.libraries,
                requirement=runtime.requirement,
                folder=runtime.folder,
                policy=toolkit.policy,
                search_folders=list(tools.platform.backend(toolkit.backend).search_folders),
            )
            for toolkit in tools.toolkits
            for runtime in toolkit.runtimes
        ],
        "sdks": {name: list(own.backend.library_folders) for name, own in sdks.items()},
        "embedded_packages": [
            *tools.platform.embedded_packages,
            *(name for own in sdks.values() for name in own.backend.embedded_packages),
        ],
        "keep": list(config.keep),
        "bundle_from_root": tools.image is not None,
        "exclude": list(config.repair.exclude),
        "include": config.repair.include,
        "suffix": target.suffix,
        "renames": target.renames,
        "extras": target.extras,
        "plugin": target.kits[0].backend if target.extends else None,
        "info_path": config.build_info,
        "info": build_info(target, config) if config.build_info else {},
        "toolchain": toolchain_components(target),
        "sources": source_components(target, config),
    }
