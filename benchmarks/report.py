"""Turns the figures into a table and a chart. A missing figure is shown as "not measured"."""

from collections.abc import Callable, Iterator, Mapping

from benchmarks.bench import Figures
from gpuwheel.base.formatting import duration, size

_CASES = {
    "cold": "From nothing, one Python",
    "five": "From nothing, five Pythons",
    "python": "One Python file changed",
    "c++": "One C++ file changed",
}
_TORCH_CASES = {
    "cold": "from nothing, through smoke",
    "python": "one Python file changed, through smoke",
}
_CONTENDERS = ("gpuwheel", "floor", "ccache", "plain", "cibuildwheel")
_ROW, _LABELS, _BARS = 22, 110, 430


def table(figures: Figures) -> str:
    """Return a row for each case, in Markdown."""
    rows = [("case", "gpuwheel", "beside it"), ("---",) * 3, *_rows(figures)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(figures: Figures) -> str:
    """Return bars for each case, as SVG. Each case has a scale of its own."""
    shapes, y = [], 8
    for case, title in _CASES.items():
        times = {name: figures[name][case] for name in _CONTENDERS if case in figures.get(name, ())}
        if len(times) < 2:
            continue
        shapes.append(f'<text x="8" y="{y + 15}" font-weight="bold">{title}</text>')
        for name, seconds in times.items():
            y += _ROW
            width = round(_BARS * seconds / max(times.values()))
            colour = "#1a7f37" if name == "gpuwheel" else "#8c959f"
            shapes += [
                f'<text x="8" y="{y + 14}">{name}</text>',
                f'<rect x="{_LABELS}" y="{y + 2}" width="{width}" height="16" fill="{colour}"/>',
                f'<text x="{_LABELS + width + 6}" y="{y + 14}">{duration(seconds)}</text>',
            ]
        y += _ROW + 12
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y}"'
    head += (
        ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([head, *shapes, "</svg>\n"])


def _rows(figures: Figures) -> Iterator[tuple[str, str, str]]:
    def own(key: str, show: Callable[[float], str] = duration, part: str = "gpuwheel") -> str:
        return show(figures[part][key]) if key in figures.get(part, ()) else "not measured"

    def beside(key: str, *parts: str, show: Callable[[float], str] = duration) -> str:
        ours = figures.get("gpuwheel", {}).get(key)
        texts = []
        for part in parts:
            theirs = figures.get(part, {}).get(key)
            ratio = f" ({theirs / ours:.2f} times ours)" if ours and theirs else ""
            texts.append(f"`{part}` {own(key, show, part)}{ratio}")
        return "; ".join(texts)

    def in_bytes(number: float) -> str:
        return size(int(number))

    yield f"{_CASES['cold']}, through repair", own("cold"), beside("cold", *_CONTENDERS[1:])
    yield f"{_CASES['five']}, through smoke", own("five"), beside("five", "ccache", "plain")
    yield "Nothing changed", own("nothing", "{:.2f}s".format), ""
    find, libraries = (
        own(key, "{:.2f}s".format, "idle") for key in ("many files, find", "libraries")
    )
    yield (
        "Nothing changed, 100,000 files",
        own("many files", "{:.2f}s".format, "idle"),
        f"`find` {find}",
    )
    yield (
        f"`cache info` on {own('cache, bytes', in_bytes, 'idle')}",
        own("cache info", "{:.2f}s".format, "idle"),
        f"importing gpuwheel's libraries {libraries}",
    )
    for kind in ("python", "c++"):
        yield f"{_CASES[kind]}, through smoke", own(kind), beside(kind, "ccache")
    yield "A second backend", own("second backend", "{} objects compiled".format), ""
    yield (
        "One more CUDA architecture",
        own("compiled again", "{} compiled again".format, "cuda"),
        "",
    )
    yield "The wheel", own("bytes", in_bytes), beside("bytes", "plain", show=in_bytes)
    tenfold = own("memory, tenfold", in_bytes)
    yield "gpuwheel's own memory", own("memory", in_bytes), f"on ten times the source: {tenfold}"
    for kind in ("prompt", "generation"):
        portable, native = (
            own(f"{name} {kind}", "{:.0f} tokens/s".format, "inference")
            for name in ("portable", "native")
        )
        yield f"On the CPU: {kind}", portable, f"`-march=native` {native}"
    for key, title in _TORCH_CASES.items():
        pip = own(f"pip {key}", part="torch")
        yield f"torch: {title}", own(key, part="torch"), f"`pip` {pip}"
    objects = own("second python, objects", "{} objects compiled".format, "torch")
    yield "torch: a second Python", objects, ""
    yield "torch: the cache for one Python", own("disk", in_bytes, "torch"), ""
    for part, title in (("shards", "CUDA in 8 shards"), ("torch-shards", "torch in 4 shards")):
        yield from _shard_rows(title, figures.get(part, {}))


def _shard_rows(title: str, own: Mapping[str, float]) -> Iterator[tuple[str, str, str]]:
    def beside(case: str, ours: float, other: str, theirs: float) -> tuple[str, str, str]:
        return (
            f"{title}: {case}",
            duration(ours),
            f"{other} {duration(theirs)} ({ours / theirs:.3f})",
        )

    if not own:
        yield title, "not measured", ""
        return
    yield beside("slowest plus join", own["slowest"] + own["join"], "unsharded", own["whole"])
    yield beside("all together", own["together"], "unsharded", own["whole"])
    yield f"{title}: the wheel", "the same bytes" if own["same bytes"] else "OTHER BYTES", ""
    if "sample" in own:
        yield beside("a sample of objects", own["sample"], "bare ninja", own["sample, ninja"])
        yield beside("from a shared cache", own["shared"], "unsharded", own["whole"])
