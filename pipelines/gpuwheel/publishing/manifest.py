"""The manifest: the list of an index's wheels, from which all of its pages are made."""

import functools
import hashlib
import itertools
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pydantic import AfterValidator, Field, field_serializer

from gpuwheel.base.immutable import Frozen
from gpuwheel.checks.gpu_coverage import coverage_of
from gpuwheel.checks.gpus import GPU_MODELS
from gpuwheel.engines.values import File, Sha256
from gpuwheel.errors import UsageError
from gpuwheel.installing.listing import FILE, LABEL, MAX_BYTES
from gpuwheel.model.record import SmokeResult
from gpuwheel.publishing.distributions import BuiltWheel
from gpuwheel.runner.wheel_failures import Failures

_SYSTEMS = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}
_MACHINES = {"amd64": "x86_64", "win32": "x86"}
#: A smoke result has these keys only where they say something, so that an update leaves the
#: entries of earlier releases as they are.
_WHERE_KNOWN = ("launches", "failed", "notes")
# The pages ask for each wheel's project and version many times.
_parsed = functools.cache(parse_wheel_filename)


def _wheel_name(name: str) -> str:
    _parsed(name)
    return name


class GpuCode(Frozen):
    """A wheel's code for one GPU backend."""

    backend: str
    architectures: tuple[str, ...]
    compiles_at_run_time: bool
    driver: str | None


class ManifestEntry(File):
    """One wheel in one sub-index."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.!+-]*$"), AfterValidator(_wheel_name)]
    size: int
    backend: Annotated[str, Field(pattern=f"^{LABEL}$")]
    #: The wheel's address, if it is not in the index's own folder.
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    #: The hash of the `.metadata` file beside the wheel, or None if there is no such file.
    metadata_sha256: Sha256 | None = None
    requires_python: str | None = None
    requires: tuple[str, ...] = ()
    summary: str = ""
    systems: tuple[str, ...] = ()
    #: The oldest system that it runs on, its CPU level, and the libraries that the user must have.
    least: tuple[str, ...] = ()
    cpu: str | None = None
    needs: tuple[str, ...] = ()
    code: tuple[GpuCode, ...] = ()
    #: The GPU interfaces that it uses besides those of `code`, such as OpenCL.
    interfaces: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    #: The GPU architectures for which only some of its binaries have code.
    partly: tuple[str, ...] = ()
    #: Whether it is known to compute on the CPU where it finds no GPU, driver or runtime.
    falls_back: bool = Field(False, exclude_if=lambda falls_back: not falls_back)
    #: Whether clang has compiled its CUDA, and none of those kernels has computed on a GPU yet.
    experimental: bool = Field(False, exclude_if=lambda experimental: not experimental)
    #: The most telling smoke result of each of its backends.
    smoke: tuple[SmokeResult, ...] = ()
    #: The rules of the check that it has failed.
    failed_rules: tuple[str, ...] = Field((), exclude_if=lambda rules: not rules)
    #: Which index of PyTorch's has the torch that it was built against, if PyPI does not.
    torch_build: Annotated[str | None, Field(pattern=r"^[a-z0-9.]+$")] = Field(
        None, exclude_if=lambda build: not build
    )

    @field_serializer("smoke")
    def _in_short(self, results: tuple[SmokeResult, ...]) -> list[dict[str, Any]]:
        return [
            {
                key: value
                for key, value in result
                if key != "passed" and (key not in _WHERE_KNOWN or value not in (None, ()))
            }
            for result in results
        ]

    @property
    def project(self) -> str:
        """The distribution's normalised name."""
        return _parsed(self.name)[0]

    @property
    def version(self) -> Version:
        """Its version, including any local part such as `+cu126`."""
        return _parsed(self.name)[1]

    @property
    def path(self) -> str:
        """Its path in the index's folder. The hash keeps wheels of the same name apart."""
        return f"files/{self.sha256[:16]}/{self.name}"


class Manifest(Frozen):
    """Every wheel of an index."""

    index_version: Literal[1] = 1
    #: The index's public address, for readers whose browser runs no script.
    url: str | None = None
    wheels: tuple[ManifestEntry, ...] = ()


def read_manifest(folder: Path) -> Manifest | None:
    """Return the manifest of the index in a folder, if there is one."""
    if not (file := folder / FILE).is_file():
        return None
    with suppress(ValueError, RecursionError):
        if file.stat().st_size <= MAX_BYTES:
            return Manifest.model_validate(json.loads(file.read_bytes()))
    raise UsageError(
        f"{file} is damaged, or a later gpuwheel wrote it. Nothing was changed.",
        "Upgrade gpuwheel, or restore that file: it lists the earlier releases.",
    )


def entry_for(
    wheel: BuiltWheel, url: str | None = None, *, has_metadata: bool = True
) -> ManifestEntry:
    """Return the manifest's entry for a wheel."""
    contents, found = wheel.contents, wheel.profile
    system = _SYSTEMS.get(contents.system or "")
    musl = " (musl)" if "musllinux" in contents.platforms[0] else ""
    machines = sorted(_MACHINES.get(machine, machine) for machine in contents.machines)
    requirements = itertools.chain.from_iterable(contents.requirements.values())
    torch = wheel.record.target.torch if wheel.record else None
    entry = ManifestEntry(
        name=wheel.name,
        sha256=wheel.sha256,
        size=wheel.size,
        backend=wheel.backend,
        url=url,
        metadata_sha256=hashlib.sha256(wheel.metadata).hexdigest() if has_metadata else None,
        requires_python=_requires_python(wheel),
        requires=tuple(
            str(requirement)
            for requirement in requirements
            if "extra ==" not in str(requirement.marker)
        ),
        summary=" ".join(str(contents.metadata.get("Summary", "")).split())[:512],
        systems=tuple(f"{system}{musl} {machine}" for machine in machines) if system else (),
        least=_oldest_system(wheel),
        cpu=wheel.cpu,
        torch_build=torch.variant if torch and not (torch.is_on_pypi or torch.stable_abi) else None,
        needs=found.needs,
        code=tuple(
            GpuCode(
                backend=backend.name,
                **{field: value for field, value in backend if field in GpuCode.model_fields},
            )
            for backend in found.backends
        ),
        interfaces=found.interfaces,
        partly=tuple(
            gpu.architecture for gpu in GPU_MODELS if coverage_of(contents, gpu).covered == "partly"
        ),
        falls_back=bool(found.backends and wheel.record and wheel.record.target.loads_plugins),
        experimental=bool(
            wheel.record and wheel.tested and wheel.record.is_experimental(wheel.tested)
        ),
        smoke=wheel.tested.verdicts if wheel.tested else (),
    )
    failures = Failures.joined(wheel.failures.values())
    return marked_as_failed(entry, [found.rule for found in failures.findings], failures.smoke)


def marked_as_failed(
    entry: ManifestEntry, rules: Iterable[str], smoke: Iterable[SmokeResult]
) -> ManifestEntry:
    """Return an entry with more failures. A failed smoke test becomes its backend's result."""
    verdicts = {result.backend: result for result in entry.smoke}
    for failure in smoke:
        if failure.backend not in verdicts or verdicts[failure.backend].result != "failed":
            verdicts[failure.backend] = failure
    failed_rules = tuple(dict.fromkeys([*entry.failed_rules, *rules]))
    return entry.model_copy(
        update={"smoke": tuple(verdicts.values()), "failed_rules": failed_rules}
    )


def _oldest_system(wheel: BuiltWheel) -> tuple[str, ...]:
    """Return the oldest system by the wheel's tag, since installers go by the tag alone."""
    names = {"manylinux": "glibc", "musllinux": "musl", "macosx": "macOS"}
    tags = sorted(platform.split("_") for platform in wheel.contents.platforms)
    return tuple(
        f"{names[parts[0]]} {parts[1]}.{parts[2]}"
        for parts in tags
        if parts[0] in names and parts[3:]
    )[:1]


def _requires_python(wheel: BuiltWheel) -> str | None:
    if not (text := str(wheel.contents.metadata.get("Requires-Python", "")).strip()):
        return None
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise UsageError(
            f"{wheel.name} has Requires-Python {text[:80]!r}, which installers cannot read.",
            "Correct it, and build the wheel again.",
        ) from None
    return text
