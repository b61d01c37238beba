"""The conditions of the config's `when` tables, such as `cuda12`, `linux` or `static cuda`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from gpuwheel.backends import backend_names, find_backend
from gpuwheel.config.backend_spec import read_backend
from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.torch import RELEASE_WORD
from gpuwheel.config.variants import CPU_LEVELS, LINK_MODES
from gpuwheel.errors import suggest

_SYSTEMS = ("linux", "windows", "macos")
_PLATFORM = rf"({'|'.join(_SYSTEMS)})(-(x86_64|aarch64|arm64))?"


def by_condition(tables: object) -> object:
    """Return `when` with each condition in one spelling, and with no condition inside another."""
    if not isinstance(tables, dict):
        return tables
    found: dict[str, object] = {}
    for condition, table in _flattened("", tables):
        if (name := read_condition(condition)) in found:
            raise ValueError(f"'{name}' is given twice, in different spellings")
        found[name] = table
    return found


def read_condition(condition: str) -> str:
    """Return a condition in its one spelling."""
    words = re.findall(r"[^\s,;+]+", _joined(condition))
    name = " ".join(dict.fromkeys(map(_word, words or [""])))
    kinds = [kind for word in name.split() if (kind := _kind(word)) != "backend"]
    if len(set(kinds)) < len(kinds) or re.search("[,;]", condition):
        raise ValueError(
            f"all words of '{condition}' must hold at once: write one condition for each choice,"
            " or put spaces between them"
        )
    return name


def read_pair(text: str) -> str:
    """Return a wheel's backends and its platform, in that order and with a space between them."""
    words = re.findall(r"[^\s,;]+", re.sub(r"\s*\+\s*", "+", _joined(text)))
    backends = [word for word in words if all(map(read_backend, word.split("+")))]
    if len(words) != 2 or len(backends) != 1:
        raise ValueError(f"'{text}' is not one backend and one platform, such as 'cuda windows'")
    return " ".join(sorted(words, key=lambda word: word not in backends))


def facts(key: BuildKey, *chosen: str | None) -> set[str]:
    """Return every word that holds for a build with the chosen link mode and CPU level."""
    system, machine = key.platform.split("-")[:2]
    machines = ("aarch64", "arm64") if machine in {"aarch64", "arm64"} else (machine,)
    words = {system, *(f"{system}-{name}" for name in machines)}
    words.update(filter(None, [*chosen, *re.findall(r"torch\d+\.\d+|[^.]+", key.variant)]))
    for spec in key.specs:
        words |= {spec.backend, spec.name, spec.name.partition(".")[0]}
    return words


def holding(conditions: Iterable[str], known: Collection[str]) -> list[str]:
    """Return the conditions that hold, the narrowest last."""
    true = (text for text in conditions if all(word in known for word in text.split()))
    return sorted(true, key=lambda text: (text.count(" "), len(re.findall(r"\d+|-", text))))


def _flattened(outer: str, tables: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for key, table in tables.items():
        # TOML reads [when.cuda12.6] as a table 6 in a table cuda12.
        condition = f"{outer}.{key}" if key[:1].isdigit() else f"{outer} {key}".strip()
        if not isinstance(table, dict):
            yield condition, table
            continue
        inner = {
            name: value
            for name, value in table.items()
            if isinstance(value, dict) and _is_condition(name)
        }
        if own := {name: value for name, value in table.items() if name not in inner}:
            yield condition, own
        yield from _flattened(condition, inner)


def _is_condition(key: str) -> bool:
    try:
        return bool(re.match(r"(?i)(torch)?\d", key) or _word(key.lower().partition(" ")[0]))
    except ValueError:
        return False


def _joined(text: str) -> str:
    """Return the text in lower case, with `cuda 12` and `avx-512` as one word each."""
    return re.sub(r"(?<=[a-z])\s+(?=\d)|(?<=avx)[-_]", "", text.lower())


def _kind(word: str) -> str:
    if word in (*LINK_MODES, *CPU_LEVELS):
        return "link" if word in LINK_MODES else "cpu"
    if word.startswith("torch"):
        return "torch"
    return "platform" if word.startswith(_SYSTEMS) else "backend"


def _word(word: str) -> str:
    if (
        word in (*LINK_MODES, *CPU_LEVELS)
        or re.fullmatch(_PLATFORM, word)
        or RELEASE_WORD.fullmatch(word)
    ):
        return word
    if (spec := read_backend(word)) and (
        find_backend(spec.backend).default_version or not spec.version
    ):
        return spec.name
    known = [*backend_names(), *_SYSTEMS, *LINK_MODES, *CPU_LEVELS]
    hint = suggest(word, known)
    raise ValueError(
        f"'{word}' is no backend, platform, link mode, CPU level or release of torch\n{hint}"
    )
