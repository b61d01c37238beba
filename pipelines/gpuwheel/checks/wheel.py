"""Reads a wheel in one pass over its archive, with little of it in memory at a time."""

import collections
import csv
import email
import functools
import hashlib
import io
import posixpath
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from email.message import Message
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from gpuwheel.checks import ggml_code, kernel_compilers
from gpuwheel.checks.archive import open_wheel
from gpuwheel.checks.binary import Binary, CorruptError, System, system_of
from gpuwheel.checks.content import CHUNK, Content, SignatureScanner
from gpuwheel.checks.device_code import SIGNATURES, DeviceCode, read_device_code
from gpuwheel.checks.formats.elf import read as read_linux
from gpuwheel.checks.formats.macho import read as read_macos
from gpuwheel.checks.formats.pe import read as read_windows
from gpuwheel.checks.instructions import LEVELS, cpu_level, level_before
from gpuwheel.checks.libraries import VENDOR_TOOL
from gpuwheel.checks.metadata import Facts, describe, record_hash
from gpuwheel.checks.waste import ASKS_FOR_HEADERS

__all__ = ["Facts", "Member", "Wheel", "describe", "read_file", "read_wheel", "record_hash"]

_READERS = {"linux": read_linux, "windows": read_windows, "macos": read_macos}
#: A larger file is unpacked to disk. Of a larger text file, only this much is read.
_IN_MEMORY = 32 << 20
_BINARY_NAME = re.compile(r"\.(so(\.[\d.]+)?|pyd|dll|exe|dylib)$", re.IGNORECASE)
_LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice")
#: The byte signatures of each trait of Python code. A trait that is named after a backend means
#: that the code compiles kernels for it.
_PYTHON_TRAITS = {
    "loads libraries": (b"CDLL", b"LoadLibrary", b"load_library", b"add_dll_directory", b"dlopen"),
    "offers headers": ASKS_FOR_HEADERS,
    "cuda": (b"nvrtcCompileProgram(",),
    "rocm": (b"hiprtcCompileProgram(",),
    "places plugins": (b"ggml_backend_load_all_from_path(", b"ggml_backend_load("),
}
_IN_PYTHON = [signature for signatures in _PYTHON_TRAITS.values() for signature in signatures]
#: The messages with which ggml refuses a Vulkan device, each with the feature that it lacks.
_VULKAN_FEATURES = {b" does not support 16-bit storage.": "storageBuffer16BitAccess"}
_IN_BINARIES = [*SIGNATURES, *kernel_compilers.SIGNATURES, *ggml_code.SIGNATURES, *_VULKAN_FEATURES]
#: Khronos's loader and ocl-icd look up this function in each vendor's driver, and read this
#: variable. A vendor's own libOpenCL has at most the first.
_IN_OPENCL_LOADER = (b"clIcdGetPlatformIDsKHR", b"OCL_ICD_")
_OTHER_HASHES = ("sha384", "sha512", "blake2b")
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
#: Memoises a slow function. It takes a key that covers all the inputs, and the function to call.
Remember = Callable[[bytes, Callable[[], bytes]], bytes]


@dataclass(frozen=True, slots=True)
class Member:
    """A file in the archive, with its hash and size as RECORD would write them."""

    hash: str
    size: int
    device_code: tuple[DeviceCode, ...] = ()
    #: The interfaces for which it compiles kernels at run time, and those that it only names.
    compiles: frozenset[str] = frozenset()
    may_compile: frozenset[str] = frozenset()
    binary: Binary | None = None
    #: For x86-64 code, one of `gpuwheel.checks.instructions.LEVELS`.
    cpu: str | None = None
    #: The level of ggml's CPU backend, if the file is that backend or has it linked in.
    ggml_cpu: str | None = None
    packed_size: int = 0
    python_traits: frozenset[str] = frozenset()
    #: Why its bytes cannot be unpacked, and why a binary's headers cannot be read.
    unreadable: str | None = None
    corrupt: str | None = None
    #: The optional features of Vulkan that it is known to require.
    vulkan_features: frozenset[str] = frozenset()
    #: Whether it is an OpenCL loader that finds the drivers of every vendor.
    is_neutral_loader: bool = False


@dataclass(frozen=True)
class Wheel:
    """Everything that the rules look at. A missing metadata file is treated as empty."""

    file_name: str
    members: dict[str, Member]
    dist_info: tuple[str, ...]
    metadata: Message
    wheel: Message
    record: tuple[tuple[str, ...], ...]
    size: int = 0
    #: The paths that the archive holds twice.
    repeated: tuple[str, ...] = ()
    #: The names and texts of its licence files, in lower case.
    licences: str = ""

    @functools.cached_property
    def platforms(self) -> list[str]:
        """The platform of each of its tags."""
        return sorted({tag.platform for tag in parse_wheel_filename(self.file_name)[3]})

    @functools.cached_property
    def system(self) -> System | None:
        """The system that its tag names, if any."""
        names: dict[str, System] = {"linux": "linux", "win": "windows", "macosx": "macos"}
        return next((names[name] for name in names if name in self.platforms[0]), None)

    @functools.cached_property
    def machines(self) -> set[str]:
        """The processors that its tags name."""
        found = {
            re.sub(r"^(\w*linux\d*(_\d+_\d+)?|macosx_\d+_\d+|win)_", "", platform)
            for platform in self.platforms
        }
        return found - {"universal2"} | ({"arm64", "x86_64"} if "universal2" in found else set())

    @functools.cached_property
    def binaries(self) -> dict[str, Binary]:
        """The binaries of the tag's platform. A wheel may carry others as data."""
        return {
            path: binary
            for path, member in self.members.items()
            if (binary := member.binary)
            and (
                not self.system
                or (binary.system == self.system and self.machines & set(binary.machines))
            )
        }

    @functools.cached_property
    def with_code(self) -> dict[str, Member]:
        """The binaries of the tag's platform and the files of device code, but no vendor's tool."""
        is_vendors = self.file_name.lower().startswith("nvidia_")
        return {
            path: member
            for path, member in self.members.items()
            if (path in self.binaries if member.binary else member.device_code)
            and (is_vendors or not VENDOR_TOOL.search(path))
        }

    @functools.cached_property
    def needed(self) -> frozenset[str]:
        """The names of all the libraries that its binaries are linked to."""
        return frozenset(name for binary in self.binaries.values() for name in binary.needed)

    @functools.cached_property
    def requirements(self) -> dict[str, list[Requirement]]:
        """Its dependencies, optional ones too, by normalised name."""
        found = collections.defaultdict(list)
        for text in self.metadata.get_all("Requires-Dist", []):
            try:
                requirement = Requirement(str(text))
            except (InvalidRequirement, RecursionError):
                continue
            found[str(canonicalize_name(requirement.name))].append(requirement)
        found.pop(parse_wheel_filename(self.file_name)[0], None)  # One extra may name another.
        return dict(found)

    def always_requires(self, package: str) -> bool:
        """Tell whether one of `requirements` is needed without any extra."""
        return any("extra" not in str(found.marker) for found in self.requirements[package])

    @functools.cached_property
    def python_traits(self) -> frozenset[str]:
        """What its Python code does, as keys of `_PYTHON_TRAITS`."""
        return frozenset().union(*(member.python_traits for member in self.members.values()))

    @functools.cached_property
    def compiles(self) -> frozenset[str]:
        """The interfaces, such as cuda or opencl, for which it compiles kernels at run time."""
        in_python = self.python_traits & {"cuda", "rocm"}
        in_binaries = (member.compiles for member in self.with_code.values())
        return in_python.union(self.own_compilers, *in_binaries)

    @functools.cached_property
    def own_compilers(self) -> frozenset[str]:
        """The backends for which it carries a compiler of its own, as Triton does."""
        return kernel_compilers.with_device_library(self.members if self.binaries else ())

    @functools.cached_property
    def may_compile(self) -> frozenset[str]:
        """Those of `compiles`, and the interfaces whose functions its binaries only name."""
        return self.compiles.union(*(member.may_compile for member in self.with_code.values()))


def read_wheel(
    path: Path, *, cpu: bool = True, remember: Remember = lambda _, make: make()
) -> Wheel:
    """Hash every member, and read the metadata and the binaries. `cpu` scans their code too."""
    with open_wheel(path) as archive:
        files = [info for info in archive.infolist() if not info.is_dir()]
        counts = collections.Counter(info.filename for info in files)
        tops = {name.partition("/")[0] for name in counts}
        dist_info = tuple(sorted(top for top in tops if top.endswith(".dist-info")))

        def text(name: str, most: int = _IN_MEMORY) -> str:
            try:
                with archive.open(name) as file:
                    return file.read(most).decode("utf-8-sig", "replace")
            except (KeyError, *_UNREADABLE):
                return ""

        def own(name: str) -> str:
            return text(f"{dist_info[0]}/{name}") if dist_info else ""

        try:
            record = tuple(tuple(row) for row in csv.reader(io.StringIO(own("RECORD"))) if row)
        except csv.Error:
            record = ()
        algorithms = {row[0]: row[1].partition("=")[0] for row in record if len(row) > 1}
        licences = [name for name in counts if _LICENCE_NAME.search(name.lower())][:500]
        return Wheel(
            file_name=path.name,
            members={
                info.filename: _member(
                    archive, info, algorithms.get(info.filename), remember if cpu else None
                )
                for info in files
            },
            dist_info=dist_info,
            metadata=email.message_from_string(own("METADATA")),
            wheel=email.message_from_string(own("WHEEL")),
            record=record,
            size=path.stat().st_size,
            repeated=tuple(name for name, count in counts.items() if count > 1),
            licences="".join(f"{name}\n{text(name, 1 << 18)}\n" for name in licences).lower(),
        )


def _member(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, algorithm: str | None, scan: Remember | None
) -> Member:
    name, size = info.filename, info.file_size
    digest = hashlib.new(algorithm) if algorithm in _OTHER_HASHES else hashlib.sha256()
    scanner = _scanner(name)
    with io.BytesIO() if size <= _IN_MEMORY else tempfile.TemporaryFile() as copy:
        try:
            with archive.open(info) as file:
                for _ in range(0, size or 1, CHUNK):
                    digest.update(chunk := file.read(CHUNK))
                    scanner.feed(chunk)
                    copy.write(chunk)
        except _UNREADABLE as error:
            return Member("", size, unreadable=str(error) or "it ends early")
        copy.flush()
        hashed = record_hash(digest.digest(), digest.name)
        member = _examined(name, hashed, Content(copy, size), scanner, scan)
        return replace(member, packed_size=info.compress_size)


def read_file(name: str, path: Path) -> Member:
    """Read an installed file as the member `name`. It is not hashed."""
    scanner = _scanner(name)
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            scanner.feed(chunk)
        return _examined(name, "", Content(file, file.tell()), scanner, lambda _, make: make())


def _scanner(name: str) -> SignatureScanner:
    if name.endswith(".py"):
        return SignatureScanner(_IN_PYTHON)
    return SignatureScanner(_IN_BINARIES if _BINARY_NAME.search(name) else SIGNATURES)


def _examined(
    name: str, hashed: str, content: Content, scanner: SignatureScanner, scan: Remember | None
) -> Member:
    found = {signature for signature, positions in scanner.positions.items() if positions}
    if name.endswith(".py"):
        python_traits = frozenset(
            trait for trait, signatures in _PYTHON_TRAITS.items() if found & set(signatures)
        )
        return Member(hashed, content.size, python_traits=python_traits)
    binary, corrupt = _binary(name, content)
    level = of_ggml = ""
    if binary and binary.code and scan:
        is_variant = is_ggml_variant(name)
        levels = scan(
            f"{hashed} {is_variant} {found.isdisjoint(ggml_code.SIGNATURES)}".encode(),
            lambda: " ".join(_levels(binary, content, scanner, is_variant)).encode(),
        )
        level, _, of_ggml = levels.decode().partition(" ")
    hints = kernel_compilers.hinted(binary, found) if binary else frozenset()
    named = {
        interface
        for library, interface in kernel_compilers.library_names(hints).items()
        if content.has(library)
    }
    return Member(
        hashed,
        content.size,
        device_code=tuple(read_device_code(content, scanner.positions)),
        compiles=kernel_compilers.confirmed(binary, hints, named) if binary else frozenset(),
        may_compile=hints,
        binary=binary,
        cpu=level or None,
        ggml_cpu=of_ggml or None,
        corrupt=corrupt,
        vulkan_features=frozenset(
            name for signature, name in _VULKAN_FEATURES.items() if signature in found
        ),
        is_neutral_loader="opencl" in hints and all(map(content.has, _IN_OPENCL_LOADER)),
    )


def is_ggml_variant(path: str) -> bool:
    """Tell whether a file is one of ggml's CPU backends, as a library of its own."""
    return "ggml-cpu" in posixpath.basename(path)


def _levels(
    binary: Binary, content: Content, scanner: SignatureScanner, is_variant: bool
) -> tuple[str, str]:
    """Return the level that a binary needs, and that of its ggml, which never chooses its code."""
    level = cpu_level(binary, content, is_variant=is_variant)
    if is_variant:
        return level, level
    linked = level_before(binary, content, ggml_code.assertions(binary, content, scanner.positions))
    return max(level, linked or level, key=LEVELS.index), linked or ""


def _binary(name: str, content: Content) -> tuple[Binary | None, str | None]:
    """Return the binary, or why it is corrupt. A file not named like a binary may be mere data."""
    if not (system := system_of(content.read(0, 8))):
        return None, None
    try:
        return _READERS[system](content), None
    except CorruptError as error:
        return None, str(error)[:200] if _BINARY_NAME.search(name) else None
