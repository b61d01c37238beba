"""The globs that select files from a tree."""

import re
from collections.abc import Callable, Sequence

_TOKEN = re.compile(r"\*\*/|\\.|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}


def exactly(path: str) -> str:
    """Return the pattern that matches `path` and what lies below it, whatever its letters."""
    return re.sub(r"[*?\[\]\\!]", r"\\\g<0>", path)


def selector(include: Sequence[str], exclude: Sequence[str]) -> Callable[[str], bool]:
    """Return a test for the paths that `include` (all, if empty) has and `exclude` has not."""
    wanted, unwanted = _compile(include or ["*"]), _compile(exclude)
    return lambda path: bool(wanted.match(path)) and not unwanted.match(path)


def _compile(patterns: Sequence[str]) -> re.Pattern[str]:
    expressions = (
        "".join(_WILDCARDS.get(token) or re.escape(token[-1]) for token in _TOKEN.findall(pattern))
        for pattern in patterns
    )
    return re.compile(f"(?:{'|'.join(expressions) or '(?!)'})(?:/|\\Z)")
