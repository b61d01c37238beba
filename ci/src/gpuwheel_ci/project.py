"""A project, whose targets are chosen with `with-*`, and whose stages can be called one by one."""

from dataclasses import replace
from typing import Annotated

import dagger
from dagger import Doc

from gpuwheel_ci.arguments import Deadline, Dist, Stage, Step, WheelName
from gpuwheel_ci.decorators import cached, never_cached, object_type, per_session
from gpuwheel_ci.order import Order
from gpuwheel_ci.results import Result

_Wheels = Annotated[
    dagger.Directory | None, Doc("A folder of wheels. Default: what the stage before makes.")
]
_Deps = Annotated[
    dagger.Directory | None, Doc("What deps returned, changed. Default: what it returns.")
]
_Shards = Annotated[int | None, Doc("Split each build over this many machines.")]
_Within = Annotated[
    str | None, Doc("Split each build over as many machines as end it in this time, such as 30m.")
]


@object_type
class Project:
    """A project with its config. The with functions choose in place of that config."""

    order: Order

    @cached
    def with_backend(
        self, name: Annotated[str, Doc("Such as cuda12.6, rocm, sycl, vulkan, cpu or all.")]
    ) -> "Project":
        """Build for this backend. Repeat it for several."""
        return Project(order=self.order.adding("backend", name))

    @cached
    def with_platform(
        self, name: Annotated[str, Doc("linux, linux-aarch64, windows or windows-mingw.")]
    ) -> "Project":
        """Build for this platform. Repeat it for several."""
        return Project(order=self.order.adding("platform", name))

    @cached
    def with_arch(
        self, name: Annotated[str, Doc("Such as 8.6, 12.0+PTX, gfx1100 or RTX 3060.")]
    ) -> "Project":
        """Compile for this GPU architecture. Repeat it for several."""
        return Project(order=self.order.adding("arch", name))

    @cached
    def with_python(self, version: Annotated[str, Doc("Such as 3.10, 3.14t or all.")]) -> "Project":
        """Build for this Python, and test on it. Repeat it for several."""
        return Project(order=self.order.adding("python", version))

    @cached
    def with_torch(self, version: Annotated[str, Doc("Such as 2.11, or none.")]) -> "Project":
        """Build an extension for this release of torch. Repeat it for several."""
        return Project(order=self.order.adding("torch", version))

    @cached
    def with_define(
        self,
        name: Annotated[str, Doc("The CMake variable.")],
        value: Annotated[str, Doc("Its value.")],
    ) -> "Project":
        """Set a CMake define. Repeat it for several."""
        return Project(order=self.order.adding("define", f"{name}={value}"))

    @cached
    def with_package(self, name: Annotated[str, Doc("Its name or its folder.")]) -> "Project":
        """Build only this one of the config's packages, and the earlier ones that it needs."""
        return Project(order=replace(self.order, packages=[*self.order.packages, name]))

    @cached
    def with_cpu(
        self, level: Annotated[str, Doc("dispatch, basic, avx, avx2 or avx512.")]
    ) -> "Project":
        """Choose the processor's instruction sets. Use commas for a wheel of each."""
        return Project(order=self.order.setting("cpu", level))

    @cached
    def with_link(self, mode: Annotated[str, Doc("dynamic or static.")]) -> "Project":
        """Choose how the project's libraries are linked. Use a comma for both."""
        return Project(order=self.order.setting("link", mode))

    @cached
    def with_runtime(self, policy: Annotated[str, Doc("pip, system or bundle.")]) -> "Project":
        """Choose where the wheel gets the vendor's libraries."""
        return Project(order=self.order.setting("runtime", policy))

    @cached
    def with_floor(self, tag: Annotated[str, Doc("manylinux_2_28 or manylinux2014.")]) -> "Project":
        """Choose the oldest Linux that the wheel is for."""
        return Project(order=self.order.setting("floor", tag))

    @cached
    def with_git_describe(
        self, text: Annotated[str, Doc("A tag, or what git describe prints.")]
    ) -> "Project":
        """Give the version of a project that takes it from git."""
        return Project(order=self.order.setting("git_describe", text))

    @cached
    def with_sdist(self) -> "Project":
        """Put an sdist beside the wheels."""
        return Project(order=self.order.setting("sdist", True))

    @cached
    def with_require_device(self) -> "Project":
        """Fail unless the wheel has computed on a device, which may be a software one."""
        return Project(order=self.order.setting("require_device", True))

    @cached
    def with_require_hardware(self) -> "Project":
        """Fail unless the wheel has computed on a real GPU."""
        return Project(order=self.order.setting("require_hardware", True))

    @cached
    def with_shards(
        self, files: Annotated[dagger.Directory, Doc("What shard has returned, at any depth.")]
    ) -> "Project":
        """Let build take compiles from shards. Repeat it for several folders."""
        return Project(order=replace(self.order, shards=[*self.order.shards, files]))

    @cached
    def with_toolchain(
        self, container: Annotated[dagger.Container, Doc("What toolchain returned, changed.")]
    ) -> "Project":
        """Build with that container's root, /toolchain, /sdk and added variables."""
        return Project(order=replace(self.order, toolchain=container))

    @per_session
    async def plan(
        self,
        as_json: Annotated[bool, Doc("Return the plan as JSON.")] = False,
        matrix: Annotated[
            bool, Doc("Return a CI matrix, with a job per backend or shard.")
        ] = False,
        shards: _Shards = None,
        within: _Within = None,
    ) -> str:
        """Show what a build would do, without installing or compiling anything."""
        from gpuwheel_ci.work import planning

        return await planning.describe(self.order, as_json, matrix, shards, within)

    @cached
    async def build(self, deadline: Deadline = None) -> Result:
        """Build, repair, check and smoke-test the wheels."""
        from gpuwheel_ci.work import building

        return await building.build(self.order, deadline)

    @cached
    async def shard(
        self, share: Annotated[str, Doc("Such as 3/8.")], deadline: Deadline = None
    ) -> dagger.Directory:
        """Compile one machine's share, for with-shards on another."""
        from gpuwheel_ci.work import building

        return await building.shard(self.order, share, deadline)

    @cached
    async def toolchain(self) -> dagger.Container:
        """A container with the locked compilers and SDK, and the source in /src."""
        from gpuwheel_ci.work import stages

        return await stages.container(self.order, "toolchain", None)

    @cached
    async def deps(self) -> dagger.Directory:
        """The outputs of the project's deps command, or ggml's plugins or object files."""
        from gpuwheel_ci.work import stages

        return await stages.product(self.order, "deps")

    @cached
    async def wheel(self, deps: _Deps = None) -> dagger.Directory:
        """The wheel as the project's own build backend made it, before repair."""
        from gpuwheel_ci.work import stages

        return await stages.product(self.order, "wheel", deps=deps)

    @cached
    async def repair(self, wheels: _Wheels = None, deps: _Deps = None) -> dagger.Directory:
        """The repaired wheel, before any check or test."""
        from gpuwheel_ci.work import stages

        return await stages.product(self.order, "repair", wheels, deps)

    @cached
    async def check(self, wheels: _Wheels = None) -> Result:
        """Read wheels for faults, without running them."""
        from gpuwheel_ci.work import testing

        return await testing.examine(self.order, "check", wheels)

    @cached
    async def smoke(self, wheels: _Wheels = None) -> Result:
        """Check wheels, install them and run the project's tests, on a GPU if there is one."""
        from gpuwheel_ci.work import testing

        return await testing.examine(self.order, "smoke", wheels)

    @cached
    async def kit(self, dist: Dist, wheel: WheelName = None) -> dagger.File:
        """One .pyz file with a wheel and its tests, for a machine that has a GPU."""
        from gpuwheel_ci.work import testing

        return await testing.kit(self.order, dist, wheel)

    @never_cached
    async def shell(self, stage: Stage = "wheel", step: Step = None) -> dagger.Container:
        """Build up to a stage, and open a terminal in it with its command at hand."""
        from gpuwheel_ci.work import stages

        return (await stages.container(self.order, stage, step)).terminal()

    @per_session
    async def lock(
        self,
        package: Annotated[
            list[str] | None, Doc("A conda-forge package to add. Default: the last lock's.")
        ] = None,
    ) -> dagger.Changeset:
        """Pin the toolchains, the tags and the Python requirements, in gpuwheel-locks."""
        from gpuwheel_ci.work import locking

        return await locking.lock_project(self.order, package)
