"""Writes other people's text into GitHub's Markdown, where it stays text."""

import re
from collections.abc import Iterable


def printable(text: str) -> str:
    """Return text without what a terminal or a CI would take for a command."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def escaped(text: str) -> str:
    """Return text with no markup, link or mention."""
    return re.sub(r"([\\`*\[\]<>|&$~@#!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))


def row(cells: Iterable[str]) -> str:
    """Return a row of a table."""
    return f"| {' | '.join(map(escaped, cells))} |"
