"""Runs coroutines side by side."""

from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

import anyio

T = TypeVar("T")


async def gather(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Return the results in order. The first error cancels the rest and is raised by itself."""
    results: dict[int, T] = {}
    errors: list[Exception] = []

    async def keep(position: int, coroutine: Coroutine[Any, Any, T]) -> None:
        try:
            results[position] = await coroutine
        except Exception as error:
            errors.append(error)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for position, coroutine in enumerate(coroutines):
            group.start_soon(keep, position, coroutine)
    if errors:
        raise errors[0]
    return [results[position] for position in sorted(results)]
