"""Builds with a toolchain container that the caller has changed.

Its root becomes the build's image, and its /toolchain and /sdk replace the locked ones. Each is
known by its content, so that no cache takes a result of the locked toolchain for one of its own.
"""

from typing import Self

import dagger
from dagger import dag

from gpuwheel import Plan, UsageError
from gpuwheel.base.immutable import Frozen, digest_of
from gpuwheel.engines.dagger.engine import DaggerEngine, variables_of
from gpuwheel.engines.dagger.session import ModuleSession
from gpuwheel.engines.protocol import SILENT, Monitor, Outcome
from gpuwheel.engines.values import Environment, Step, Tree
from gpuwheel.model.target import Target
from gpuwheel_ci.places import CACHE

_LABEL = "gpuwheel.toolchain"
_CHANGEABLE = ("toolchain", "sdk")
_HINT = "Pass a container that the toolchain function has returned for the same target."


class _Origin(Frozen):
    """What a container was made from. Its label holds this."""

    target: str
    #: The key of each environment in `_CHANGEABLE`, by its mount.
    environments: dict[str, str]
    mount_points: tuple[str, ...]
    #: All its variables, and the names of those that came from the config's image.
    variables: dict[str, str]
    of_image: tuple[str, ...]


async def labelled(container: dagger.Container, step: Step, target: Target) -> dagger.Container:
    """Return the toolchain's container, marked so that later changes to it can be found."""
    variables = await variables_of(container)
    origin = _Origin(
        target=f"{target.backend} on {target.platform}",
        environments=_environments(target),
        mount_points=tuple(name for name in step.mount_points if name not in step.caches),
        variables=variables,
        of_image=tuple(variables.keys() - step.env.keys()) if target.image else (),
    )
    return container.with_label(_LABEL, origin.model_dump_json())


class ChangedToolchain(DaggerEngine):
    """The module's engine, with a container in place of an image and of two environments."""

    image: str
    _origin: _Origin
    _root: Tree
    #: What takes the place of each of the origin's environments, by its key.
    _changed: dict[str, Tree]

    @classmethod
    async def of(cls, container: dagger.Container) -> Self:
        """Read a container, or reject one whose changes a build would not see."""
        if not (label := await container.label(_LABEL)):
            raise UsageError("That container is no toolchain of gpuwheel's.", _HINT)
        origin, variables = _Origin.model_validate_json(label), await variables_of(container)
        for name in origin.variables.keys() - origin.of_image:
            if variables.pop(name, None) != origin.variables[name]:
                raise UsageError(
                    f"The container has another {name}, and gpuwheel sets that itself.",
                    "Set it in the config's env table.",
                )
        root = container.rootfs()
        for name in origin.mount_points:
            root = root.without_directory(name)
        self = cls(ModuleSession(dag), CACHE)
        self._origin, self._changed = origin, {}
        for name, key in origin.environments.items():
            folder = container.directory(f"/{name}")
            digest = digest_of("changed", await folder.digest())
            self._changed[key] = self._hold_directory(digest, folder)
        folders = [tree.digest for tree in self._changed.values()]
        digest = digest_of(await root.digest(), folders, variables)
        # No registry has this name, so `gpuwheel reproduce` refuses the record of such a build.
        self.image = f"changed-toolchain.invalid/container@sha256:{digest}"
        self._root = self._hold_image(self.image, dag.container().with_rootfs(root), variables)
        return self

    def require_fit(self, plan: Plan) -> None:
        """Reject a plan with a target that has other compilers or another SDK."""
        for target in plan.targets:
            if _environments(target).items() - self._origin.environments.items():
                raise UsageError(
                    f"That container is the toolchain of {self._origin.target}, and not of"
                    f" {target.backend} on {target.platform}.",
                    _HINT,
                )

    async def pull(self, image: str) -> Tree:
        return self._root if image == self.image else await super().pull(image)

    async def install(self, environment: Environment, monitor: Monitor = SILENT) -> Outcome:
        if tree := self._changed.get(environment.key):
            return Outcome(tree=tree, cached=True)
        return await super().install(environment, monitor)


def _environments(target: Target) -> dict[str, str]:
    return {name: own.key for name, own in target.environments.items() if name in _CHANGEABLE}
