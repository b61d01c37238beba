"""What a function runs gpuwheel's commands in: the engine, the caches and the errors."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from dagger import dag

from gpuwheel import GpuwheelError, Reporter
from gpuwheel.base import network
from gpuwheel.cli.summary import print_error
from gpuwheel.engines.caches.usage import in_use
from gpuwheel.engines.dagger.engine import DaggerEngine
from gpuwheel.engines.dagger.session import ModuleSession, engine_errors
from gpuwheel.engines.damage import relay_damage
from gpuwheel.engines.store import Store
from gpuwheel.runner.context import Context
from gpuwheel.runner.failure import StepFailedError
from gpuwheel_ci.access import Access
from gpuwheel_ci.places import CACHE
from gpuwheel_ci.terminal import BuildError, fail, say
from gpuwheel_ci.work.display import rendered
from gpuwheel_ci.work.variables import apply


def open_engine() -> DaggerEngine:
    """Return the engine that this function runs on."""
    return DaggerEngine(ModuleSession(dag), CACHE)


@asynccontextmanager
async def open_context(
    access: Access, engine: DaggerEngine, reporter: Reporter
) -> AsyncIterator[Context]:
    """Return the context for gpuwheel's commands, and report their errors plainly."""
    await apply(access)
    with plain_errors(), relay_damage(lambda text: say(f"{text}\n")):
        network.require_valid_caches()
        async with in_use(Store(CACHE)):
            yield Context(engine, CACHE, Path("logs"), reporter)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn gpuwheel's errors into the messages that its own command line prints."""
    try:
        with engine_errors():
            yield
    except StepFailedError as error:
        fail(error_text(error), error.message)
    except GpuwheelError as error:
        raise BuildError(error_text(error)) from None


def error_text(error: GpuwheelError) -> str:
    """Return what the command line prints for an error."""
    return rendered(lambda console: print_error(error, console))
