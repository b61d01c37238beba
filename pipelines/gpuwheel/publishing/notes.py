"""Writes gpuwheel's parts of a release's notes, and keeps the user's own text around them."""

import re
from collections.abc import Sequence

from gpuwheel.base.formatting import escaped, row, size
from gpuwheel.installing.labels import backend_title
from gpuwheel.publishing import descriptions
from gpuwheel.publishing.manifest import ManifestEntry

#: Marks a draft as one that `publish` has yet to finish.
UNFINISHED = "<!-- gpuwheel: unfinished -->"
MAX_CHARACTERS = 125_000
_START, _END = "<!-- gpuwheel: wheels -->", "<!-- gpuwheel: end -->"
_NOTES = re.compile(r"(?s)<!-- gpuwheel: notes -->.*?<!-- gpuwheel: noted -->")
_HEAD = ("wheel", "backend", "Python", "GPU code", "needs at least", "smoke test", "size")


def with_notes(body: str, notes: str | None) -> str:
    """Return the body with `notes` in place of earlier ones, or else at its top."""
    if not notes:
        return body
    own = f"<!-- gpuwheel: notes -->\n{notes}\n<!-- gpuwheel: noted -->"
    return _NOTES.sub(lambda _: own, body, count=1) if _NOTES.search(body) else f"{own}\n\n{body}"


def with_table(body: str, wheels: Sequence[ManifestEntry], index: str | None) -> str:
    """Return the notes with a row for each wheel. The rows of other wheels are kept."""
    before, _, rest = body.replace(UNFINISHED, "").partition(_START)
    old, _, after = rest.partition(_END) if _END in rest else ("", "", rest)
    rows = {match[1]: match[0] for match in re.finditer(r"(?m)^\| `([^`]+)` \|.*\|", old)}
    for wheel in wheels:
        cells = [backend_title(wheel.backend), descriptions.pythons(wheel)]
        cells += [
            descriptions.coverage(wheel),
            descriptions.needs(wheel),
            descriptions.smoke(wheel),
        ]
        rows[wheel.name] = f"| `{wheel.name}` {row([*cells, size(wheel.size)])}"
    link = re.findall(r"(?m)^The \[wheel index\].*\.", old)
    if index:
        link = [f"The [wheel index](<{escaped(index)}>) has the command for your GPU."]
    table = [row(_HEAD), "|---" * len(_HEAD) + "|", *(rows[name] for name in sorted(rows))]
    while True:
        own = "\n".join([_START, *link, "", *table, "", _END])
        text = "\n\n".join(filter(None, [before.strip(), own, after.strip()]))
        if len(text) <= MAX_CHARACTERS or not table:
            return text
        table.pop()
