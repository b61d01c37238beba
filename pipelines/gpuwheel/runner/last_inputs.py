"""Remembers what each step of a target was last given, to say later which input has changed."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.protocol import StepCache
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Step, Tree
from gpuwheel.model.plan import Plan
from gpuwheel.model.target import Target
from gpuwheel.runner.context import Context

_MOST_NAMED = 3
#: How to describe a changed mount. Any other is a locked environment, or the user's own files.
_TITLES = {
    "clones": "the extra sources' commits",
    "compiler": "the compiler's scripts",
    "deps": "the deps stage's result",
    "inherited": "the settings that the project gives ggml",
    "plugins": "the deps stage's result",
    "program": "gpuwheel's own code",
    "wheel": "the wheel",
    "wheels": "the Python requirements",
}
#: How to describe a changed setting that is none of the user's.
_SETTING_TITLES = dict.fromkeys(("pins", "from_record"), "the pinned requirements")
_USERS_FILES = ("src", "files", "licenses")


class LastInputs:
    """The last run of each step of one target."""

    def __init__(self, context: Context, steps: StepCache, plan: Plan, target: Target) -> None:
        source = plan.part(target).source
        # A release is known by its package alone, so that it is compared with the one before.
        origin = source.name if source.kind == "folder" else target.package
        self._engine, self._steps, self._store = context.engine, steps, Store(context.cache)
        self._target = (context.engine.name, origin, target.package, *target.key.words.values())

    @classmethod
    def of(cls, context: Context, plan: Plan, target: Target) -> Self | None:
        """Return a target's last inputs, or None if the engine's cache cannot be looked into."""
        steps = context.engine.step_cache()
        return cls(context, steps, plan, target) if steps else None

    async def note(self, step: Step) -> None:
        """Remember a step that has passed."""
        if self._store.recall(self._key(step, "key")) != (key := self._steps.key_of(step)):
            self._store.remember(self._key(step, "inputs"), await self._inputs(step))
            self._store.remember(self._key(step, "key"), key)

    def last_result(self, step: Step) -> Tree | None:
        """Return what the step of that name left when it last ran."""
        key = self._store.recall(self._key(step, "key"))
        return self._steps.result_of(key) if key else None

    async def changes(self, step: Step) -> list[str] | None:
        """Return what differs from the last step of that name, or None if there was none."""
        if (old := self._store.recall(self._key(step, "inputs"))) is None:
            return None
        new, found = await self._inputs(step), []
        for mount in _differing(old["mounts"], new["mounts"]):
            before, after = old["mounts"].get(mount), new["mounts"].get(mount)
            if mount in _USERS_FILES and isinstance(before, dict) and isinstance(after, dict):
                found += _first_few(list(_differing(before, after)), "files")
            else:
                found.append(_TITLES.get(mount, f"the locked {mount}"))
        settings = [
            _SETTING_TITLES.get(own, own) for own in _differing(old["request"], new["request"])
        ]
        settings += _differing(old["env"], new["env"])
        return list(dict.fromkeys([*found, *_first_few(list(dict.fromkeys(settings)), "settings")]))

    def _key(self, step: Step, what: str) -> str:
        return digest_of("history", what, self._target, step.name)

    async def _inputs(self, step: Step) -> dict[str, Any]:
        mounts = {name: self._steps.fingerprints(tree) for name, tree in step.mounts.items()}
        request = {}
        if isinstance(program := mounts.get("program"), dict):
            del program["request.json"]
            request = json.loads(await self._engine.read(step.mounts["program"], "request.json"))
        # Only hashes are kept, since a setting may hold something that must not be in a cache.
        settings = {name: digest_of(value)[:16] for name, value in _flattened(request)}
        env = {name: digest_of(value)[:16] for name, value in step.env.items()}
        return {"mounts": mounts, "request": settings, "env": env}


def _flattened(request: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    """Name a define or a variable by itself, and any other setting by its key."""
    for name, value in request.items():
        yield from _flattened(value) if isinstance(value, dict) else [(name, value)]


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    return (name for name in sorted({*old, *new}) if old.get(name) != new.get(name))


def _first_few(names: list[str], kind: str) -> list[str]:
    more = len(names) - _MOST_NAMED
    return [*names[:_MOST_NAMED], f"{more} more {kind}"] if more > 1 else names
