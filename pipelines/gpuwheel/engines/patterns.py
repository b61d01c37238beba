"""The globs that select files from a tree."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence

from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree

_TOKEN = re.compile(r"\*\*/|\\.|.", re.DOTALL)
_SPECIAL = re.compile(r"[*?\[\]\\!]")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}


def exactly(path: str) -> str:
    """Return a pattern that matches `path` and all below it, with any wildcards in it escaped."""
    return _SPECIAL.sub(r"\\\g<0>", path)


async def select_files(engine: Engine, tree: Tree, regex: str) -> Tree:
    """Return the files whose whole path matches `regex`.

    A glob cannot tell files from folders: `**/*.cpp` matches all of `llama.cpp/`.
    """
    return await select_paths(
        engine, tree, filter(re.compile(regex).fullmatch, await engine.paths(tree))
    )


async def select_paths(engine: Engine, tree: Tree, paths: Iterable[str]) -> Tree:
    """Return the named files and folders. With no names, the result is an empty tree."""
    patterns = list(map(exactly, paths))
    return await (engine.select(tree, "", patterns) if patterns else engine.create({}))


def selector(include: Sequence[str], exclude: Sequence[str]) -> Callable[[str], bool]:
    """Return a test for paths that match `include` and not `exclude`. An empty `include` is all."""
    wanted, unwanted = _matcher(include), _matcher(exclude)
    return lambda path: (not include or wanted(path)) and not (exclude and unwanted(path))


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    # There may be thousands of plain paths, which are too many for one regex.
    plain = {pattern for pattern in patterns if not _SPECIAL.search(pattern)}
    expressions = [
        "".join(_WILDCARDS.get(token) or re.escape(token[-1]) for token in _TOKEN.findall(pattern))
        for pattern in patterns
        if pattern not in plain
    ]
    regex = re.compile(f"(?:{'|'.join(expressions)})(?:/|\\Z)") if expressions else None

    @functools.cache
    def is_named(folder: str) -> bool:
        return bool(folder) and (folder in plain or is_named(folder.rpartition("/")[0]))

    def matches(path: str) -> bool:
        is_plain = path in plain or is_named(path.rpartition("/")[0])
        return is_plain or bool(regex and regex.match(path))

    return matches
