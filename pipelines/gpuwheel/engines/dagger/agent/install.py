"""Downloads and installs an environment."""

from pathlib import Path

import anyio

from gpuwheel.engines.caches.usage import in_use
from gpuwheel.engines.conda import install_packages
from gpuwheel.engines.dagger.agent.messages import Journal, adopt_settings, exit_with, read_request
from gpuwheel.engines.dagger.agent.places import DOWNLOADS
from gpuwheel.engines.damage import relay_damage
from gpuwheel.engines.download_cache import Downloads
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Environment
from gpuwheel.errors import GpuwheelError


async def main() -> None:
    """Install the environment at the path where steps will mount it."""
    request = read_request()
    environment, store = Environment.model_validate(request["environment"]), Store(Path(DOWNLOADS))
    journal, prefix = Journal(request["name"]), f"/{environment.mount}"
    adopt_settings()
    async with in_use(store):
        with relay_damage(journal.damage):
            archives = await Downloads(store).packages(environment.packages, journal)
            await install_packages(archives, Path(prefix), prefix, store.root / "packages")
    journal.finish()


if __name__ == "__main__":
    try:
        anyio.run(main)
    except GpuwheelError as error:
        exit_with(error)
