"""The folders of a function's container, and the way from them into the engine."""

import uuid
from pathlib import Path

import dagger
from dagger import dag

#: The module's own repository. dagger.json lists which of its files are here.
REPOSITORY = Path(__file__).parents[3]
#: A function cannot ask for a volume. The Python runtime mounts one here, which outlives the call.
CACHE = Path.home() / ".cache/uv/gpuwheel"
DIST = Path("dist")


async def sent(folder: Path) -> dagger.Directory:
    """Return a folder below the working folder as a Dagger directory."""
    return await dag.current_module().workdir(str(folder)).sync()


def never_reused() -> dagger.Secret:
    """Return a value that keeps any result which holds it out of Dagger's function cache.

    Dagger gives a result with a secret only to a session that has set the same secret.
    """
    return dag.set_secret(f"gpuwheel-once-{uuid.uuid4().hex}", uuid.uuid4().hex)
