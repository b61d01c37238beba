"""A wheel as a folder: unpacks it, changes its identity, and packs it reproducibly."""

import csv
import fnmatch
import hashlib
import io
import re
import shutil
import stat
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuwheel.checks.metadata import record_hash
from gpuwheel.checks.waste import ASKS_FOR_HEADERS, KERNEL_COMPILERS, development_files
from gpuwheel.programs.repair.zipping import write_zip


class UnpackedWheel:
    """The files of a wheel. Its name and RECORD are derived from them when it is packed."""

    def __init__(self, wheel: Path, folder: Path) -> None:
        self.folder = folder
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                path = Path(archive.extract(member, folder))
                if member.external_attr >> 16 & stat.S_IXUSR:
                    path.chmod(0o755)
        # An installer moves these folders' files to the top, so library paths must start there.
        for scheme in [*folder.glob("*.data/platlib"), *folder.glob("*.data/purelib")]:
            shutil.copytree(scheme, folder, dirs_exist_ok=True)
            shutil.rmtree(scheme)

    @property
    def dist_info(self) -> Path:
        """The metadata folder."""
        (folder,) = self.folder.glob("*.dist-info")
        return folder

    def add_local_version(self, label: str) -> None:
        """Make the version end in `+label`, or in `.label` if it has a `+` already."""
        version = Version(self.header("METADATA", "Version")[0])
        if label not in (version.local or "").split("."):
            version = Version(f"{version}{'.' if version.local else '+'}{label}")
        self.set_header("METADATA", "Version", [str(version)])
        self._move_metadata(f"{self.dist_info.stem.rpartition('-')[0]}-{version}")

    def rename(self, suffix: str | None, others: Mapping[str, str]) -> None:
        """Add `suffix` to the name. Requirements on itself and on `others` get the new names."""
        names, (old,) = dict(others), self.header("METADATA", "Name")
        if suffix:
            names[canonicalize_name(old)] = new = f"{old}-{suffix}"
            self.set_header("METADATA", "Name", [new])
            escaped = canonicalize_name(new).replace("-", "_")
            self._move_metadata(f"{escaped}-{self.dist_info.stem.rpartition('-')[2]}")

        def renamed(name: re.Match[str]) -> str:
            return names.get(canonicalize_name(name[0]), name[0])

        if names:
            requirements = self.header("METADATA", "Requires-Dist")
            changed = [re.sub(r"^[\w.-]+", renamed, line) for line in requirements]
            self.set_header("METADATA", "Requires-Dist", changed)

    @property
    def identity(self) -> dict[str, str]:
        """The distribution's name and version."""
        return {key.lower(): self.header("METADATA", key)[0] for key in ("Name", "Version")}

    @property
    def required(self) -> list[str]:
        """The normalised names of the packages that it always requires."""
        lines = (
            line for line in self.header("METADATA", "Requires-Dist") if "extra ==" not in line
        )
        return [canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in lines]

    def set_platform(self, platform: str, *more: str) -> None:
        """Give every tag these platforms."""
        starts = {tag.rpartition("-")[0] for tag in self.header("WHEEL", "Tag")}
        tags = {f"{start}-{name}" for start in starts for name in (platform, *more)}
        self.set_header("WHEEL", "Tag", sorted(tags))
        self.set_header("WHEEL", "Root-Is-Purelib", ["false"])

    def add_requirements(self, requirements: Iterable[str], field: str = "Requires-Dist") -> None:
        """Declare more dependencies. An installer joins them with any of the same name."""
        declared = self.header("METADATA", field)
        if more := [requirement for requirement in requirements if requirement not in declared]:
            self.set_header("METADATA", field, [*declared, *more])

    def drop_development_files(self, keep: Collection[str]) -> None:
        """Remove the headers and static archives, unless the wheel has a use for them."""
        files = {
            path.relative_to(self.folder).as_posix(): path
            for path in self.folder.rglob("*")
            if path.is_file()
        }
        package = canonicalize_name(self.header("METADATA", "Name")[0])
        kept = [*keep, *(f"{glob}/*" for glob in keep)]
        paths = [
            path
            for path in development_files(files, package)
            if not any(fnmatch.fnmatch(path, glob) for glob in kept)
        ]
        if paths and any(_may_use_headers(name, file) for name, file in files.items()):
            return
        for path in paths:
            print(f"dropped {path}, which serves only a compiler; `keep` in the config keeps it")
            files[path].unlink()

    def add_licenses(self, texts: dict[str, Path]) -> None:
        """Copy licence texts to those paths below the metadata's `licenses` folder."""
        for name, text in texts.items():
            copy = self.dist_info / "licenses" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, copy)
        # Indexes reject License-File in metadata of a version that is older than that field.
        if Version(self.header("METADATA", "Metadata-Version")[0]) >= Version("2.4"):
            names = dict.fromkeys([*self.header("METADATA", "License-File"), *texts])
            self.set_header("METADATA", "License-File", names)

    def pack(self, destination: Path, compression: int = zipfile.ZIP_DEFLATED) -> Path:
        """Write the wheel into a folder. Equal files give equal bytes."""
        tags = zip(*(tag.split("-") for tag in self.header("WHEEL", "Tag")), strict=True)
        name, _, version = self.dist_info.name.removesuffix(".dist-info").rpartition("-")
        parts = [re.sub(r"[-_.]+", "_", name).lower(), version, *self.header("WHEEL", "Build")]
        parts += [".".join(sorted(set(values))) for values in tags]
        wheel = destination / f"{'-'.join(parts)}.whl"
        record = self.dist_info / "RECORD"
        files = [path for path in self.folder.rglob("*") if path.is_file() and path != record]
        rows = io.StringIO()
        writer = csv.writer(rows, lineterminator="\n")
        destination.mkdir(exist_ok=True)

        def members() -> Iterator[tuple[str, bytes, bool]]:
            # Paths are sorted by their parts as text, since a Path on Windows ignores case.
            for path in sorted(files, key=lambda path: (record.parent in path.parents, path.parts)):
                member, content = path.relative_to(self.folder).as_posix(), path.read_bytes()
                digest = record_hash(hashlib.sha256(content).digest())
                writer.writerow([member, digest, len(content)])
                yield member, content, bool(path.stat().st_mode & stat.S_IXUSR)
            writer.writerow([own := record.relative_to(self.folder).as_posix(), "", ""])
            yield own, rows.getvalue().encode(), False

        write_zip(wheel, members(), compression)
        return wheel

    def header(self, file: str, field: str) -> list[str]:
        """Return the values of a field in METADATA or WHEEL."""
        lines, _ = self._split(file)
        return [line.partition(":")[2].strip() for line in lines if line.startswith(f"{field}:")]

    def set_header(self, file: str, field: str, values: Iterable[str]) -> None:
        """Replace the values of a field in METADATA or WHEEL."""
        lines, rest = self._split(file)
        others = [line for line in lines if not line.startswith(f"{field}:")]
        positions = (index for index, line in enumerate(lines) if line.startswith(f"{field}:"))
        at = next(positions, len(lines))
        lines = [*others[:at], *(f"{field}: {value}" for value in values), *others[at:]]
        (self.dist_info / file).write_text("\n".join(lines) + rest, "utf-8", newline="\n")

    def keep_fields(self, pattern: re.Pattern[str]) -> None:
        """Remove the description from METADATA, and every field that does not match."""
        fields = re.split(r"\n(?![ \t])", "\n".join(self._split("METADATA")[0]))
        text = "".join(f"{field}\n" for field in fields if pattern.match(field))
        (self.dist_info / "METADATA").write_text(text, "utf-8", newline="\n")

    def _move_metadata(self, stem: str) -> None:
        old = self.dist_info.stem
        for ending in (".data", ".dist-info"):
            if (folder := self.folder / f"{old}{ending}").exists():
                folder.rename(self.folder / f"{stem}{ending}")

    # The email package would fold and re-encode the fields that are not ours to change.
    def _split(self, file: str) -> tuple[list[str], str]:
        head, gap, body = (self.dist_info / file).read_text("utf-8").partition("\n\n")
        return head.rstrip("\n").split("\n"), f"{gap or chr(10)}{body}"


def _may_use_headers(name: str, file: Path) -> bool:
    """Tell whether a file hands headers to other packages, or compiles kernels at run time."""
    signatures: Collection[bytes]
    if name.endswith(".py"):
        signatures = ASKS_FOR_HEADERS
    elif ".so" in name or name.endswith((".dll", ".pyd")):
        signatures = KERNEL_COMPILERS
    else:
        return False
    content = file.read_bytes()
    return any(signature in content for signature in signatures)
