"""Shortens the reading of the module's types, which Dagger 0.21 repeats for every command.

The SDK builds a new converter for each field of a query, and sends one request for the type of each
argument. Here it builds one converter, and asks once for each distinct type. ../../startup.pth
shortens the rest of a function's start.
"""

import importlib
import os
from collections.abc import Awaitable, Callable
from typing import Any

import dagger
from dagger.mod import default_module

from gpuwheel.base.concurrency import Once


def shorten_start() -> None:
    """Change how the SDK registers types. An SDK that works in another way is left as it is."""
    os.environ.pop("PYTHONOPTIMIZE", None)  # It is not meant for the programs that we start.
    core: Any = importlib.import_module("dagger.client._core")
    module: Any = default_module()
    if hasattr(module, "_typedefs") and hasattr(core, "make_converter"):
        module._typedefs = _sharing(module._typedefs, core)


def _sharing(register: Callable[[], Awaitable[str]], core: Any) -> Callable[[], Awaitable[str]]:
    async def registering() -> str:
        # The process ends after this, so nothing has to be put back.
        converter, ids, ask = core.Context().converter, Once[str](), dagger.TypeDef.id

        async def id_of(kind: dagger.TypeDef) -> str:
            return await ids.get(repr(kind._ctx.selections), lambda: ask(kind))

        core.make_converter = lambda _: converter
        setattr(dagger.TypeDef, "id", id_of)  # noqa: B010
        return await register()

    return registering
