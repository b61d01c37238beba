"""The toolchain stage: installs a target's locked environments, and makes the root from them."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpuwheel.backends import Backend, find_backend
from gpuwheel.concurrency import gather
from gpuwheel.engines.store import EPOCH
from gpuwheel.engines.values import Tree
from gpuwheel.job import Job
from gpuwheel.planning import Target
from gpuwheel.platforms import Platform, find_platform

_COMPILER_CACHE = {
    "CCACHE_DIR": "{ccache}",
    "CCACHE_CONFIGPATH": "{tmp}/ccache.conf",
    "CCACHE_STATSLOG": "{tmp}/ccache.log",
    "CCACHE_TEMPDIR": "{tmp}/ccache",
    # Files are laid out afresh for each step, so their times and inodes say nothing.
    "CCACHE_COMPILERCHECK": "content",
    "CCACHE_NOINODECACHE": "1",
    "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
}


@dataclass(frozen=True)
class Toolchain:
    """A target's installed environments."""

    platform: Platform
    backend: Backend
    root: Tree
    compiler: Tree
    environments: Mapping[str, Tree]
    image: Tree | None = None

    @property
    def build_root(self) -> Tree:
        """The root of the steps that make a wheel. The check and the floor test keep `root`."""
        return self.image or self.root

    def mounts(self, *names: str) -> dict[str, Tree]:
        """Return those of the named environments that this target has."""
        return {name: self.environments[name] for name in names if name in self.environments}

    def compile_mounts(self, *, sdk: bool) -> dict[str, Tree]:
        """Return what a step needs to compile. Without the SDK, it is the same for all backends."""
        return self.mounts("toolchain", *(["sdk"] if sdk else [])) | {"compiler": self.compiler}

    def compile_env(self, *, sdk: bool) -> dict[str, str]:
        """Return the environment that goes with `compile_mounts`."""
        env = {**self.platform.compile_env, **_COMPILER_CACHE, "SOURCE_DATE_EPOCH": str(EPOCH)}
        for name, value in self.backend.compile_env.items() if sdk else ():
            env[name] = f"{env[name]}:{value}" if name == "PATH" else value
        return env


async def toolchain(job: Job, target: Target) -> Toolchain:
    """Install every environment side by side."""
    platform = find_platform(target.platform)
    with job.stage("toolchain"):
        trees = await gather(
            job.install(name if name == each.mount else f"{each.mount} {name}", each)
            for name, each in target.environments.items()
        )
        environments = dict(zip(target.environments, trees, strict=True))
        return Toolchain(
            platform=platform,
            backend=find_backend(target.backend),
            root=await platform.root(job.engine, environments),
            compiler=await platform.compiler(job.engine),
            environments=environments,
            image=await job.engine.pull(target.image) if target.image else None,
        )
