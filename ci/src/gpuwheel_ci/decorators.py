"""The SDK's decorators, with types that mypy can follow. Three say how long a result is kept."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

import dagger

__all__ = ["cached", "check", "generate", "never_cached", "object_type", "per_session"]

if TYPE_CHECKING:
    _F = TypeVar("_F", bound=Callable[..., Any])
    _C = TypeVar("_C", bound=type)

    def _same(function: _F) -> _F: ...

    cached = per_session = never_cached = check = generate = _same

    @dataclass_transform(kw_only_default=True)
    def object_type(cls: _C) -> _C:
        """Make a dataclass that is one of the module's types."""

else:
    cached = dagger.function
    per_session = dagger.function(cache="session")
    never_cached = dagger.function(cache="never")
    check, generate, object_type = dagger.check, dagger.generate, dagger.object_type
