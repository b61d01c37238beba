"""The functions that do one of `Project`'s jobs in a single call, with its options as arguments."""

from collections.abc import Mapping
from typing import Annotated, Any

import dagger
from dagger import Doc

from gpuwheel_ci.access import Access
from gpuwheel_ci.arguments import (
    Arch,
    Backend,
    Backends,
    Cpu,
    Defines,
    Floor,
    GitDescribe,
    Link,
    Platforms,
    Python,
    Pythons,
    Release,
    RequireDevice,
    RequireHardware,
    Runtime,
    Sdist,
    Source,
    Stage,
    Step,
    Torch,
    Wheel,
)
from gpuwheel_ci.decorators import cached, never_cached, per_session
from gpuwheel_ci.order import Order
from gpuwheel_ci.project import Project


class Shortcuts(Access):
    """A part of `Gpuwheel`."""

    @per_session
    async def plan(
        self,
        source: Source,
        release: Release = None,
        backend: Backends = None,
        python: Pythons = None,
        define: Defines = None,
        as_json: Annotated[bool, Doc("Return the plan as JSON.")] = False,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        runtime: Runtime = None,
        floor: Floor = None,
        sdist: Sdist = False,
        git_describe: GitDescribe = None,
        matrix: Annotated[bool, Doc("Return a CI matrix with a job for each backend.")] = False,
        platform: Platforms = None,
        torch: Torch = None,
    ) -> str:
        """Show what a build would do, without installing or compiling anything."""
        return await _project(locals()).plan(as_json, matrix)

    @cached
    async def toolchain(
        self,
        source: Source,
        release: Release = None,
        backend: Backend = None,
        python: Python = None,
        arch: Arch = None,
    ) -> dagger.Container:
        """A container with the locked compilers and SDK, and the source in /src."""
        return await _project(locals()).toolchain()

    @cached
    async def deps(
        self,
        source: Source,
        release: Release = None,
        backend: Backend = None,
        define: Defines = None,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        platform: Platforms = None,
        torch: Torch = None,
    ) -> dagger.Directory:
        """The outputs of the project's deps command, or ggml's plugins or object files."""
        return await _project(locals()).deps()

    @cached
    async def wheel(
        self,
        source: Source,
        release: Release = None,
        backend: Backend = None,
        python: Python = None,
        define: Defines = None,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        platform: Platforms = None,
        torch: Torch = None,
    ) -> dagger.Directory:
        """The wheel as the project's own build backend made it, before repair."""
        return await _project(locals()).wheel()

    @cached
    async def repair(
        self,
        source: Source,
        release: Release = None,
        backend: Backend = None,
        python: Python = None,
        define: Defines = None,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        runtime: Runtime = None,
        platform: Platforms = None,
        torch: Torch = None,
    ) -> dagger.Directory:
        """The repaired wheel, before any check or test."""
        return await _project(locals()).repair()

    @per_session
    async def check(
        self,
        source: Source,
        wheel: Wheel = None,
        release: Release = None,
        backend: Backend = None,
        python: Python = None,
        define: Defines = None,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        runtime: Runtime = None,
        platform: Platforms = None,
        torch: Torch = None,
    ) -> str:
        """Read a wheel for faults, without running it. Fails on any that is an error."""
        from gpuwheel_ci.work import testing

        return await testing.report(Order.of(locals()), "check", wheel)

    @per_session
    async def smoke(
        self,
        source: Source,
        wheel: Wheel = None,
        release: Release = None,
        backend: Backend = None,
        python: Pythons = None,
        define: Defines = None,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        runtime: Runtime = None,
        require_device: RequireDevice = False,
        platform: Platforms = None,
        require_hardware: RequireHardware = False,
        torch: Torch = None,
    ) -> str:
        """Check a wheel, install it and run the source's smoke tests, on a GPU if there is one."""
        from gpuwheel_ci.work import testing

        return await testing.report(Order.of(locals()), "smoke", wheel)

    @never_cached
    async def shell(
        self,
        source: Source,
        stage: Stage = "wheel",
        step: Step = None,
        release: Release = None,
        backend: Backend = None,
        python: Python = None,
        define: Defines = None,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        runtime: Runtime = None,
        platform: Platforms = None,
        torch: Torch = None,
    ) -> dagger.Container:
        """Build up to a stage, and open a terminal in it with its command at hand."""
        return await _project(locals()).shell(stage, step)

    @per_session
    async def lock(
        self,
        backend: Annotated[list[str], Doc("The backends and their versions, such as cuda12.8.")],
        package: Annotated[
            list[str] | None, Doc("A conda-forge package to add, such as libcufft-dev.")
        ] = None,
    ) -> dagger.Directory:
        """Lock a toolchain for a project. Export it to gpuwheel-locks in that project's folder."""
        from gpuwheel_ci.work import locking

        return await locking.lock_toolchains(self, backend, package or [])


def _project(arguments: Mapping[str, Any]) -> Project:
    return Project(order=Order.of(arguments))
