"""`gpuwheel check`: applies the rules to any wheel on this machine, without an engine."""

import re
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from gpuwheel.base import machine
from gpuwheel.base.immutable import Frozen
from gpuwheel.checks.gpu_coverage import Covered
from gpuwheel.checks.gpus import GpuModel, find_gpu
from gpuwheel.checks.profile import Profile, profile
from gpuwheel.checks.rule import Subject
from gpuwheel.checks.rules import apply_rules, require_rules
from gpuwheel.checks.torch_abi import TorchSymbols
from gpuwheel.checks.wheel import read_wheel
from gpuwheel.checks.wheel_paths import expand_pattern, wheels_in
from gpuwheel.commands.check_torch import symbols_of_torch
from gpuwheel.config.schema import CheckConfig
from gpuwheel.engines.download_cache import Downloads
from gpuwheel.engines.store import Store
from gpuwheel.errors import UsageError
from gpuwheel.model.record import Finding
from gpuwheel.runner.reporter import Reporter
from gpuwheel.sources.index import find_wheels
from gpuwheel.sources.spec import Release, parse_source


class CardAnswer(Frozen):
    """Whether a wheel has code for a GPU model that the user asked about."""

    card: str
    architecture: str
    covered: Covered
    reason: str


class CheckedWheel(Frozen):
    """One wheel's profile and findings, or the reason why it could not be read."""

    name: str
    size: int = 0
    profile: Profile | None = None
    cards: tuple[CardAnswer, ...] = ()
    findings: tuple[Finding, ...] = ()
    refusal: str | None = None
    #: Whether it could be read and has no error. With `check.strict`, a warning fails it too.
    passed: bool = False


async def check_wheels(
    given: Sequence[str],
    config: CheckConfig,
    gpus: Sequence[str],
    reporter: Reporter,
    *,
    cpu: bool,
    torch: Sequence[str] = (),
) -> list[CheckedWheel]:
    """Check wheels, folders of wheels, and releases. A rejected wheel does not stop the rest."""
    if not given:
        raise UsageError("No wheel was given.", "Name one, as in: gpuwheel check dist")
    require_rules(config.ignore)
    names = (name for text in gpus for name in re.split(r"[,;]", text) if name.strip())
    models = list(dict.fromkeys(map(find_gpu, names)))
    sources, checked = [_source(text) for text in given], []
    for source in sources:
        for path in await _download(source, reporter) if isinstance(source, Release) else source:
            torches = [await symbols_of_torch(version, path.name, reporter) for version in torch]
            with reporter.activity("", "check", path.name):
                checked.append(
                    await run_sync(
                        _check, path, config, models, cpu, torches, abandon_on_cancel=True
                    )
                )
    return checked


def _source(text: str) -> list[Path] | Release:
    path = Path(text).expanduser()
    if path.is_dir():
        return wheels_in(path)
    if path.exists():
        return [path]
    if wheels := expand_pattern(path):
        return wheels
    if "==" in text and isinstance(release := parse_source(text, Path.cwd()), Release):
        return release
    raise UsageError(f"'{text}' does not exist.", "Give a wheel, a folder, or name==version.")


async def _download(release: Release, reporter: Reporter) -> list[Path]:
    (store := Store(machine.cache_folder())).tag()
    downloads, paths = Downloads(store), []
    for file, url in await run_sync(find_wheels, release, abandon_on_cancel=True):

        async def locate(url: str = url) -> str:
            return url

        with reporter.activity("", "download", file.name) as activity:
            paths.append(await downloads.file(file, locate, activity.downloaded))
    return paths


def _check(
    path: Path,
    config: CheckConfig,
    gpus: Sequence[GpuModel],
    cpu: bool,
    torches: Sequence[TorchSymbols],
) -> CheckedWheel:
    try:
        wheel = read_wheel(path, cpu=cpu)
    except UsageError as error:
        return CheckedWheel(name=path.name, refusal=f"{error.message} {error.hint}")
    subject = Subject(wheel, gpus=gpus, max_size=config.max_size, torches=torches)
    findings = tuple(Finding(**finding) for finding in apply_rules(subject, config.ignore))
    return CheckedWheel(
        name=path.name,
        size=wheel.size,
        profile=profile(subject),
        cards=tuple(
            CardAnswer(
                card=gpu.family, architecture=gpu.architecture, covered=covered, reason=reason
            )
            for gpu, (covered, reason) in subject.coverage.items()
        ),
        findings=findings,
        passed=not any(config.strict or finding.severity == "error" for finding in findings),
    )
