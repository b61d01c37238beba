"""The module's functions. Each calls the same commands as the command line does.

dagger.json turns Dagger's cache of function results off: a source may be a branch, and a summary
has to be shown each time. The steps below a function are cached all the same.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import dagger
from dagger import Doc, dag, function, object_type

from gpuwheel import BuildRecord, Config
from gpuwheel.base import network
from gpuwheel.cli.summary import print_plan, print_summary, print_wheel_tests
from gpuwheel.commands.build import build_plan
from gpuwheel.commands.lock import write_locks
from gpuwheel.commands.run_until import check_prebuilt, examine, product
from gpuwheel.commands.shell import ENTER, before_running
from gpuwheel.commands.step_names import stage_named
from gpuwheel.engines.lockfile import OWN_FOLDER
from gpuwheel.planning.ci_matrix import matrix as as_matrix
from gpuwheel.runner.deadline import deadline_after
from gpuwheel.runner.record_files import read_record, with_log_beside, write_record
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
    Torch,
    Wheel,
)
from gpuwheel_ci.caches import Caches
from gpuwheel_ci.context import DIST, BuildError, open_context, open_engine, plain_errors
from gpuwheel_ci.display import headline, rendered, say
from gpuwheel_ci.releases import Releases
from gpuwheel_ci.request import Request


@object_type
class Gpuwheel(Caches, Releases):
    """Build Python wheels with GPU code, and prove that they compute."""

    channel_alias: Annotated[
        dagger.Secret | None, Doc("A server with a conda-forge folder, as env://VARIABLE.")
    ] = None
    index_url: Annotated[
        dagger.Secret | None, Doc("A Python package index, as env://VARIABLE.")
    ] = None
    proxy: Annotated[
        dagger.Secret | None, Doc("A proxy in place of the engine's own, as env://VARIABLE.")
    ] = None
    no_proxy: Annotated[str | None, Doc("The hosts that are reached without that proxy.")] = None
    ca_file: Annotated[dagger.File | None, Doc("A bundle of CA certificates to trust.")] = None
    debian_mirror: Annotated[
        dagger.Secret | None, Doc("A mirror of Debian's archive, for ROCm, as env://VARIABLE.")
    ] = None
    remote_cache: Annotated[
        dagger.Secret | None, Doc("A server for the compiler cache, as env://VARIABLE.")
    ] = None

    @function
    async def build(
        self,
        source: Source,
        release: Release = None,
        backend: Backends = None,
        python: Pythons = None,
        define: Defines = None,
        allow_failure: Annotated[
            bool, Doc("Return the records of a failed build too. `verdict` then fails on them.")
        ] = False,
        arch: Arch = None,
        cpu: Cpu = None,
        link: Link = None,
        runtime: Runtime = None,
        require_device: RequireDevice = False,
        floor: Floor = None,
        sdist: Sdist = False,
        git_describe: GitDescribe = None,
        deadline: Annotated[
            str | None, Doc("Stop after this long, such as 5h30m, in time for `cache-export`.")
        ] = None,
        platform: Platforms = None,
        require_hardware: RequireHardware = False,
        torch: Torch = None,
    ) -> dagger.Directory:
        """Build, repair, check and smoke-test wheels. Add `export --path=dist` to get them."""
        request = await self._request(locals())
        with open_context() as context:
            end = deadline_after(deadline)
            plan = await request.plan(context)
            built = await build_plan(context, plan, DIST, end)
            records = [with_log_beside(record, DIST) for record in built]
            for record in records:
                write_record(record, DIST)
        if not (allow_failure or all(record.status == "passed" for record in records)):
            raise BuildError(
                f"The build of {headline(plan)} failed.\n{_summary(records)}"
                + "\nThe record and the log are still in the engine. "
                + request.advice("--allow-failure", "export", "--path=dist")
            )
        say(_summary(records))
        if not allow_failure:
            advice = request.advice("export", "--path=dist")
            say(f"\nOnly `export` takes the wheels out of the engine. {advice}\n")
        return await dag.current_module().workdir(str(DIST)).sync()

    @function
    async def verdict(
        self, dist: Annotated[dagger.Directory, Doc("What `build --allow-failure` returned.")]
    ) -> str:
        """Fail unless every build record in a folder has passed."""
        await dist.filter(include=["*.record.json"]).export(str(DIST))
        with plain_errors():
            records = [read_record(path) for path in sorted(DIST.glob("*.record.json"))]
        if not records:
            raise BuildError("The folder has no build record.")
        if any(record.status != "passed" for record in records):
            raise BuildError(f"The build failed.\n{_summary(records)}")
        return f"Passed: {', '.join(dict.fromkeys(record.target.backend for record in records))}\n"

    @function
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
        request = await self._request(locals())
        with open_context() as context:
            plan = await request.plan(context)
        if matrix:
            return json.dumps(as_matrix(plan))
        if as_json:
            return network.redact(plan.model_dump_json(indent=1))
        return rendered(lambda console: print_plan(plan, console))

    @function
    async def toolchain(
        self,
        source: Source,
        release: Release = None,
        backend: Backend = None,
        python: Python = None,
        arch: Arch = None,
    ) -> dagger.Container:
        """A container with the locked compilers and SDK, and the source in /src."""
        return await _container(await self._request(locals()), "toolchain", None)

    @function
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
        return await _product(await self._request(locals()), "deps")

    @function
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
        return await _product(await self._request(locals()), "wheel")

    @function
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
        return await _product(await self._request(locals()), "repair")

    @function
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
        return await _examined(await self._request(locals()), "check", wheel)

    @function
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
        return await _examined(await self._request(locals()), "smoke", wheel)

    @function
    async def shell(
        self,
        source: Source,
        stage: Annotated[
            str, Doc("toolchain, sdist, configure, deps, wheel, repair, check or smoke.")
        ] = "wheel",
        step: Annotated[
            str | None, Doc("One of that stage's steps. Default: its main one.")
        ] = None,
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
        request = await self._request(locals())
        return (await _container(request, stage, step)).terminal()

    @function
    async def lock(
        self,
        backend: Annotated[list[str], Doc("The backends and their versions, such as cuda12.8.")],
        package: Annotated[
            list[str] | None, Doc("A conda-forge package to add, such as libcufft-dev.")
        ] = None,
    ) -> dagger.Directory:
        """Lock a toolchain for a project. Add `export --path=gpuwheel-locks` in its folder."""
        await self._use_mirrors()
        with open_context() as context:
            await write_locks(context, Config.from_options(backend), package or [], Path.cwd())
        return await dag.current_module().workdir(OWN_FOLDER).sync()

    async def _request(self, arguments: Mapping[str, Any]) -> Request:
        await self._use_mirrors()
        return await Request.of(arguments)

    async def _use_mirrors(self) -> None:
        """Set the variables that gpuwheel reads its mirrors from."""
        proxy = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        for names, secret in [
            ((network.CHANNEL_VARIABLE,), self.channel_alias),
            (("PIP_INDEX_URL",), self.index_url),
            (("GPUWHEEL_DEBIAN_MIRROR",), self.debian_mirror),
            ((network.REMOTE_CACHE_VARIABLE,), self.remote_cache),
            (proxy, self.proxy),
        ]:
            if secret:
                os.environ.update(dict.fromkeys(names, (await secret.plaintext()).strip()))
        if self.no_proxy:
            os.environ.update(no_proxy=self.no_proxy, NO_PROXY=self.no_proxy)
        if self.ca_file:
            await self.ca_file.export(file := str(Path("certificates.pem").absolute()))
            os.environ["SSL_CERT_FILE"] = file


async def _container(request: Request, stage: str, step: str | None) -> dagger.Container:
    with open_context(engine := open_engine()) as context:
        stage = stage_named(stage)
        found = await before_running(context, await request.plan(context), stage, step)
        return await engine.container(found, ENTER)


async def _product(request: Request, stage: str) -> dagger.Directory:
    with open_context(engine := open_engine()) as context:
        return await engine.directory(await product(context, await request.plan(context), stage))


async def _examined(request: Request, stage: str, wheel: dagger.File | None) -> str:
    with open_context() as context:
        path = Path(await wheel.export(str(DIST / await wheel.name()))) if wheel else None
        if path and stage == "check":
            wheels = [await check_prebuilt(context, path, request.options.get("backend", ()))]
        else:
            wheels = await examine(context, await request.plan(context), stage, path)
    return rendered(lambda console: print_wheel_tests(wheels, console))


def _summary(records: list[BuildRecord]) -> str:
    return rendered(lambda console: print_summary(records, DIST, console, console))
