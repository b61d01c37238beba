"""Picks the first real error out of a failed step's log."""

import itertools
import re
from collections.abc import Iterable, Sequence

_MAX_LINES, _MAX_WIDTH = 8, 400

# The patterns are tried in order, the most specific first. A build goes on printing after its first
# error, because every tool in the chain reports that the one it called has failed.
_ERRORS = [
    re.compile(pattern)
    for pattern in (
        # CMake quotes a compiler's script far down in its own error about a broken compiler.
        r"^ +gpuwheel: error: ",
        r"^gpuwheel: error: "
        r"|^\S[^:]*:\d+(:\d+)?: (fatal )?error\b"
        r"|: undefined reference to |: multiple definition of |\bld: (cannot|error)"
        r"|^[\w+.-]*(gcc|g\+\+|cc1|cc1plus|glslc|clang|clang\+\+|icx|icpx): (fatal )?error: "
        r"|^\S[^:(]*\(\d+\): (catastrophic )?error\b|^(nvcc|ptxas|nvlink) .*\b(fatal|error) *: "
        r"|^ninja: error: |^CMake Error\b|^\S*meson\.build:\d+:\d+: ERROR",
        r"^FAILED: ",
        r"^(?!\S*CalledProcessError)(\w+\.)*\w*(Error|Exception): ",
        r": (command not found|error while loading shared libraries\b)|^fatal: (?!not a git)",
        r"^\S*CalledProcessError: ",
        r"(?i)^\s*(auditwheel: )?(error|fatal)\b",
    )
]
# These are the messages with which gcc, nvcc, clang, a shell and ninja report that a child process
# got SIGKILL.
_KILLED = re.compile(
    r": fatal error: Killed signal terminated program |\bld terminated with signal 9\b"
    r"|^nvcc error\s*: .* died due to signal 9\b|^Killed$|: unable to execute command: Killed"
    r"|^\S+: line \d+: +\d+ Killed |^FAILED: \[code=137\]"
)
# These lines continue an error: gcc's quoted source, carets and notes, CMake's indented paragraph,
# or the list that follows a colon in uv's.
_CONTINUATION = re.compile(r"\s+\S|.*: note: |- \S")
# A wrapper says only that the command it ran has failed. The cause is what that command printed.
_ONLY_A_STATUS = re.compile(
    r"returned non-zero exit status|failed with exit (code|status)|Backend subprocess exited"
    r"|CMake (build|configuration|install) failed"
)
_NINJAS_OWN = re.compile(r"ninja: |FAILED: |\[\d+/\d+\] ")
_ADVICE = {
    r"setuptools-scm was unable to detect version|unable to determine version": (
        "The build sees no git history, and git has named no tag for it. Fetch the history with its"
        ' tags, or add --git-describe="$(git describe --tags --long)".'
    ),
    r"Could not resolve host|could not find git for clone|Temporary failure in name resolution"
    r"|<urlopen error |Network is unreachable|Failed to connect to ": (
        "The build has no network. Pin what it downloads under `sources` in the config, or get it"
        " in deps.command with deps.network = true."
    ),
}
_MISSING_FILE = re.compile(
    r"(?i)no such file|not found|(does not|doesn't) exist|(cannot|could not|can't) (find|open)"
    r"|not an existing|missing and no known rule|does not appear to contain"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SOURCE_MOUNT = re.compile(r"(?<![\w./-])(?:/\S*?/work/[\w-]+)?/src/")


def killed_compiler(log: Iterable[str]) -> str | None:
    """Return the line that says a compiler was killed, as the kernel does when memory runs out."""
    lines = (_COLOUR.sub("", line.rstrip()[:_MAX_WIDTH]) for line in log)
    return next(filter(_KILLED.search, lines), None)


def advice(log: Iterable[str]) -> str:
    """Return a hint if the failure comes from the way gpuwheel builds, or else an empty string."""
    text = "\n".join(log)
    return next((hint for pattern, hint in _ADVICE.items() if re.search(pattern, text)), "")


def missed_link(log: Sequence[str], links: Iterable[str]) -> str | None:
    """Return the first of the paths `links` that the log's error names as a missing file."""
    errors = [first_error(log), *(_SOURCE_MOUNT.sub("", line) for line in log[-_MAX_LINES:])]
    # CMake wraps its messages, so a line may end in the middle of the complaint.
    text = "\n".join(error for error in errors if _MISSING_FILE.search(" ".join(error.split())))
    for path in sorted(links):
        # A tool may name the file from any folder above it, as an #include does. A smoke test's
        # files are mounted at /files.
        names = path.split("/")
        tails = "|".join(re.escape("/".join(names[start:])) for start in range(len(names)))
        if re.search(rf"(?<![\w./-])(/files/|(\.\.?/)*)({tails})(?![\w-]|\.\w)", text):
            return path
    return None


def first_error(log: Iterable[str]) -> str:
    """Return the first error with its context, or else the log's last lines.

    Paths in the result are made relative to the top of the source.
    """
    lines = [_COLOUR.sub("", line.rstrip()[:_MAX_WIDTH]) for line in log if line.strip()]
    excerpt = lines[-_MAX_LINES:]
    for pattern in _ERRORS:
        start = next((number for number, line in enumerate(lines) if pattern.search(line)), None)
        if start is not None:
            excerpt = _around(lines, start)
            break
    text = "\n".join(re.sub(r"^ *gpuwheel: error: ", "", line) for line in excerpt)
    return _SOURCE_MOUNT.sub("", text)


def _around(lines: Sequence[str], start: int) -> list[str]:
    first, rest = lines[start], lines[start + 1 :]
    if _ONLY_A_STATUS.search(first):
        return [*_before_the_traceback(lines[:start])[1 - _MAX_LINES :], first]
    if first.startswith(" ") and "gpuwheel: error: " in first:
        return [first]
    if first.startswith("FAILED: "):
        # After its command line comes all that the command printed, with the cause at the end.
        printed = list(itertools.takewhile(lambda line: not _NINJAS_OWN.match(line), rest))
        return [first, *printed[1 - _MAX_LINES :]]
    return [first, *itertools.takewhile(_CONTINUATION.match, rest[: _MAX_LINES - 1])]


def _before_the_traceback(lines: Sequence[str]) -> Sequence[str]:
    starts = [number for number, line in enumerate(lines) if line.startswith("Traceback (most")]
    return lines[: starts[-1]] if starts else lines
