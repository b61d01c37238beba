"""Fills in the environment variables that a config sets."""

import string
from collections.abc import Mapping
from pathlib import Path


def expanded(
    variables: Mapping[str, str], known: Mapping[str, str], project: Path
) -> dict[str, str]:
    """Fill in `{project}`, and each `$NAME` that is set. `$ORIGIN` therefore stays."""
    done: dict[str, str] = {}
    for name, value in variables.items():
        # PATH="$PATH:more" is usual also for a variable that has no value yet.
        text = string.Template(value).safe_substitute({name: "", **known, **done})
        done[name] = text.replace("{project}", str(project))
    return done
