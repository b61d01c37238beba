"""Adds wheels to the index in a folder, so that a reader never sees a half-written index."""

import collections
import filecmp
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from gpuwheel.base import machine
from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.store import Store, entry_of, temporary_file, write_atomically
from gpuwheel.errors import UsageError
from gpuwheel.installing.listing import FILE
from gpuwheel.publishing.distributions import BuiltWheel
from gpuwheel.publishing.manifest import (
    Manifest,
    ManifestEntry,
    marked_as_failed,
    read_manifest,
)
from gpuwheel.publishing.pages import page_paths, pages
from gpuwheel.publishing.results import Published, action_for
from gpuwheel.runner.wheel_failures import Retest

#: A wheel and its entry in the manifest.
Addition = tuple[BuiltWheel, ManifestEntry]
_RECORDED_FIELDS = ["smoke", "cpu", "torch_build", "falls_back"]
_LOCATION_FIELDS = ["url", "metadata_sha256"]


def update_index(
    folder: Path,
    additions: Sequence[Addition],
    *,
    url: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
    label: str | None = None,
) -> list[Published]:
    """Add wheels to the index, keeping those that it has. `label` names the index in messages."""
    label = label or str(folder)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"The index's folder {label} is a file.", "Choose another.")
    locks = Store(machine.cache_folder()).root / "locks"
    with FileLock(locks / digest_of("index", str(folder.resolve()))):
        old = read_manifest(folder)
        new, done = _merged(old or Manifest(), additions, url, label, replace)
        texts = {FILE: new.model_dump_json(indent=1) + "\n", **pages(new)}
        for name in texts.keys() - {FILE, *(page_paths(old) if old else ())}:
            if (folder / name).exists():
                raise UsageError(
                    f"{label} has a file {name} that gpuwheel did not write. Nothing was changed.",
                    "Give the index a folder of its own.",
                )
        if not dry_run:
            kept = {entry.path for entry in new.wheels if not entry.url}
            _write(folder, [pair for pair in additions if pair[1].path in kept], texts)
            before = (entry.path for entry in (old.wheels if old else ()) if not entry.url)
            _remove(folder, (path for path in before if path not in kept))
    return done


def _merged(
    old: Manifest, additions: Sequence[Addition], url: str | None, label: str, replace: bool
) -> tuple[Manifest, list[Published]]:
    wheels, done = {(entry.backend, entry.name): entry for entry in old.wheels}, []
    counts = collections.Counter((entry.backend, entry.name) for _, entry in additions)
    same_bytes = collections.defaultdict(list)
    for entry in old.wheels:
        same_bytes[entry.sha256].append(entry)
    for wheel, new in additions:
        known, where = wheels.get((new.backend, new.name)), f"{label.rstrip('/')}/{new.backend}"
        if counts[new.backend, new.name] > 1:
            raise UsageError(f"{where} would get two files called {new.name}.", "Give one of them.")
        theirs = known.sha256 if known else None
        action = action_for(new.name, new.sha256, theirs, where, replace=replace)
        if known and action == "present":
            # A wheel's address changes only with `replace`. If it comes without its build record
            # this time, the smoke results and CPU level that the index already has are kept.
            moves = replace and new.url != known.url
            action = "replaced" if moves else action
            keep = [name for name in _RECORDED_FIELDS if not getattr(new, name)]
            keep += [] if wheel.record else ["experimental"]
            keep += [] if moves else _LOCATION_FIELDS
            new = new.model_copy(update={name: getattr(known, name) for name in keep})
        for entry in same_bytes[new.sha256]:
            new = _with_failures_of(entry, new, wheel)
        wheels[new.backend, new.name] = new
        done.append(Published(destination=where, name=new.name, action=action))
    ordered = sorted(
        wheels.values(), key=lambda entry: (entry.backend, entry.project, entry.version, entry.name)
    )
    return Manifest(url=url or old.url, wheels=tuple(ordered)), done


def _with_failures_of(known: ManifestEntry, new: ManifestEntry, wheel: BuiltWheel) -> ManifestEntry:
    """Keep each failure that the index has for these bytes, unless that test has now passed."""
    retest = Retest.of_smoke(())
    if wheel.record and wheel.tested:
        retest = Retest.of_build(wheel.record, wheel.tested)
    rules = () if retest.passed_check else known.failed_rules
    failed = (test for test in known.smoke if test.result == "failed" and not retest.passes(test))
    return marked_as_failed(new, rules, failed)


def _write(folder: Path, additions: Sequence[Addition], texts: dict[str, str]) -> None:
    """Copy the wheels, write every page to a temporary file, and only then rename the pages.

    The manifest is renamed first, so that if the process is killed between two renames, the next
    update finishes the work.
    """
    with ExitStack() as undo, ExitStack() as staged:
        for wheel, entry in additions:
            if not (folder / entry.path).exists():
                undo.callback(_remove, folder, [entry.path])
            _copy(wheel, folder / entry.path)
        changed = []
        for name, text in texts.items():
            page, content = folder / name, text.encode()
            if (before := page.read_bytes() if page.exists() else None) != content:
                file, partial = staged.enter_context(temporary_file(page.parent))
                file.write(content)
                file.close()
                partial.chmod(0o644)
                changed.append((partial, page, before))
        for partial, page, before in changed:
            partial.replace(page)
            if before is None:
                undo.callback(page.unlink)
            else:
                undo.callback(write_atomically, page, before)
        undo.pop_all()


def _copy(wheel: BuiltWheel, destination: Path) -> None:
    write_atomically(destination.with_name(f"{wheel.name}.metadata"), wheel.metadata)
    if destination.exists() and filecmp.cmp(wheel.path, destination, shallow=False):
        return
    with temporary_file(destination.parent) as (stream, partial):
        stream.close()
        if entry_of(shutil.copyfile(wheel.path, partial)).value != wheel.sha256:
            raise UsageError(f"{wheel.path} changed while it was read.", "Run this again.")
        partial.chmod(0o644)
        partial.replace(destination)


def _remove(folder: Path, wheels: Iterable[str]) -> None:
    for path in wheels:
        with suppress(OSError):
            for name in (f"{path}.metadata", path):
                (folder / name).unlink(missing_ok=True)
            (folder / path).parent.rmdir()
