"""The check stage: reads the repaired wheel, and fails on any finding that is an error."""

from typing import TYPE_CHECKING

from gpuwheel.backends import find_backend
from gpuwheel.config.schema import CheckConfig
from gpuwheel.locks.environments import checker
from gpuwheel.model.record import Finding, Report
from gpuwheel.model.target import Target
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.runner.failure import StepFailedError
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.program import run_program
from gpuwheel.stages.tools import Toolchain

if TYPE_CHECKING:
    from gpuwheel.checks.rule import Asked
    from gpuwheel.programs.check import Request

# conda-forge's capstone finds its library through this variable.
_ENV = {"CONDA_PREFIX": "{tools}"}


async def check(
    runner: Runner,
    tools: Toolchain,
    wheel: RepairedWheel,
    target: Target | None = None,
    config: CheckConfig | None = None,
) -> RepairedWheel:
    """Return the wheel with its findings. With `target`, it must also hold what that asked for."""
    config = config or CheckConfig()
    request: Request = {
        "tag": tools.tag,
        "driver_libraries": tools.driver_libraries,
        "runtimes": [*tools.runtime_patterns("system"), *wheel.excluded_patterns],
        "asked": _asked(target) if target else None,
        "ignore": list(config.ignore),
        "max_size": config.max_size,
        "strict": config.strict,
    }

    def noted(report: Report) -> RepairedWheel:
        checked = wheel.with_findings(map(Finding.model_validate, report.get("findings", ())))
        runner.note_wheel(checked.record)
        return checked

    with runner.stage("check"):
        mounts = {
            "wheel": wheel.tree,
            "tools": await runner.install("checker", checker(tools.platform)),
        }
        if tools.torch and target:
            request["torch"] = tools.torch.version
            mounts["python"] = tools.environments[target.pythons[0]]
        try:
            result = await run_program(
                runner,
                tools,
                "check",
                "gpuwheel.programs.check",
                request,
                mounts=mounts,
                env=_ENV,
                caches=("memos",),
            )
        except StepFailedError as error:
            noted(error.report)
            raise
        return noted(result.report).with_device_needs(result.report["device_needs"])


def _asked(target: Target) -> "Asked":
    # Where dispatch is only the default, a project's own CPU flags get a warning, not an error.
    level = target.cpu if target.cpu_level == "dispatch" else target.cpu_level
    return {
        "backends": [
            {
                "backend": toolkit.backend,
                "architectures": list(toolkit.architectures),
                "runtimes": [runtime.libraries for runtime in toolkit.runtimes],
            }
            for toolkit in target.kits
            if find_backend(toolkit.backend).lock
        ],
        "tag": target.tag,
        "cpu": level,
        "link": target.link,
    }
