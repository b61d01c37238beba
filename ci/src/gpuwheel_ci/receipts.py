"""Answers a build that has passed before, for the functions that Dagger may not cache.

Dagger shows nothing of a cached function, and a Python module cannot call its own functions. So
`build` always runs in order to show its summary, and keeps each reusable result here.
"""

import hashlib
import json

from gpuwheel.engines.store import Store, entry_of, list_folder
from gpuwheel_ci.order import Order
from gpuwheel_ci.places import CACHE, DIST, REPOSITORY

#: The folders of the code and the locks that decide what a build gives.
_OWN_FOLDERS = ("ci/src", "examples", "pipelines", "toolchains")
_SUMMARY = "summary.txt"


async def build_once(order: Order, deadline: str | None) -> tuple[bool, str]:
    """Leave a build's files in `DIST`. Return whether it has passed, and its summary."""
    store, key = Store(CACHE), await _key(order, deadline)
    if files := store.recall_intact(key):
        summary = store.blob(files.pop(_SUMMARY)).read_text("utf-8")
        store.export(files, DIST)
        return True, f"{summary}\nNothing has changed since that build, so no step has run.\n"
    from gpuwheel_ci.work import building

    done = await building.into_dist(order, deadline)
    if done.passed and done.reusable:
        files = store.add_folder(DIST, list_folder(DIST))
        store.remember(key, files | {_SUMMARY: store.add_bytes(done.summary.encode())})
    return done.passed, done.summary


async def _key(order: Order, deadline: str | None) -> str:
    own = {
        f"{folder}/{path}": entry_of(REPOSITORY / folder / path)
        for folder in _OWN_FOLDERS
        for path in list_folder(REPOSITORY / folder)
        if "__pycache__" not in path
    }
    own["pyproject.toml"] = entry_of(REPOSITORY / "pyproject.toml")
    facts = [own, await order.source.digest(), order.release, order.options, deadline]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
