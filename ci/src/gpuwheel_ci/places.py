"""The folders of a function's container, and the way from them into the engine."""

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
