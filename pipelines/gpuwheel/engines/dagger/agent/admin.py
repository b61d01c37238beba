"""Measures, prunes, exports or imports the Dagger volumes that hold gpuwheel's caches."""

import json
from pathlib import Path

import anyio

from gpuwheel.engines.caches.admin import StoreAdmin
from gpuwheel.engines.caches.steps import portable_results
from gpuwheel.engines.dagger.agent.messages import exit_with, read_request
from gpuwheel.engines.dagger.agent.places import ARCHIVE, DOWNLOADS, RESULT, STEPS
from gpuwheel.engines.store import Store
from gpuwheel.errors import GpuwheelError


async def main() -> None:
    """List the results, or call the `StoreAdmin` method that the request names."""
    request, steps, output = read_request(), Store(Path(STEPS)), Path(RESULT, "answer.json")
    if request["method"] == "results":
        output.write_text(json.dumps([result.key for result in portable_results(steps)]))
        return
    admin = StoreAdmin(steps, Store(Path(DOWNLOADS)))
    file = [Path(ARCHIVE)] if request["method"] in {"save", "load"} else []
    answer = await getattr(admin, request["method"])(*file, *request["arguments"])
    output.write_text(answer.model_dump_json())


if __name__ == "__main__":
    try:
        anyio.run(main)
    except GpuwheelError as error:
        exit_with(error)
