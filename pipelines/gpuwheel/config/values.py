"""The types of the config's values. Each accepts the ways people write it, and normalises them."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from pydantic import AfterValidator, BeforeValidator

from gpuwheel.base.credentials import SECRET_VARIABLE, redact, without_logins
from gpuwheel.checks.gpus import with_gpu_names_read
from gpuwheel.config.commands import read_commands
from gpuwheel.config.torch import read_label, read_versions
from gpuwheel.config.variants import CpuLevel, LinkMode, read_cpu_levels, read_link_modes
from gpuwheel.config.when import read_condition, read_pair
from gpuwheel.sources.pins import read_download, read_pin, read_sha256

PYTHON_GROUPS = ("all", "free-threaded")
_MOST_NOTES = 100_000
_FLOORS = {"manylinux2014": "manylinux2014", "manylinux217": "manylinux2014"}


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _words(value: object) -> list[str]:
    words: list[str] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, float):
            raise ValueError('write it in quotes, as "3.10": TOML reads the number 3.10 as 3.1')
        words += re.findall(r"[^\s,;]+", str(item).lower())
    return list(dict.fromkeys(words))


def _joined(value: object) -> list[str]:
    """Split into words, keeping `a + b` together as the one word `a+b`."""
    items = value if isinstance(value, list | tuple) else [value]
    return _words([re.sub(r"\s*\+\s*", "+", str(item)) for item in items])


def _backend_words(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return _joined([re.sub(r"(?<=[A-Za-z])\s+(?=\d)", "", str(item)) for item in items])


def architecture_words(value: object) -> list[str]:
    """Split a list of GPU architectures, however it is separated or quoted.

    A GPU's name, which may have several words, becomes its architecture.
    """
    items = value if isinstance(value, list | tuple) else [value]
    texts = (re.sub(r"\s*\+\s*(?=ptx)", "+", str(item).lower()) for item in items)
    parts = (part for text in texts for part in re.split(r"[,;\"']", text))
    return list(dict.fromkeys(word for part in parts for word in with_gpu_names_read(part.split())))


def _rule_names(value: object) -> list[str]:
    return [word.replace("_", "-").replace("license", "licence") for word in _words(value)]


def _python_version(word: str) -> str:
    if (group := word.replace("_", "-").replace("freet", "free-t")) in PYTHON_GROUPS:
        return group
    if not (match := re.fullmatch(r"(?:cp|py|python)?3\.?(\d+t?)", word)):
        raise ValueError(f"'{word}' is not a Python version such as 3.12 or 3.14t, or 'all'")
    return f"3.{match[1]}"


def _image(text: str) -> str:
    name, _, digest = text.strip().removeprefix("docker://").partition("@")
    if not re.fullmatch(r"[a-z0-9][\w./:-]*", name, re.ASCII | re.I):
        raise ValueError(f"'{name}' is not the name of an image")
    if not digest:
        raise ValueError(
            f"an image needs its digest, as in {name}@sha256:..., since a tag can move"
        )
    return f"{name}@sha256:{read_sha256(digest)}"


def _requirement(text: str) -> str:
    return str(Requirement(text))


def _cmake_name(text: str) -> str:
    if not (match := re.fullmatch(r"([A-Za-z_][\w.+-]*)(?::[A-Za-z]+)?", text.strip(), re.ASCII)):
        raise ValueError(f"'{text}' is not the name of a CMake variable")
    # ggml's options are all upper case. CMake would silently treat another spelling as a different
    # variable.
    return match[1].upper() if match[1].upper().startswith("GGML_") else match[1]


def _cmake_value(value: object) -> object:
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    if isinstance(value, list):
        return ";".join(str(_cmake_value(item)) for item in value)
    return str(value) if isinstance(value, int) else value


def _relative_path(text: str) -> str:
    parts = [part for part in text.strip().replace("\\", "/").split("/") if part not in {"", "."}]
    if not parts or ".." in parts or text.strip().startswith("/"):
        raise ValueError(f"'{text}' must be a relative path that stays inside the project")
    return "/".join(parts)


def _folder(text: str) -> str:
    return "." if text.strip().replace("\\", "/") in {".", "./"} else _relative_path(text)


def _script(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.replace("\N{NO-BREAK SPACE}", " ").replace("\r\n", "\n").strip()
    return ["bash", "-ec", text] if text else []


def _text(value: str) -> str:
    if "\0" in value:
        raise ValueError("it holds a NUL character")
    return value


def _variable_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text.strip(), re.ASCII):
        raise ValueError(f"'{text}' is not the name of an environment variable")
    return text.strip()


def _assignments(value: object) -> object:
    """Read `A=1 B="x y"`, as a shell would, into a table."""
    if not isinstance(value, str):
        return value
    words = shlex.split(value.replace("\N{NO-BREAK SPACE}", " "))
    for word in (word for word in words if "=" not in word):
        raise ValueError(f"'{word}' has no value: write NAME=VALUE, with quotes around any space")
    return dict(word.split("=", 1) for word in words)


def _variable_value(value: object) -> object:
    if isinstance(value, float):
        raise ValueError("write it in quotes: TOML reads the number 12.10 as 12.1")
    return str(int(value)) if isinstance(value, int) else value


def _settings(table: object) -> object:
    """Flatten the nested tables that TOML makes of a dotted name, such as cmake.build-type."""
    if not isinstance(table, dict):
        return _assignments(table)
    flat: dict[str, object] = {}
    for name, value in table.items():
        if isinstance(value, dict) and isinstance(inner := _settings(value), dict):
            flat |= {f"{name}.{key}": setting for key, setting in inner.items()}
        else:
            flat[name] = str(value).lower() if isinstance(value, int) else value
    return flat


def _index(text: str) -> str:
    plain = SECRET_VARIABLE.sub("", url := text.strip())
    if "$" in plain:
        raise ValueError("an index's address can use only variables written as ${GPUWHEEL_NAME}")
    parts = urlsplit(plain)
    if parts.password or (without_logins(plain) != plain and plain == url):
        raise ValueError("the record would show this login: write ${GPUWHEEL_TOKEN} in its place")
    if parts.scheme.lower() not in {"http", "https"} or re.search(r"\s", url):
        raise ValueError(f"'{redact(url)}' is not one http or https address")
    return url


def conda_specs(value: object) -> list[str]:
    """Split at commas and semicolons, except those inside a version range such as '>=3,<4'."""
    items = value if isinstance(value, list | tuple) else [value]
    parts = (part for text in items for part in re.split(r"[,;](?!\s*[<>=!~\d])", str(text)))
    specs = list(dict.fromkeys(filter(None, (" ".join(part.lower().split()) for part in parts))))
    for spec in (spec for spec in specs if "::" in spec or "/" in spec):
        raise ValueError(f"'{redact(spec)}' names a channel or a file")
    return specs


def _libraries(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    names = [name for item in items for name in re.findall(r"[^\s,;]+", str(item))]
    for name in (name for name in names if "/" in name):
        raise ValueError(f"'{name}' is a path: give only the library's file name")
    return list(dict.fromkeys(names))


def _libraries_by_folder(value: object) -> object:
    if isinstance(value, dict):
        return {name: folder for key, folder in value.items() for name in _libraries(key)}
    return dict.fromkeys(_libraries(value))


def _split(value: object) -> object:
    word = str(value).strip().lower()
    return word == "true" if word in {"true", "false"} else _backend_words(value)


def _suffix(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (word := value.strip().lower()) in {"true", "false"}:
        return word == "true"
    if not re.fullmatch(r"[-_.]?[a-z0-9]+([-_.][a-z0-9]+)*", word):
        raise ValueError(f"'{value}' cannot end a distribution's name, as cuda12 can")
    return re.sub(r"[-_.]", "-", word).lstrip("-")


def _floor(value: object) -> object:
    word = re.sub(r"[-_.\s]|x86.64$", "", str(value).lower())
    return _FLOORS.get(word, "manylinux_2_28" if word == "manylinux228" else value)


def _described(text: str) -> str:
    if not re.fullmatch(r"(?=.*\d)[\w./+!@-]+", text := text.strip().removeprefix("refs/tags/")):
        raise ValueError(f"'{text}' is not a version's tag, or what `git describe --tags` prints")
    return text


def public_url(text: str) -> str:
    """Validate a URL that will be published, and so must hold no login."""
    if not re.fullmatch(r"(?i)https?://[\w.:@\[\]-]+(/[\w./%+~@:=,!-]*)?", url := text.strip()):
        raise ValueError(f"'{redact(url)}' is not a plain http or https address")
    if "@" in urlsplit(url).netloc or redact(url) != url:
        raise ValueError("others would see the login in this address")
    return urlsplit(url).geturl().removesuffix("index.html")


def _release_notes(text: str) -> str:
    # GitHub takes 125,000 characters, and the table of wheels needs some of them.
    if len(text) > _MOST_NOTES:
        raise ValueError(f"they have more than {_MOST_NOTES:,} characters")
    # Such a comment would be taken for one of the marks around gpuwheel's own text.
    return re.sub(r"<!-- gpuwheel: \w+ -->", "", text.replace("\r\n", "\n"))


def _repository(text: str) -> str:
    address = r"(?:https?://[^/]+/|(?:ssh://)?git@[^:/]+[:/]|(?:www\.)?github\.com/)?"
    pattern = rf"{address}([\w-][\w.-]*/(?!\.+$)[\w.-]+?)(?:\.git)?/*"
    if not (match := re.fullmatch(pattern, text.strip(), re.ASCII | re.I)):
        raise ValueError(f"'{redact(text)}' is not a repository's OWNER/NAME")
    return match[1]


def _remote(text: str) -> str:
    if without_logins(text) != text:
        raise ValueError("the record would show this login: leave it to git's own credentials")
    return text.strip()


def _upload_server(value: object) -> object:
    if not isinstance(value, str):
        return "pypi" if value is True else value or None
    word = re.sub(r"[-_. ]", "", value.lower())
    return word if word in {"pypi", "testpypi"} else public_url(value)


def _reads(function: Callable[[Any], object], written: Any) -> BeforeValidator:
    """Return a validator that calls `function`. The JSON Schema shows `written` as its input."""
    return BeforeValidator(function, json_schema_input_type=written)


_Strings = str | list[str]
_OneOrMore = _reads(_as_list, _Strings)
_Text = Annotated[str, AfterValidator(_text)]
_PinKey = Literal["url", "sha256", "git", "commit", "tag"]
_Pin = Annotated[str, _reads(read_pin, str | dict[_PinKey, str])]

Lower = BeforeValidator(_lower)
RelativePath = Annotated[_Text, AfterValidator(_relative_path)]
Folder = Annotated[_Text, AfterValidator(_folder)]
Paths = Annotated[tuple[RelativePath, ...], _OneOrMore]
Names = Annotated[tuple[str, ...], _OneOrMore]
Words = Annotated[tuple[str, ...], _reads(_words, _Strings)]
Backends = Annotated[tuple[str, ...], _reads(_backend_words, _Strings)]
Split = Annotated[bool | tuple[str, ...], _reads(_split, _Strings | bool)]
Architectures = Annotated[tuple[str, ...], _reads(architecture_words, _Strings)]
Pythons = Annotated[
    tuple[Annotated[str, AfterValidator(_python_version)], ...], _reads(_words, _Strings)
]
Cpu = Annotated[CpuLevel | tuple[CpuLevel, ...] | None, BeforeValidator(read_cpu_levels)]
Link = Annotated[LinkMode | tuple[LinkMode, ...] | None, BeforeValidator(read_link_modes)]
Torch = Annotated[tuple[str, ...] | Literal[False], _reads(read_versions, _Strings | bool)]
TorchLabel = Annotated[str, AfterValidator(read_label)]
Conditions = Annotated[tuple[Annotated[str, AfterValidator(read_condition)], ...], _OneOrMore]
Pairs = Annotated[tuple[Annotated[str, AfterValidator(read_pair)], ...], _OneOrMore]
Floor = Annotated[Literal["manylinux_2_28", "manylinux2014"], BeforeValidator(_floor)]
Rules = Annotated[tuple[str, ...], _reads(_rule_names, _Strings)]
Sha256 = Annotated[str, AfterValidator(read_sha256)]
Image = Annotated[str, AfterValidator(_image)]
Command = Annotated[tuple[_Text, ...], _reads(read_commands, str | list[str | list[str]])]
Script = Annotated[tuple[_Text, ...], _reads(_script, _Strings)]
Requirements = Annotated[tuple[Annotated[str, AfterValidator(_requirement)], ...], _OneOrMore]
Indexes = Annotated[tuple[Annotated[str, AfterValidator(_index)], ...], _OneOrMore]
CondaSpecs = Annotated[tuple[str, ...], _reads(conda_specs, _Strings)]
Libraries = Annotated[tuple[str, ...], _reads(_libraries, _Strings)]
LibrariesByFolder = Annotated[
    dict[str, Folder | None], _reads(_libraries_by_folder, _Strings | dict[str, str])
]
Suffix = Annotated[bool | str, BeforeValidator(_suffix)]
Described = Annotated[str, AfterValidator(_described)]
Defines = dict[
    Annotated[str, AfterValidator(_cmake_name)],
    Annotated[str, _reads(_cmake_value, str | int | bool | list[str | int | bool])],
]
Variables = Annotated[
    dict[
        Annotated[str, AfterValidator(_variable_name)],
        Annotated[_Text, BeforeValidator(_variable_value)],
    ],
    _reads(_assignments, str | dict[str, str | int | bool]),
]
BuildSettings = Annotated[dict[str, str | list[str]], _reads(_settings, str | dict[str, Any])]
Trimmed = Annotated[_Text, AfterValidator(str.strip)]
ReleaseNotes = Annotated[Trimmed, AfterValidator(_release_notes)]
PublicUrl = Annotated[str, AfterValidator(public_url)]
Repository = Annotated[str, AfterValidator(_repository)]
Remote = Annotated[_Text, AfterValidator(_remote)]
UploadServer = Annotated[str | None, _reads(_upload_server, str | bool)]
Sources = dict[RelativePath, _Pin]
Downloads = dict[RelativePath, Annotated[_Pin, AfterValidator(read_download)]]
