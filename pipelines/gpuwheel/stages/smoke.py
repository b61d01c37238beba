"""The smoke stage: uses the wheel on the oldest system that it claims, then on this machine."""

from collections.abc import Sequence
from typing import Literal

from gpuwheel.engines.values import Tree
from gpuwheel.errors import GpuwheelError
from gpuwheel.model.record import Report, SmokeResult
from gpuwheel.model.wheel import RepairedWheel
from gpuwheel.programs.smoke.request import Request
from gpuwheel.runner.failure import StepFailedError
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.device_test import DeviceAccess, device_access
from gpuwheel.stages.launch_counter import launch_counter
from gpuwheel.stages.local_wheels import base_wheel, known_as
from gpuwheel.stages.program import Access, run_program
from gpuwheel.stages.requirements import fetch_requirements
from gpuwheel.stages.smoke_test import SmokeTest, describe_tests, modules_of, wants_counter
from gpuwheel.stages.tools import Toolchain
from gpuwheel.stages.torch import torch_access, with_each_torch

_Where = Literal["floor", "device"]


async def smoke(
    runner: Runner, tools: Toolchain, test: SmokeTest, wheel: RepairedWheel, python: str
) -> RepairedWheel:
    """Return the wheel with both results of each backend on one Python. Raise if a test fails."""
    with runner.stage("smoke"):
        if test.base:
            wheel = wheel.serving(base_wheel(test.base, runner.local_wheels, python))
        for beside in await with_each_torch(runner, tools, wheel, python):
            for own in beside.per_backend():
                wheel = await _smoke_backend(runner, own, test, wheel, python)
    return wheel


async def _requirements(
    runner: Runner,
    tools: Toolchain,
    test: SmokeTest,
    wheel: RepairedWheel,
    python: str,
    where: _Where,
) -> Tree:
    requirements, glibc = [*wheel.requires, *test.config.requires], tools.platform.glibc(tools.tag)
    # A requirement may itself require the project. A vendor's runtime never does, and without
    # the project in its key, that large download serves every project and release.
    runtimes = {runtime.requirement for kit in tools.toolkits for runtime in kit.runtimes}
    is_known = test.base or runtimes.issuperset(requirements)
    own = {} if is_known else known_as(test.package, None, [wheel])
    gpu = _uses_torchs_gpu(tools, where)
    purpose = f"{'gpu' if gpu else 'smoke'} torch {tools.torch.release}" if tools.torch else "smoke"
    return await fetch_requirements(
        runner,
        tools,
        purpose,
        python,
        requirements,
        test.indexes,
        glibc,
        under_test=own,
        gpu=gpu,
    )


def _uses_torchs_gpu(tools: Toolchain, where: _Where) -> bool:
    """Only such a test is worth downloading the vendor's packages that torch requires."""
    return where == "device" and bool(tools.torch and tools.toolkit.runtimes)


async def _smoke_backend(
    runner: Runner, tools: Toolchain, test: SmokeTest, wheel: RepairedWheel, python: str
) -> RepairedWheel:
    wheels: Tree | None = None
    results: list[SmokeResult] = []
    backend = tools.backend.name if len(tools.toolkits) > 1 else None

    def note(where: _Where, report: Report) -> None:
        known = {"test": where, "python": python, "backend": backend}
        known["torch"] = tools.torch.version if tools.torch else None
        results.append(SmokeResult.model_validate(known | report))
        runner.note_wheel(wheel.with_results(results).record)

    access = DeviceAccess("smoke.device is false")
    if test.config.device:
        access = await device_access(runner.engine, tools)
    obstacles: dict[_Where, str | None] = {"floor": test.no_floor, "device": access.obstacle}
    for where, obstacle in obstacles.items():
        if obstacle:
            note(where, {"result": "not run", "detail": obstacle})
            continue
        if not wheels or _uses_torchs_gpu(tools, where):
            wheels = await _requirements(runner, tools, test, wheel, python, where)
        try:
            note(where, await _run(runner, tools, test, wheel, python, wheels, where, access))
        except StepFailedError as error:
            note(where, error.report or {"result": "failed", "detail": error.excerpt})
            raise
    require_computed(results, tools.backend.name, test.require_device, test.require_hardware)
    return wheel.with_results(results)


def require_computed(
    results: Sequence[SmokeResult], backend: str, device: bool, hardware: bool
) -> None:
    """Raise unless a backend has computed on the kind of device that the user requires."""
    computed = [result for result in results if result.result == "computed"]
    if hardware and all(result.device_kind != "hardware" for result in computed):
        what, flag = "Real hardware", "--require-hardware"
        problem = f"no {backend} hardware"
    elif device and not computed:
        what, flag, problem = "A device", "--require-device", f"no {backend} one"
    else:
        return
    reasons = "".join(
        f"\n  {result.test} test: "
        + (f"{result.device} is software" if result in computed else result.detail)
        for result in results
    )
    raise GpuwheelError(
        f"{what} is required, but the wheel has computed on {problem}:{reasons}",
        f"Run this on a machine with such a GPU. Or build without {flag}, and run"
        f" `gpuwheel smoke WHEEL {flag}` there.",
    )


async def _system_runtimes(runner: Runner, tools: Toolchain) -> tuple[dict[str, Tree], list[str]]:
    """Return the mount that takes the place of a runtime that users install, and its folders."""
    backend, toolkit = tools.backend, tools.toolkit
    if toolkit.policy != "system":
        return {}, []
    if not backend.needs_stubs:
        return tools.mounts("sdk"), list(backend.library_folders)
    libraries = [runtime.libraries for runtime in toolkit.runtimes]
    result = await run_program(
        runner,
        tools,
        f"{backend.name} stand-ins",
        tools.platform.stubs_program,
        {"libraries": libraries, "folders": backend.library_folders},
        mounts=tools.mounts("toolchain", "sdk"),
        env={"PATH": tools.platform.compile_env["PATH"].removeprefix("{compiler}:")},
    )
    return {"sdk": result.tree}, ["lib"]


async def _run(
    runner: Runner,
    tools: Toolchain,
    test: SmokeTest,
    wheel: RepairedWheel,
    python: str,
    wheels: Tree,
    where: _Where,
    access: DeviceAccess,
) -> Report:
    backend, floor = tools.backend, where == "floor"
    runtime, folders = await _system_runtimes(runner, tools) if floor else ({}, [])
    tests = describe_tests(test, wheel, where, backend, tools.toolkits, tools.cpu_features)
    notes = [f"it ran under {tools.platform.emulator}"] if tools.platform.emulator else []
    if floor and backend.needs_stubs:
        notes.append(f"stub libraries took the place of the {backend.name} runtime")
    torch = (
        Access() if _uses_torchs_gpu(tools, where) else await torch_access(runner, tools, python)
    )
    if torch.mounts and tools.torch and tools.torch.variant.startswith("cu"):
        notes.append("stub libraries took the place of NVIDIA's packages that only torch needs")
    request: Request = {
        **tests,
        "tag": tools.tag,
        "driver_libraries": tools.driver_libraries,
        "system_runtimes": [*tools.runtime_patterns("system"), *wheel.excluded_patterns],
        "runtime_folders": folders,
        "notes": notes,
    }
    mounts = {"wheel": wheel.tree, "wheels": wheels, "files": test.files}
    mounts |= tools.python_mounts(python) | torch.mounts
    # Drivers keep compiled shaders there, and compiling them is nearly all of lavapipe's time.
    env = {"XDG_CACHE_HOME": "{shaders}"}
    if floor:
        mounts |= {"floor": tools.floor or tools.root, **tools.mounts("drivers"), **runtime}
        env |= backend.floor_env if tools.toolkit.software_device else backend.bare_floor_env
    else:
        env |= access.env
    has_device = not floor or (backend.floor_env and tools.toolkit.software_device)
    if has_device and wants_counter(test, tools.platform, backend.name):
        mounts["counter"] = await launch_counter(runner, tools)
    name = [where, python, *([backend.name] if len(tools.toolkits) > 1 else [])]
    if tools.torch and tools.torch.wheels[python] not in tools.locked[python].packages:
        name.append(f"torch {tools.torch.release}")
    result = await run_program(
        runner,
        tools,
        " ".join(name),
        tools.platform.smoke_program,
        request,
        modules=[*modules_of(tests, backend), *tools.platform.smoke_modules],
        mounts=mounts,
        env=env,
        scratch=("build",),
        caches=("shaders",),
        **({} if floor else access.fields),
    )
    return result.report
