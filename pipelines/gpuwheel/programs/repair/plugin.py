"""Reduces a repaired wheel to what its base wheel lacks, and gives a base wheel its extras."""

import re
from collections.abc import Mapping
from pathlib import Path

from gpuwheel.programs.repair.unpacked import UnpackedWheel
from gpuwheel.programs.step import fail

#: The fields of the project's metadata that are true of a plugin too.
_SHARED_FIELDS = re.compile(
    r"(Metadata-Version|Name|Version|(Author|Maintainer)(-[Ee]mail)?|License(-\w+)?|Home-[Pp]age"
    r"|Project-URL|Requires-(Python|Dist|External)):"
)


def add_extras(wheel: UnpackedWheel, extras: Mapping[str, str]) -> None:
    """Make each extra require its plugin, in this very version."""
    version = wheel.identity["version"]
    wheel.add_requirements(extras, "Provides-Extra")
    wheel.add_requirements(
        f'{name}=={version}; extra == "{extra}"' for extra, name in extras.items()
    )


def reduce_to_plugin(
    wheel: UnpackedWheel, base: UnpackedWheel, backend: str, info_path: str | None
) -> None:
    """Take out every file and requirement that `base` has, and require `base` in their place."""
    name, version = base.identity["name"], base.identity["version"]
    if wheel.identity["version"] != version:
        fail(f"the {backend} build has the version {wheel.identity['version']}, not {version}.")
    own, theirs = _installed(wheel), _installed(base)
    for path, file in theirs.items():
        if path == info_path:
            continue
        if path not in own or own[path].read_bytes() != file.read_bytes():
            fail(
                f"{path} is not the same in the {backend} build as in the base wheel. With `split`,"
                " a `when` table for a backend may change only that backend's plugin."
            )
        own[path].unlink()
    for file in wheel.dist_info.iterdir():
        if file.is_file() and file.name not in {"METADATA", "WHEEL"}:
            file.unlink()

    inherited = base.header("METADATA", "Requires-Dist")
    requirements = [
        text
        for text in wheel.header("METADATA", "Requires-Dist")
        if text not in inherited and "extra ==" not in text
    ]
    summary = f"The {backend} backend of {name}"
    wheel.keep_fields(_SHARED_FIELDS)
    wheel.set_header("METADATA", "Summary", [summary])
    wheel.set_header("METADATA", "Requires-Dist", [f"{name}=={version}", *requirements])
    # ggml loads the plugin, so it serves every Python that the base wheel does.
    platforms = sorted({tag.rpartition("-")[2] for tag in wheel.header("WHEEL", "Tag")})
    wheel.set_header("WHEEL", "Tag", [f"py3-none-{platform}" for platform in platforms])


def _installed(wheel: UnpackedWheel) -> dict[str, Path]:
    """Return the files besides the metadata, by paths that do not hold the wheel's name."""
    return {
        re.sub(r"^[^/]+(?=\.data/)", "", path.relative_to(wheel.folder).as_posix()): path
        for path in sorted(wheel.folder.rglob("*"))
        if path.is_file() and wheel.dist_info not in path.parents
    }
