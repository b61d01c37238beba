"""The build record: what one target's build used, did and found."""

from typing import Any, Literal

from pydantic import Field

from gpuwheel.base.immutable import Frozen
from gpuwheel.config.schema import Config
from gpuwheel.engines.values import File, Tree
from gpuwheel.model.target import Target
from gpuwheel.sources import Source

Status = Literal["passed", "failed", "interrupted"]
Verdict = Literal["computed", "loaded", "failed", "not run"]


class CompilerCache(Frozen):
    hits: int
    misses: int


class StepRecord(Frozen):
    name: str
    key: str
    seconds: float
    cached: bool
    #: The compiles of this run. None for a step that was cached or compiles nothing.
    compiler_cache: CompilerCache | None = None
    #: Where the step has done other than the project asked, as with its GPU architectures.
    notices: tuple[str, ...] = Field((), exclude_if=lambda notices: not notices)


class StageRecord(Frozen):
    name: str
    seconds: float
    cached: bool
    steps: tuple[StepRecord, ...]


class Finding(Frozen):
    rule: str
    severity: Literal["error", "warning"]
    file: str
    message: str
    #: What a user would see, and what the maintainer can do.
    effect: str | None = None
    fix: str | None = None


class SmokeResult(Frozen):
    """One smoke test on one Python. Only `computed` means that the backend works."""

    test: Literal["floor", "device"]
    python: str
    result: Verdict
    #: What was computed, or why nothing was.
    detail: str
    device: str | None = None
    device_kind: Literal["software", "hardware"] | None = None
    libc: str | None = None
    #: The backend that was tested, where the wheel has several.
    backend: str | None = None
    #: How many launches of the wheel's own kernels gpuwheel saw. None where it could not count.
    launches: int | None = None
    #: The parts of the test that passed, and the one that failed: `install`, `libraries`,
    #: `import`, `built-in test`, or a command. A result from before these were kept names none.
    passed: tuple[str, ...] = ()
    failed: str | None = None
    #: What was skipped, and what stood in for the real thing, such as Wine or stub libraries.
    notes: tuple[str, ...] = ()
    #: The version of the torch that an extension was tested beside.
    torch: str | None = Field(None, exclude_if=lambda version: not version)


class WheelRecord(File):
    size: int
    version: str
    tags: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    smoke: tuple[SmokeResult, ...] = ()
    #: Its dependencies, the vendor's runtime packages among them.
    requires: tuple[str, ...] = ()
    #: The libraries that the user's machine must have: the driver's, and `system` runtimes.
    needs: tuple[str, ...] = ()
    #: The libraries that repair left out: by the config, or because they are torch's.
    left_out: tuple[str, ...] = ()
    #: The backends for which it has no compiled code, because it compiles its kernels at run time.
    run_time_kernels: tuple[str, ...] = Field((), exclude_if=lambda backends: not backends)

    @property
    def verdict(self) -> SmokeResult | None:
        """The result that says the most: a failure, else a computation, on hardware if any."""
        return min(self.smoke, key=_weight, default=None)

    @property
    def verdicts(self) -> tuple[SmokeResult, ...]:
        """The verdict of each of its backends."""
        return tuple(
            min((test for test in self.smoke if test.backend == name), key=_weight)
            for name in dict.fromkeys(test.backend for test in self.smoke)
        )

    @property
    def has_failed(self) -> bool:
        """Whether its check or one of its smoke tests has failed."""
        errors = any(finding.severity == "error" for finding in self.findings)
        return errors or any(test.result == "failed" for test in self.smoke)


def _weight(smoke: SmokeResult) -> tuple[int, bool]:
    order = ["failed", "computed", "loaded", "not run"]
    return order.index(smoke.result), smoke.device_kind != "hardware"


class Failure(Frozen):
    stage: str
    message: str
    hint: str = ""
    step: str | None = None
    #: The first real error in the step's log, and that log's path.
    excerpt: str = ""
    log: str | None = None
    exit_code: int = 1


class BuildRecord(Frozen):
    """Written beside the wheels, whether the build passed or not."""

    record_version: Literal[1] = 1
    gpuwheel: str
    engine: str
    status: Status
    source: Source
    config: Config
    target: Target
    #: The Python packages of each build and smoke environment, by the step that resolved them.
    requirements: dict[str, tuple[File, ...]]
    stages: tuple[StageRecord, ...]
    wheels: tuple[WheelRecord, ...]
    failure: Failure | None = None
    #: The files that the smoke command was given.
    smoke_files: Tree | None = None
    sdist: File | None = None
    #: The wheels of the run's earlier packages that this one was built or tested with.
    siblings: tuple[File, ...] = ()

    @property
    def file_name(self) -> str:
        """The record's name. A failure never replaces the record of an earlier build's wheels."""
        if self.status != "passed":
            return self.failure_file_name
        package, version = self.wheels[0].name.split("-")[:2]
        return self._name(package, version.partition("+")[0])

    @property
    def failure_file_name(self) -> str:
        """The name that this target's record has unless it passes."""
        return self._name(self.target.package.replace("-", "_"))

    def is_experimental(self, wheel: WheelRecord) -> bool:
        """Tell whether one of its wheels has kernels from clang that no GPU has computed with."""
        proven = {
            test.backend
            for test in wheel.smoke
            if test.result == "computed" and test.device_kind == "hardware"
        }
        return any(
            kit.compiler and proven.isdisjoint({None, kit.backend}) for kit in self.target.kits
        )

    def _name(self, *parts: str) -> str:
        return "-".join([*parts, *self.target.key.words.values()]) + ".record.json"


Report = dict[str, Any]
