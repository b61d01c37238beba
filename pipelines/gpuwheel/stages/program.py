"""Makes the step that runs one of gpuwheel's own programs."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gpuwheel.engines.values import Step, Tree
from gpuwheel.job import Job, Result
from gpuwheel.stages.toolchain import Toolchain

_PACKAGES = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (gpuwheel\.[\w.]+) import", re.MULTILINE)
_PYTHON = {
    "PYTHONPATH": "{program}",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONNOUSERSITE": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}


async def run_program(
    job: Job,
    tools: Toolchain,
    name: str,
    module: str,
    request: Mapping[str, object],
    *,
    mounts: Mapping[str, Tree],
    env: Mapping[str, str] | None = None,
    modules: Sequence[str] = (),
    files: Sequence[str] = (),
    **fields: Any,
) -> Result:
    """Run `module` on `request`. `fields` are the step's other fields.

    The step sees only that module, the `modules` that it loads by name, what these import, and the
    `files` of `programs/`. So a change elsewhere in gpuwheel leaves its result cached.
    """
    program = {"request.json": json.dumps(request, sort_keys=True).encode()}
    for each in (module, *modules):
        program |= _with_imports(each)
    for path in (f"gpuwheel/programs/{file}" for file in files):
        program[path] = (_PACKAGES / path).read_bytes()
    own = tools.mounts("system", "tools") | {"program": await job.engine.create(program)}
    step = Step(
        name=name,
        argv=("{tools}/bin/python", "-P", "-m", module),
        env={**tools.platform.env, **_PYTHON, **(env or {})},
        mounts={**own, **mounts},
        **{"root": tools.root, **fields},
    )
    return await job.run(step)


@functools.cache
def _with_imports(module: str) -> dict[str, bytes]:
    path = module.replace(".", "/") + ".py"
    files = {path: (_PACKAGES / path).read_bytes()}
    for imported in _IMPORT.findall(files[path]):
        files |= _with_imports(imported.decode())
    return files
