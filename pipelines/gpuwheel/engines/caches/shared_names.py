"""What every engine knows of the shared cache's files."""

from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Step

#: The folder of a step's `tmp` to which its compilers copy the entries that they use.
KEPT = "kept"
DAMAGED = "the shared cache's %s is damaged, and is not used"


def result_name(key: str) -> str:
    """Return the name of the archive with a step's result."""
    return f"v1-result-{key}.zip"


def compiles(step: Step) -> bool:
    """Tell whether a step has entries of the compiler caches to share."""
    return "ccache" in step.caches and "src" in step.mounts


def keeping_entries(step: Step) -> Step:
    """Return the step as it must run to leave its entries in `KEPT`."""
    return step.model_copy(update={"env": step.env | {"GPUWHEEL_KEEP": f"{{tmp}}/{KEPT}"}})


async def entries_name(engine: Engine, step: Step) -> str:
    """Return a name that outlasts edits, and tells projects and their options apart."""
    paths = await engine.paths(step.mounts["src"])
    folders = sorted({path.partition("/")[0] for path in paths if "/" in path})
    # A shard's step has more programs than the whole step, and the same request.
    request = await engine.read(step.mounts["program"], "request.json")
    facts = (engine.name, step.name, step.env, request.decode(), folders)
    return f"v1-compiled-{digest_of(*facts)}.zip"
