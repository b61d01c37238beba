"""The toolchain stage: installs a target's locked environments, and makes the root from them."""

from gpuwheel.base.concurrency import gather
from gpuwheel.model.target import Target
from gpuwheel.platforms import find_platform
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.cxx_runtime import with_cxx_runtime
from gpuwheel.stages.driver_stubs import with_driver_stubs
from gpuwheel.stages.tools import Toolchain


async def toolchain(runner: Runner, target: Target) -> Toolchain:
    """Install all of a target's environments, side by side."""
    engine, platform = runner.engine, find_platform(target.platform)
    backends = [platform.backend(toolkit.backend) for toolkit in target.kits]
    with runner.stage("toolchain"):
        trees = await gather(
            runner.install(name if name[0].isalpha() else f"{locked.mount} {name}", locked)
            for name, locked in target.environments.items()
        )
        environments = dict(zip(target.environments, trees, strict=True))
        tools = Toolchain(
            platform=platform,
            backend=backends[0],
            toolkits=target.kits,
            tag=target.tag,
            environments=environments,
            root=await platform.root(engine, environments),
            image=await engine.pull(target.image) if target.image else None,
            floor=await platform.floor(engine, environments),
            compiler=await platform.compiler(engine),
            sdk_compilers={
                backend.name: await platform.compiler(engine, backend) for backend in backends
            },
            cpu_features=platform.cpu_features.get(target.cpu_level or "", ()),
            torch=target.torch,
            locked=target.environments,
            pins=target.pins,
        )
        return await with_driver_stubs(runner, await with_cxx_runtime(runner, tools))
