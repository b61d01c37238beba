"""The repair stage: each library once, bundled and stripped, with licences and a true name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpuwheel.build_info import build_info
from gpuwheel.config import Config
from gpuwheel.engines.patterns import select_files
from gpuwheel.engines.values import Tree
from gpuwheel.job import Job
from gpuwheel.planning import Target
from gpuwheel.programs.repair import Request, Runtime
from gpuwheel.record import Report, WheelRecord
from gpuwheel.sbom import source_components, toolchain_components
from gpuwheel.stages.program import run_program
from gpuwheel.stages.toolchain import Toolchain

_LICENSE = (
    r"(?i)(?!(.*/)?(\.[^/]*|benches|docs|examples|tests)/)(?!.*\.(c|cmake|cpp|h|hpp|in|js|py|rs|sh)$)"
    r"(.*/)?((un)?licen[cs]es?|copying|copyright|notice)([-_./][^/]*)?"
)


@dataclass(frozen=True)
class Wheel:
    """A tree with one finished wheel, and what is known of it."""

    tree: Tree
    record: WheelRecord
    requires: tuple[str, ...]
    imports: tuple[str, ...]

    @classmethod
    def described(cls, tree: Tree, facts: Report) -> "Wheel":
        """Join a tree with the result of `gpuwheel.checks.metadata.describe`."""
        record = WheelRecord(**{k: v for k, v in facts.items() if k in WheelRecord.model_fields})
        return cls(tree, record, tuple(facts["requires"]), tuple(facts["imports"]))

    @property
    def left_out(self) -> list[str]:
        """A regular expression for each library that it leaves to something else on purpose."""
        return list(map(re.escape, self.record.left_out))


async def repair(
    job: Job,
    tools: Toolchain,
    target: Target,
    source: Tree,
    built: Tree,
    deps: Tree | None,
    keep: Sequence[str] = (),
    *,
    config: Config | None = None,
    outputs: Tree | None = None,
) -> Wheel:
    """Repair the wheel in `built`, adding ggml's plugins if the project loads them.

    `outputs` are those of the project's own deps command, whose libraries may be bundled.
    """
    config = config or Config()
    views = [view for view in tools.views() if "sdk" in view.environments]
    sdks = {f"sdk{view.backend.name * bool(n)}": view for n, view in enumerate(views)}
    request: Request = {
        "tag": target.tag,
        "local_version": target.local_version,
        "ggml_owner": target.package.replace("-", "_") if target.ggml else None,
        "driver_libraries": tools.driver_libraries,
        "runtimes": [
            Runtime(
                libraries=r.libraries, requirement=r.requirement, folder=r.folder, policy=k.policy
            )
            for k in tools.toolkits
            for r in k.runtimes
        ],
        "sdks": {name: list(view.backend.library_folders) for name, view in sdks.items()},
        "embedded_packages": [
            *tools.platform.embedded_packages,
            *(name for view in views for name in view.backend.embedded_packages),
        ],
        "keep": list(keep),
        "bundle_from_root": tools.image is not None,
        "exclude": list(config.repair.exclude),
        "include": config.repair.include,
        "suffix": target.suffix,
        "renames": target.renames,
        "info_path": config.build_info,
        "info": build_info(target, config) if config.build_info else {},
        "toolchain": toolchain_components(target),
        "sources": source_components(target, config),
    }
    with job.stage("repair"):
        mounts = {
            "wheel": built,
            "licenses": await select_files(job.engine, source, _LICENSE),
            **tools.compile_mounts(sdk=True),
            **{name: view.environments["sdk"] for name, view in sdks.items()},
        }
        if outputs:
            mounts["src"] = outputs
        if deps and target.loads_plugins:
            mounts["plugins"] = deps
        result = await run_program(
            job,
            tools,
            "repair",
            tools.platform.repair_program,
            request,
            mounts=mounts,
            env=tools.platform.compile_env,
            root=tools.build_root,
            scratch=("build",),
            caches=("memos",),
        )
        repaired = job.made(await job.engine.select(result.tree, "wheel"))
        return Wheel.described(repaired, result.report)
