"""Runs a step. The agent succeeds even if the step fails, so Dagger keeps the step's files."""

import stat
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import anyio

from gpuwheel.engines.caches.archive import export_entries, export_result
from gpuwheel.engines.caches.shared_names import KEPT, compiles, keeping_entries
from gpuwheel.engines.caches.steps import is_portable, remember_step
from gpuwheel.engines.caches.usage import in_use
from gpuwheel.engines.dagger.agent.command import command_of
from gpuwheel.engines.dagger.agent.messages import Journal, read_request, requested_step, stored_key
from gpuwheel.engines.dagger.agent.places import SHARED, SHARED_ENTRIES, SHARED_RESULT, STEPS
from gpuwheel.engines.damage import relay_damage
from gpuwheel.engines.file_locks import exclusive
from gpuwheel.engines.process import stream
from gpuwheel.engines.reaper import under_reaper
from gpuwheel.engines.store import Store, entry_of, list_folder, remove_folder
from gpuwheel.engines.values import OUT, TMP
from gpuwheel.engines.variables import without_secrets


async def main() -> None:
    """Run the step, and report its exit code, its log and the files in `/out`."""
    request = read_request()
    step = requested_step(request)
    journal, store, out = Journal(request["name"]), Store(Path(STEPS)), Path("/", OUT)
    key, start = stored_key(step), time.monotonic()
    async with in_use(store):
        with relay_damage(journal.damage):
            known = store.recall_intact(key) if is_portable(step) else None
        if known is not None:
            store.export(known, out)
            return journal.finish(0, known, recalled=True)
    async with AsyncExitStack() as held:
        if step.parallel:
            cores = exclusive(Path(SHARED, "cores.lock"), journal, "another step has the cores")
            await held.enter_async_context(cores)
        ready = keeping_entries(step) if request["share"] and compiles(step) else step
        command = command_of(ready, step.argv, request["image"])
        # Without the reaper, a process that the step leaves behind would keep its output open.
        reaped = replace(command, argv=under_reaper(command.argv))
        exit_code = await stream(reaped, lambda line: journal.line(without_secrets(line, step)))
    if request["share"] and exit_code == 0 and (kept := Path("/", TMP, KEPT)).is_dir():
        export_entries(kept, Path(SHARED_ENTRIES))
    # These folders are emptied, because Dagger would keep them for as long as it keeps the result.
    for name in (*step.scratch, TMP) if exit_code == 0 else ():
        for child in Path("/", name).iterdir():
            remove_folder(child) if child.is_dir() and not child.is_symlink() else child.unlink()
    paths = list_folder(out)
    for path in paths:
        _normalise_mode(out / path)
    if exit_code == 0 and is_portable(step):
        async with in_use(store):
            files = store.add_folder(out, paths)
            remember_step(store, key, files, time.monotonic() - start)
            if request["share"]:
                export_result(store, key, Path(SHARED_RESULT))
    else:
        files = {path: entry_of(out / path) for path in paths}
    return journal.finish(exit_code, files)


def _normalise_mode(path: Path) -> None:
    """Give a file one of the two modes that a tree can hold, since Dagger hashes modes too."""
    if not path.is_symlink():
        path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)


if __name__ == "__main__":
    anyio.run(main)
