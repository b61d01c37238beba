"""Finds the wheels and sdists that a user names, and reads each with its build record."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidSdistFilename, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from gpuwheel.checks.profile import Profile, profile
from gpuwheel.checks.rule import Subject
from gpuwheel.checks.wheel import Wheel, read_wheel
from gpuwheel.checks.wheel_paths import expand_pattern, wheels_in
from gpuwheel.config.backend_spec import (
    BackendSpec,
    WheelSpecs,
    choose_one,
    specs_in_version,
    version_label,
)
from gpuwheel.config.torch import RELEASE_WORD
from gpuwheel.config.variants import variant_words
from gpuwheel.engines.lockfile import shipped_locks
from gpuwheel.engines.store import entry_of
from gpuwheel.errors import UsageError
from gpuwheel.model.record import BuildRecord, WheelRecord
from gpuwheel.platforms import DEFAULT_PLATFORM, find_platform
from gpuwheel.publishing.verdicts import Evidence
from gpuwheel.runner.wheel_failures import Failures

MAX_METADATA_BYTES = 16 << 20
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.!+-]*", re.ASCII)


@dataclass(frozen=True)
class Distribution:
    """A wheel or an sdist."""

    path: Path
    project: str
    version: Version
    sha256: str
    size: int

    @property
    def name(self) -> str:
        """Its file's name."""
        return self.path.name


@dataclass(frozen=True)
class BuiltWheel(Distribution):
    """A wheel, with its contents and what is known about its build."""

    contents: Wheel
    profile: Profile
    metadata: bytes
    backend_specs: WheelSpecs
    record: BuildRecord | None
    #: Its entry in that record.
    tested: WheelRecord | None
    #: What these bytes have failed, by the file that says so.
    failures: Mapping[Path, Failures]

    @property
    def backend(self) -> str:
        """Its label, such as cu126.avx512 or cu130.torch2.11, which names its sub-index.

        An installer takes the highest local version, so variants must not share a sub-index.
        """
        variant = self.version.local or ""
        if target := self.record and self.record.target:
            torch = RELEASE_WORD.match(target.variant)
            variant = f"{torch[0] if torch else ''}.{target.variant_label}"
        return ".".join([version_label(self.backend_specs), *variant_words(variant)])

    @property
    def cpu(self) -> str | None:
        """The CPU level that it was built for, if the record tells."""
        return (self.record.target.cpu_level or "basic") if self.record else None


def find_files(given: Sequence[str | Path], *, sdists: bool) -> list[Path]:
    """Return the named files, and those in the named folders."""
    endings, found = (".whl", ".tar.gz") if sdists else (".whl",), []
    for path in (Path(name).expanduser() for name in given):
        if path.is_dir():
            files = wheels_in(path)
            files += path.glob("[!.]*.tar.gz") if sdists else []
            found += sorted(files)
        elif path.is_file():
            # A shell's dist/* also names the folder's other files, which are skipped.
            found += [path] if len(given) == 1 or path.name.endswith(endings) else []
        elif matches := expand_pattern(path):
            found += find_files(matches, sdists=sdists)
        else:
            raise UsageError(f"'{path}' does not exist.", "Give wheels, or a folder of them.")
    return list(dict.fromkeys(found))


def read_distributions(
    paths: Sequence[Path], backends: Sequence[str] = ()
) -> tuple[list[BuiltWheel], list[Distribution]]:
    """Return the wheels and the sdists.

    `backends` is used for a wheel that has no build record and whose version names no backend.
    """
    evidence = Evidence(paths)
    wheels, sdists = {}, {}
    for path in paths:
        if not _PLAIN_NAME.fullmatch(path.name):
            raise UsageError(
                f"{path.name!r} is no name that an installer takes.", "Give it its own name back."
            )
        if path.name.endswith(".tar.gz"):
            sdist = _sdist(path)
            sdists[sdist.name, sdist.sha256] = sdist
        else:
            wheel = _wheel(path, evidence, backends)
            wheels[wheel.name, wheel.sha256] = wheel
    if not wheels:
        raise UsageError("No wheel was given.", "Name some, or the folder that has them.")
    return list(wheels.values()), list(sdists.values())


def _sdist(path: Path) -> Distribution:
    try:
        project, version = parse_sdist_filename(path.name)
    except (InvalidSdistFilename, InvalidVersion):
        raise UsageError(
            f"{path.name} is not named as an sdist is.", "Move it away, or name only the others."
        ) from None
    return Distribution(path, project, version, _sha256(path), path.stat().st_size)


def _wheel(path: Path, evidence: Evidence, backends: Sequence[str]) -> BuiltWheel:
    contents, sha256 = read_wheel(path, cpu=False), _sha256(path)
    project, version, _, _ = parse_wheel_filename(path.name)
    name = f"{contents.dist_info[0]}/METADATA"
    if (
        any(member.unreadable for member in contents.members.values())
        or name not in contents.members
    ):
        raise UsageError(f"{path.name} is damaged.", "Download or build it again.")
    if contents.members[name].size > MAX_METADATA_BYTES:
        raise UsageError(f"The METADATA of {path.name} has more than 16 MiB.", "Shorten it.")
    with zipfile.ZipFile(path) as archive:
        metadata = archive.read(name)
    listing = evidence.listing(path, sha256)
    record, tested = (listing.record, listing.wheel) if listing else (None, None)
    found = profile(Subject(contents))
    specs = record.target.key.specs if record else _specs(path.name, version, found, backends)
    facts = (path, project, version, sha256, contents.size)
    return BuiltWheel(
        *facts, contents, found, metadata, specs, record, tested, evidence.failures(sha256)
    )


def _specs(name: str, version: Version, found: Profile, given: Sequence[str]) -> WheelSpecs:
    """Return the backends that a wheel's version names, or else those that the user names."""
    locks = shipped_locks(find_platform(DEFAULT_PLATFORM).subdir)
    if specs := specs_in_version(str(version), locks) or choose_one(given, locks):
        return specs
    if found.backends:
        raise UsageError(
            f"{name} has no build record beside it, and its version names no backend.",
            "Add --backend, with the version that it was built for, such as cuda12.6.",
        )
    return (BackendSpec("cpu", None),)


def _sha256(path: Path) -> str:
    return entry_of(path.resolve()).value
