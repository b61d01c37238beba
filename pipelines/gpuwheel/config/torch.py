"""Reads the config's releases of torch, and the template that names a wheel after one."""

import re
import string

#: The words for the newest release, and for a project that is to be built as any other is.
NEWEST, _NONE = "newest", {"false", "none", "off"}
#: A build's key has this word if its wheels are on torch's stable ABI.
STABLE = "torchstable"
RELEASE_WORD = re.compile(r"torch(\d+\.\d+)")
_VERSION = re.compile(r"(?:(?:py)?torch)?[-=_]*v?(\d{1,2}\.\d{1,3})(\.\d{1,3})?(?:\.[*x])?")
_FIELDS = ("backend", "toolkit", "toolkit_major", "torch", "torch_major", "torch_minor")


def release_of(version: str) -> str:
    """Return 2.11 for 2.11.0+cpu."""
    return ".".join(version.split(".")[:2])


def read_versions(value: object) -> object:
    """Return the releases or versions of torch, or False."""
    words = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, float):
            raise ValueError('write it in quotes, as "2.10": TOML reads the number 2.10 as 2.1')
        words += re.findall(r"[^\s,;]+", re.sub(r"torch[\s=]+", "", str(item).lower()))
    if words and _NONE.issuperset(words):
        return False
    versions = list(dict.fromkeys(map(_version, words)))
    if len(set(map(release_of, versions))) < len(versions):
        raise ValueError("two versions of one release would give wheels of the same name")
    return versions


def read_label(text: str) -> str:
    """Validate the template of what follows the `+` in a wheel's version."""
    text = text.strip().removeprefix("+").lower()
    fields = {field for _, field, _, _ in string.Formatter().parse(text) if field is not None}
    if not re.fullmatch(r"[a-z0-9]+([-_.][a-z0-9]+)*", re.sub(r"\{\w+\}", "0", text)):
        raise ValueError(f"'{text}' may hold only letters, digits, single dots and {{fields}}")
    for field in fields.difference(_FIELDS):
        raise ValueError(f"there is no field {{{field}}}")
    if fields.isdisjoint({"torch", "torch_minor"}):
        raise ValueError("it must name the release, with {torch} or {torch_minor}")
    return text


def filled_label(template: str, backend: str, toolkit: str | None, release: str) -> str:
    """Return a wheel's local version, in its normalised form."""
    major, minor = release.split(".")
    toolkit = toolkit or backend
    fields = (backend, toolkit, toolkit.partition(".")[0], release, major, minor)
    return re.sub("[-_]", ".", template.format_map(dict(zip(_FIELDS, fields, strict=True))))


def _version(word: str) -> str:
    if word in {NEWEST, "latest", "true"}:
        return NEWEST
    if not (match := _VERSION.fullmatch(word)):
        raise ValueError(f"'{word}' is not a release of torch, such as 2.11")
    return match[1] + (match[2] or "")
