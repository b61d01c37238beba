"""Runs each step as a container, and leaves the caching to Dagger."""

import collections
import functools
import itertools
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import dagger

from gpuwheel.base.concurrency import Once, gather, while_running
from gpuwheel.base.immutable import digest_of
from gpuwheel.base.shared_cache import shared_cache_settings
from gpuwheel.engines.caches.steps import is_portable, sees_machine
from gpuwheel.engines.dagger.admin import DaggerAdmin
from gpuwheel.engines.dagger.agent import places
from gpuwheel.engines.dagger.agent.command import command_of
from gpuwheel.engines.dagger.agent.messages import reported_error
from gpuwheel.engines.dagger.agents import START, with_downloads, with_steps
from gpuwheel.engines.dagger.bootstrap import PLATFORM
from gpuwheel.engines.dagger.session import Session, cause_of, engine_errors, plumbing
from gpuwheel.engines.dagger.trees import DaggerTrees
from gpuwheel.engines.protocol import SHELL, SILENT, Capabilities, Monitor, Outcome
from gpuwheel.engines.values import OUT, TMP, Environment, Step, Tree
from gpuwheel.errors import DownloadError, EngineError, UsageError

if TYPE_CHECKING:
    from gpuwheel.engines.dagger.shared import SharedVolumes

_DOWNLOADER = "gpuwheel.engines.fetch"
_NEEDED_IN_AN_IMAGE = ("/lib64/ld-linux-x86-64.so.2", "/bin/sh")


class DaggerEngine(DaggerTrees):
    """Gives steps the same paths as the `local` engine does, so that they build the same bytes."""

    name = "dagger"
    #: `devices` is probed during the first installation, and is False until then.
    capabilities = Capabilities(
        isolation=True,
        blocks_network=False,
        devices=False,
        host_root=False,
        images=True,
        platforms=("linux-x86_64",),
    )

    def __init__(self, session: Session, cache: Path) -> None:
        super().__init__(session, cache)
        self._images: dict[str, tuple[dagger.Container, dict[str, str]]] = {}
        self._probes: Once[None] = Once()
        self._locks: dict[str, anyio.Lock] = collections.defaultdict(anyio.Lock)
        self._passed: dict[str, Tree] = {}
        self._failures: collections.Counter[str] = collections.Counter()

    @functools.cached_property
    def _shared(self) -> "SharedVolumes | None":
        if not (settings := shared_cache_settings()):
            return None
        from gpuwheel.engines.dagger.shared import SharedVolumes  # Its library is slow to import.

        return SharedVolumes(settings, self.cache_admin(), self)

    def step_cache(self) -> None:
        return None

    def cache_admin(self) -> DaggerAdmin:
        return DaggerAdmin(self._session, self._agents)

    async def install(self, environment: Environment, monitor: Monitor = SILENT) -> Outcome:
        key, prefix = environment.key, f"/{environment.mount}"
        async with self._locks[key]:
            if key in self._remote:
                return Outcome(tree=Tree(digest=key), cached=True)
            request = {"name": key, "environment": environment.model_dump(mode="json")}
            with engine_errors():
                bare = await self._agents.bare(monitor)
                # The agent imports the downloader lazily, so the module has to be named here.
                agent = await self._agents.add(bare, "install", request, [_DOWNLOADER])
                agent = await self._agents.with_settings(agent, "install", {})
                agent = with_downloads(self._dag, agent)
                agent = agent.with_mounted_directory(prefix, self._dag.directory())
                try:
                    done, result = await self._agents.run(agent, key, f"install {prefix}", monitor)
                except dagger.ExecError as error:
                    raise _install_error(error) from None
                await self._probes.get("devices", self._probe_devices)
                with plumbing():
                    tree = self._hold_directory(key, await done.directory(prefix).sync())
        return Outcome(tree=tree, cached=result.session != self._session.name)

    async def pull(self, image: str) -> Tree:
        with engine_errors():
            try:
                container = await self._dag.container(platform=PLATFORM).from_(image).sync()
            except dagger.QueryError as error:
                raise UsageError(
                    f"Could not pull the image {image}: {cause_of(error)}.",
                    "Check `image` in the config, and log in to its registry with `docker login`.",
                ) from None
            for path in _NEEDED_IN_AN_IMAGE:
                if not await container.exists(path, do_not_follow_symlinks=True):
                    raise UsageError(
                        f"The image {image} has no {path}.", "Choose one with glibc and a shell."
                    )
            return self._hold_image(image, container, await variables_of(container))

    async def run(self, step: Step, monitor: Monitor = SILENT) -> Outcome:
        # This goes into Dagger's own key, so a step that must always run gets a new one.
        key = f"{step.key}-{uuid.uuid4().hex}" if sees_machine(step) else step.key
        async with self._locks[key]:
            if key in self._passed:
                return Outcome(tree=self._passed[key], cached=True)
            # Dagger keeps a failed step's files only if it also caches the failure. So each attempt
            # has a number, and a cached failure from another session leads to the next attempt.
            with engine_errors():
                shared = self._shared if is_portable(step) else None
                share = bool(shared and await shared.prepare(step))
                for attempt in itertools.count(self._failures[key]):
                    name = f"{key}-{attempt}"
                    agent = await self._with_agent(step, "run", name=name, share=share)
                    agent = with_steps(self._dag, agent)
                    done, result = await self._agents.run(agent, name, step.name, monitor)
                    if not (cached := result.session != self._session.name) or not result.exit_code:
                        break
                if shared and share and not (cached or result.recalled or result.exit_code):
                    await shared.send(step, done)
            tree = self._hold(result.files)
            if result.files:  # Otherwise every empty mount would depend on this step.
                self._remote.setdefault(tree.digest, done.directory(f"/{OUT}"))
            if result.exit_code == 0:
                self._passed[key] = tree
                return Outcome(tree=tree, cached=cached or result.recalled)
            self._failures[key] = attempt + 1
        remains = {
            mount: self._hold_directory(uuid.uuid4().hex, done.directory(f"/{mount}"))
            for mount in (*step.writable, *step.scratch, TMP)
        }
        return Outcome(tree=tree, cached=False, exit_code=result.exit_code, remains=remains)

    async def shell(self, step: Step, argv: Sequence[str] = SHELL) -> int:
        from gpuwheel.engines.dagger import terminal  # It can be imported only on POSIX.

        step = step.model_copy(update={"env": {"TERM": "xterm", **step.env}})
        request = {"argv": list(argv), "size": terminal.terminal_size(), "name": uuid.uuid4().hex}
        with tempfile.TemporaryDirectory() as folder, engine_errors():
            agent = await self._with_agent(step, "shell", **request)
            async with await anyio.create_unix_listener(path := f"{folder}/socket") as listener:
                agent = agent.with_unix_socket(places.SOCKET, self._dag.host().unix_socket(path))
                ending = agent.with_exec(START).file(f"{places.RESULT}/exit-code")
                async with while_running(lambda: terminal.relay(listener)):
                    return int(await ending.contents())

    async def container(self, step: Step, argv: Sequence[str] = SHELL) -> dagger.Container:
        """Return a step's build environment as a container, with `argv` as its terminal command.

        The trees are copied into its file system, not mounted, so an export of it includes them.
        """
        step = step.model_copy(update={"network": False, "secrets": {}})
        command = command_of(step, argv, self._variables(step))
        container = await self._step_container(step, copy=True)
        for name, value in command.env.items():
            container = container.with_env_variable(name, value)
        return container.with_workdir(str(command.cwd)).with_default_terminal_cmd([*command.argv])

    def _hold_image(
        self, image: str, container: dagger.Container, variables: dict[str, str]
    ) -> Tree:
        self._images[digest := digest_of("image", image)] = container.with_user("0:0"), variables
        return self._hold_directory(digest, container.rootfs())

    async def _with_agent(self, step: Step, agent: str, **request: Any) -> dagger.Container:
        request["step"] = step.model_dump(mode="json", exclude={"name", "secrets"})
        request["image"] = self._variables(step)
        container = await self._agents.add(await self._step_container(step), agent, request)
        if not (step.network or step.secrets):
            return container
        secrets = {name: secret.get_secret_value() for name, secret in step.secrets.items()}
        # Dagger identifies a secret by its name, so different contents need different names.
        name = "-".join(["step", *sorted(secrets)])
        return await self._agents.with_settings(container, name, secrets)

    async def _step_container(self, step: Step, *, copy: bool = False) -> dagger.Container:
        if step.root == "host":
            raise EngineError("The dagger engine cannot run a step on the client's own userland.")
        if step.root.digest in self._images:
            container, _ = self._images[step.root.digest]
        else:
            root = await self.directory(step.root)
            container = self._dag.container(platform=PLATFORM).with_rootfs(root)
        names = sorted(step.mounts)
        mounts = await gather(
            (self._writable_directory if name in step.writable else self.directory)(
                step.mounts[name]
            )
            for name in names
        )
        empty = dict.fromkeys((*step.scratch, OUT, TMP), self._dag.directory())
        for name, directory in (dict(zip(names, mounts, strict=True)) | empty).items():
            if copy:
                container = container.with_directory(f"/{name}", directory)
            else:
                read_only = name in step.mounts and name not in step.writable
                container = container.with_mounted_directory(
                    f"/{name}", directory, read_only=read_only
                )
        for name in step.caches:
            volume = self._dag.cache_volume(f"gpuwheel-{name}")
            container = container.with_mounted_cache(f"/{name}", volume)
        return _with_gpus(container) if step.devices else container

    def _variables(self, step: Step) -> dict[str, str]:
        image = self._images.get(step.root.digest) if isinstance(step.root, Tree) else None
        return image[1] if image else {}

    async def _probe_devices(self) -> None:
        """Find out whether the engine has GPUs by asking for them. Dagger has no other way."""
        probe = _with_gpus(await self._agents.bare()).with_exec(["/lib64/micromamba", "--version"])
        with plumbing():  # Dagger would show the probe if its error left this block.
            try:
                await probe.sync()
            except dagger.QueryError:
                return
        self.capabilities = self.capabilities.model_copy(update={"devices": True})


async def variables_of(container: dagger.Container) -> dict[str, str]:
    """Return a container's environment variables."""
    with plumbing():
        variables = await container.env_variables()
        return {await variable.name(): await variable.value() for variable in variables}


def _with_gpus(container: dagger.Container) -> dagger.Container:
    # NVIDIA's container hook leaves out the Vulkan driver unless all capabilities are requested.
    with_all_drivers = container.with_env_variable("NVIDIA_DRIVER_CAPABILITIES", "all")
    return with_all_drivers.experimental_with_all_gp_us()


def _install_error(error: dagger.ExecError) -> Exception:
    if reported := reported_error(error.stderr):
        return DownloadError(reported.message, reported.hint)
    return EngineError(f"The Dagger engine could not install a toolchain: {cause_of(error)}.")
