"""The module's main object.

Dagger caches a function's result unless the function says otherwise. Where only the work shows
that a result must not be used again, reuse.py keeps it out of that cache.
"""

from dataclasses import replace
from typing import Annotated

import dagger
from dagger import Doc, dag

from gpuwheel_ci import receipts
from gpuwheel_ci.arguments import (
    Arch,
    Backends,
    Cpu,
    Deadline,
    Defines,
    Floor,
    GitDescribe,
    Link,
    Platforms,
    Pythons,
    Release,
    RequireDevice,
    RequireHardware,
    Runtime,
    Sdist,
    Source,
    Torch,
)
from gpuwheel_ci.caches import Caches
from gpuwheel_ci.decorators import cached, check, generate, object_type, per_session
from gpuwheel_ci.order import Order
from gpuwheel_ci.places import DIST, sent
from gpuwheel_ci.project import Project
from gpuwheel_ci.releases import Releases
from gpuwheel_ci.shortcuts import Shortcuts
from gpuwheel_ci.terminal import BuildError, fail, say


@object_type
class Gpuwheel(Shortcuts, Caches, Releases):
    """Build Python wheels with GPU code, and prove that they compute."""

    @cached
    def project(
        self,
        source: Source,
        release: Release = None,
        sha256: Annotated[str | None, Doc("The hash that the release's sdist must have.")] = None,
        config: Annotated[
            str | None, Doc("The path of a config file in the source, in place of its own.")
        ] = None,
    ) -> Project:
        """A project, to choose targets of and to build, whole or stage by stage."""
        return Project(order=replace(Order.of(locals()), config=config))

    @per_session
    @check
    async def build_and_test(
        self,
        source: Source,
        backend: Backends = None,
        platform: Platforms = None,
        python: Pythons = None,
    ) -> None:
        """Build the project's wheels, and smoke-test them."""
        passed, summary = await receipts.build_once(Order.of(locals()), None)
        print(summary)  # `dagger check` shows a check's own log, and nothing of `say`.
        if not passed:
            raise BuildError("The build failed.")

    @per_session
    @generate
    async def locks(self, source: Source) -> dagger.Changeset:
        """Solve the locks in the project's gpuwheel-locks again."""
        if await source.exists("gpuwheel-locks"):
            return await Project(order=Order.of(locals())).lock()
        print("The project has no gpuwheel-locks to refresh. The call 'project lock' makes them.")
        return dag.directory().changes(dag.directory())

    @per_session
    async def build(
        self,
        source: Source,
        release: Release = None,
        backend: Backends = None,
        python: Pythons = None,
        define: Defines = None,
        allow_failure: Annotated[
            bool, Doc("Return the records of a failed build too, for verdict to fail on.")
        ] = False,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        runtime: Runtime = None,
        require_device: RequireDevice = False,
        floor: Floor = None,
        sdist: Sdist = False,
        git_describe: GitDescribe = None,
        deadline: Deadline = None,
        platform: Platforms = None,
        require_hardware: RequireHardware = False,
        torch: Torch = None,
    ) -> dagger.Directory:
        """Build, repair, check and smoke-test wheels. Add export --path=dist to get them."""
        passed, summary = await receipts.build_once(Order.of(locals()), deadline)
        if not (passed or allow_failure):
            hint = "For the record and the log, end the same call with"
            fail(f"{summary}\n{hint}: --allow-failure export --path=dist\n", "The build failed.")
        say(f"{summary}\nThe files reach your machine if the call ends with export.\n")
        return await sent(DIST)

    @cached
    async def verdict(
        self, dist: Annotated[dagger.Directory, Doc("What build --allow-failure returned.")]
    ) -> str:
        """Fail unless every build record in a folder has passed."""
        from gpuwheel_ci.work import building

        return await building.verdict(dist)
