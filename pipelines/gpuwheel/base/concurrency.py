"""Runs coroutines concurrently."""

import collections
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")


async def gather(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Return the results in order. The first error cancels the rest and is raised unwrapped."""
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


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Open a task group that raises its first error as it is, not inside an ExceptionGroup."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@asynccontextmanager
async def while_running(work: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """Run `work` in the background until the block ends, or until either one fails."""
    async with task_group() as group:
        group.start_soon(work)
        yield
        group.cancel_scope.cancel()


class Once(Generic[T]):
    """Computes the value of each key once, however many tasks ask. A failure is not cached."""

    def __init__(self) -> None:
        self._values: dict[str, T] = {}
        self._locks: dict[str, anyio.Lock] = collections.defaultdict(anyio.Lock)

    async def get(self, key: str, make: Callable[[], Awaitable[T]]) -> T:
        """Return the value of `key`, calling `make` if there is none yet."""
        async with self._locks[key]:
            if key not in self._values:
                self._values[key] = await make()
            return self._values[key]
