"""Applies the config's patch files to a source, before anything else reads it.

It needs no program, so that it also works in a plan and inside the Dagger module.
"""

import codecs
import io
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from gpuwheel.engines.patterns import exactly
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.store import list_folder
from gpuwheel.engines.values import Tree
from gpuwheel.errors import UsageError
from gpuwheel.sources import Source

if TYPE_CHECKING:
    from unidiff.patch import Hunk, PatchedFile

MAX_PATCH_BYTES = 16 << 20
_NO_FILE = "/dev/null"
_HINT = "Make it with `git diff` or `diff -ru`, at the top of this version of the source."


async def patched(
    engine: Engine, source: Source, names: Sequence[str], folder: Path | None
) -> Source:
    """Return the source with the patches applied in order. They lie in `folder`, or in itself."""
    tree = source.tree
    for name in names:
        try:
            content = (folder / name).read_bytes() if folder else await engine.read(tree, name)
        except OSError:
            hint = "The paths in `patches` start in the config's folder."
            raise UsageError(f"The patch {name} is no file that can be read.", hint) from None
        try:
            tree = await _apply(engine, tree, _parse(content))
        except ValueError as error:
            raise UsageError(f"The patch {name} does not apply: {error}.", _HINT) from None
    return source.model_copy(update={"tree": tree})


def _parse(content: bytes) -> "list[PatchedFile]":
    from unidiff.errors import UnidiffParseError  # Few builds have patches.
    from unidiff.patch import PatchSet

    if len(content) > MAX_PATCH_BYTES:
        raise ValueError("it is larger than 16 MiB")
    try:
        files = PatchSet(_lines(content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")))
    except UnidiffParseError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if not files:
        raise ValueError("it is not a unified diff in UTF-8")
    return list(files)


async def _apply(engine: Engine, tree: Tree, files: "Sequence[PatchedFile]") -> Tree:
    present = set(await engine.paths(tree))
    changes = [(*_paths(file, present), file) for file in files]
    touched = sorted({path for old, new, _ in changes for path in (old, new) if path})
    links = await engine.links(tree)
    for path in (
        path for path in touched if any(f"{path}/".startswith(f"{link}/") for link in links)
    ):
        raise ValueError(f"{path} is reached through a symbolic link")
    patterns = list(map(exactly, touched))
    with tempfile.TemporaryDirectory() as name:
        await engine.export(await engine.select(tree, "", patterns), folder := Path(name))
        for old, new, file in changes:
            _change(folder, old, new, file)
        made = await engine.take(folder, list_folder(folder))
    return await engine.merge([("", await engine.select(tree, exclude=patterns)), ("", made)])


def _paths(file: "PatchedFile", present: set[str]) -> tuple[str | None, str | None]:
    """Return a file's path before and after. A first folder such as `a/` and `b/` is dropped."""
    names = [name.strip('"') for name in (file.source_file, file.target_file)]
    real = [PurePosixPath(name) for name in names if name != _NO_FILE]
    for path in (path for path in real if path.is_absolute() or ".." in path.parts):
        raise ValueError(f"{path} is outside the source")
    start = int(all(path.parts[1:] and str(path) not in present for path in real))
    if not real[1:] and real[0].parts[0] not in {"a", "b"} and names[0] == _NO_FILE:
        start = 0
    old, new = (
        None if name == _NO_FILE else "/".join(PurePosixPath(name).parts[start:]) for name in names
    )
    # `diff -u file.orig file` names a file that the source does not have.
    return (new if old and new in present and old not in present else old), new


def _change(folder: Path, old: str | None, new: str | None, file: "PatchedFile") -> None:
    if file.is_binary_file:
        raise ValueError(f"it changes the binary file {old or new}")
    exists = bool(old) and (folder / str(old)).is_file()
    if not (exists or file.is_added_file):
        raise ValueError(f"the source has no {old}")
    if not old and (folder / str(new)).exists():
        raise ValueError(f"the source already has {new}")
    before = folder / str(old)
    lines = with_hunks(_lines(before.read_bytes()) if exists else [], file, str(old or new))
    is_script = (
        file.target_mode == "100755"
        if file.target_mode
        else exists and before.stat().st_mode & 0o100
    )
    if exists:
        before.unlink()
    if new:
        (after := folder / new).parent.mkdir(parents=True, exist_ok=True)
        after.write_bytes("".join(lines).encode(errors="surrogateescape"))
        after.chmod(0o755 if is_script else 0o644)


def with_hunks(lines: list[str], hunks: "Sequence[Hunk]", path: str) -> list[str]:
    """Return the changed lines. A hunk may have moved, but all of its context must be there."""
    bare, result, done, moved = [line.rstrip("\r\n") for line in lines], [], 0, 0
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    for hunk in hunks:
        wanted = [line.value.rstrip("\r\n") for line in hunk.source_lines()]
        expected = hunk.source_start - bool(wanted) + moved
        starts = sorted(range(done, len(bare) - len(wanted) + 1), key=lambda at: abs(at - expected))
        start = next((at for at in starts if bare[at : at + len(wanted)] == wanted), None)
        if start is None:
            raise ValueError(f"{path} lacks the lines that it expects at line {hunk.source_start}")
        result += lines[done:start]
        done, moved = start, moved + start - expected
        for previous, line in zip([None, *hunk], hunk, strict=False):
            if line.is_added:
                result.append(line.value.removesuffix("\n") + ending)
            elif line.is_context or line.is_removed:
                result += lines[done : done + 1] if line.is_context else []
                done += 1
            elif line.line_type == "\\" and previous and previous.is_added:
                result[-1] = result[-1].removesuffix(ending)
    return result + lines[done:]


def _lines(content: bytes) -> list[str]:
    return list(io.StringIO(content.decode(errors="surrogateescape"), newline="\n"))
