"""Makes the step that runs one of gpuwheel's own programs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import SecretStr

from gpuwheel.base.bundle import PACKAGES, with_imports
from gpuwheel.base.hidden_urls import as_variables
from gpuwheel.base.network import remote_cache
from gpuwheel.engines.values import Step, Tree
from gpuwheel.runner.runner import Result, Runner
from gpuwheel.stages.tools import Toolchain

_PYTHON = {
    # The locked packages from PyPI are unpacked into `site`.
    "PYTHONPATH": "{program}:{tools}/site",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONNOUSERSITE": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}


@dataclass(frozen=True)
class Access:
    """What a step needs beyond the toolchain to use one more thing, such as torch or Rust."""

    mounts: dict[str, Tree] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    writable: tuple[str, ...] = ()


async def run_program(
    runner: Runner,
    tools: Toolchain,
    name: str,
    module: str,
    request: Mapping[str, object],
    *,
    mounts: Mapping[str, Tree],
    env: Mapping[str, str] | None = None,
    secrets: Mapping[str, str] | None = None,
    modules: Sequence[str] = (),
    files: Sequence[str] = (),
    **fields: Any,
) -> Result:
    """Run `module` on `request`. `fields` are the step's other fields.

    The step sees only that module, the `modules` that it loads by name, what these import, and the
    `files` of `programs/`. So a change elsewhere in gpuwheel leaves its result cached.
    The credentials of any URL in the request travel as secrets, outside the step's key and files.
    """
    public, hidden = as_variables(request)
    program = {"request.json": json.dumps(public, sort_keys=True).encode()}
    for needed in (module, *modules):
        program |= with_imports(needed)
    for path in (f"gpuwheel/programs/{file}" for file in files):
        program[path] = (PACKAGES / path).read_bytes()
    every_secret = {**(secrets or {}), **hidden}
    if "ccache" in fields.get("caches", ()) and (server := remote_cache()):
        fields["remote_cache"], every_secret["CCACHE_REMOTE_STORAGE"] = True, server
    own = tools.mounts("system", "tools") | {"program": await runner.engine.create(program)}
    step = Step(
        name=name,
        argv=(f"{{tools}}/{tools.platform.python}", "-P", "-m", module),
        env={**_PYTHON, **tools.platform.env, **(env or {})},
        mounts={**own, **mounts},
        secrets={name: SecretStr(value) for name, value in every_secret.items() if value},
        **{"root": tools.root, **fields},
    )
    return await runner.run(step)
