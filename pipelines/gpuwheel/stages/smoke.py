"""The smoke stage: uses the wheel on the floor, and then on this machine's own drivers."""

from dataclasses import dataclass
from typing import Literal

from gpuwheel.config import SmokeConfig
from gpuwheel.engines.values import Tree
from gpuwheel.ggml.detect import Ggml
from gpuwheel.job import Job, StepFailedError
from gpuwheel.programs.smoke import MODULES, Request
from gpuwheel.record import Report, SmokeResult
from gpuwheel.stages.program import run_program
from gpuwheel.stages.repair import Wheel
from gpuwheel.stages.requirements import fetch_requirements
from gpuwheel.stages.toolchain import Toolchain


@dataclass(frozen=True)
class SmokeTest:
    """What a project's wheels are tested with."""

    config: SmokeConfig
    files: Tree
    ggml: Ggml | None


async def smoke(job: Job, tools: Toolchain, test: SmokeTest, wheel: Wheel, python: str) -> None:
    """Add both results to the job's record of the wheel. Raise if one is `failed`."""

    def note(where: str, report: Report) -> None:
        result = SmokeResult.model_validate({"test": where, "python": python, **report})
        job.note(wheel.record, smoke=(result,))

    with job.stage("smoke"):
        requirements = [*wheel.requires, *test.config.requires]
        wheels = await fetch_requirements(job, tools, "smoke", python, requirements)
        for where in ("floor", "device"):
            if where == "device" and (reason := _no_device_test(job, tools, test)):
                note(where, {"result": "not run", "detail": reason})
                continue
            try:
                note(where, await _run(job, tools, test, wheel, python, wheels, where))
            except StepFailedError as error:
                note(where, error.report or {"result": "failed", "detail": error.excerpt})
                raise


def _no_device_test(job: Job, tools: Toolchain, test: SmokeTest) -> str | None:
    if not test.config.device:
        return "smoke.device is false"
    if not job.engine.capabilities.devices:
        return f"the {job.engine.name} engine has no devices to offer"
    if job.engine.capabilities.host_root and not tools.backend.has_driver():
        return f"this machine has no {tools.backend.name} driver"
    return None


async def _run(
    job: Job,
    tools: Toolchain,
    test: SmokeTest,
    wheel: Wheel,
    python: str,
    wheels: Tree,
    where: Literal["floor", "device"],
) -> Report:
    backend, config, floor = tools.backend, test.config, where == "floor"
    request: Request = {
        "test": where,
        "backend": backend.name,
        "tag": tools.platform.tag,
        "driver_libraries": list(backend.driver_libraries),
        "ggml_mode": test.ggml.mode if test.ggml else None,
        "ggml_registry": backend.ggml_registry,
        "imports": list(config.imports or wheel.imports),
        "init": config.init,
        "initialisers": list(test.ggml.initialisers if test.ggml else ()),
        "command": list(config.command),
        "must_name_device": backend.avoidable,
        "timeout": config.timeout,
    }
    mounts = {"wheel": wheel.tree, "wheels": wheels, "files": test.files}
    mounts["python"] = tools.environments[python]
    mounts |= {"floor": tools.root, **tools.mounts("drivers")} if floor else {}
    # Without the machine's own userland, the user's image is the nearest thing to it.
    userland = "host" if job.engine.capabilities.host_root else tools.build_root
    result = await run_program(
        job,
        tools,
        f"{where} {python}",
        tools.platform.smoke_program,
        request,
        modules=(*MODULES, type(backend).__module__),
        mounts=mounts,
        # Drivers keep compiled shaders there, which on lavapipe is nearly all of the time.
        env={"XDG_CACHE_HOME": "{shaders}", **(backend.floor_env if floor else {})},
        root=tools.root if floor else userland,
        devices=not floor,
        scratch=("build",),
        caches=("shaders",),
    )
    return result.report
