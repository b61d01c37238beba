"""What a caller has asked to be built. Dagger carries it from one function to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import dagger

from gpuwheel_ci.access import Access

#: Each argument that sets a config key, with its name in `Config.from_options`.
OPTIONS = {
    "backend": "backends",
    "python": "python",
    "define": "define",
    "arch": "arch",
    "cpu": "cpu",
    "link": "link",
    "platform": "platforms",
    "runtime": "runtime",
    "require_device": "require_device",
    "require_hardware": "require_hardware",
    "floor": "floor",
    "torch": "torch",
    "sdist": "sdist",
    "git_describe": "git_describe",
    "sha256": "sha256",
}
#: Some functions take one of these, where others take a list.
_LISTS = ("backend", "python")


@dataclass(frozen=True, kw_only=True)
class Order:
    """A project, and the targets that are wanted of it."""

    access: Access
    source: dagger.Directory
    release: str | None = None
    #: The arguments in `OPTIONS` that the caller gave.
    options: dict[str, Any] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    #: The path of a config file in the source.
    config: str | None = None
    shards: list[dagger.Directory] = field(default_factory=list)
    toolchain: dagger.Container | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Return the order in the `locals()` of one of `Gpuwheel`'s functions."""
        options = {name: arguments[name] for name in OPTIONS if arguments.get(name)}
        options |= {name: [options[name]] for name in _LISTS if isinstance(options.get(name), str)}
        source, release = arguments["source"], arguments.get("release")
        return cls(access=arguments["self"], source=source, release=release, options=options)

    def setting(self, name: str, value: object) -> Self:
        """Return the order with one of `OPTIONS` set."""
        return replace(self, options=self.options | {name: value})

    def adding(self, name: str, value: str) -> Self:
        """Return the order with one more value in an option that is a list."""
        return self.setting(name, [*self.options.get(name, ()), value])
