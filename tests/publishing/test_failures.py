"""A failure belongs to a wheel's bytes, until the same test has passed."""

import hashlib
import re
import shutil
from pathlib import Path

import pytest

import gpuwheel
from gpuwheel import Config, GpuwheelError
from gpuwheel.model.record import Finding, SmokeResult, WheelRecord
from gpuwheel.publishing.manifest import read_manifest
from gpuwheel.runner.record_files import add_results, read_record, write_record
from support.cli import REPOSITORY
from support.wheels import tagged_wheel

RECORD = read_record(REPOSITORY / "tests/data/record-v1.json")
COMMAND = "python smoke.py https://host.invalid/model?jwt=hunter2"
FAULT = Finding(rule="a-rule", severity="error", file="a.so", message="it is wrong")


def result(verdict="computed", **fields):
    known = {"test": "floor", "python": "3.12", "detail": "the answer was 41"}
    return SmokeResult(result=verdict, **known | fields)


FAILED, WEAK = result("failed", failed=COMMAND), result(passed=("import",))
PASSED = result(passed=("import", COMMAND))


@pytest.fixture
def dist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scratch").mkdir()
    Path("dist").mkdir()
    return Path("dist")


@pytest.fixture
def build(dist):
    """Leaves in dist/ what a build with these results would, and returns its wheel."""

    def run(*smoke, findings=(), version="1.0", content=b"", **check):
        wheel = tagged_wheel(Path("scratch"), {"demo.py": content}, version=f"{version}+cpu")
        facts = {"name": wheel.name, "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
        entry = WheelRecord(
            **facts, size=1, version=version, tags=(), smoke=smoke, findings=findings
        )
        has_failed = entry.has_failed or (findings and check.get("strict"))
        changes = {"status": "failed" if has_failed else "passed", "wheels": (entry,)}
        write_record(RECORD.model_copy(update=changes | {"config": Config(check=check)}), dist)
        return wheel if has_failed else Path(shutil.copy(wheel, dist))

    return run


async def refusal(*wheels):
    """Return why `publish` refuses, even with --allow-untested, or nothing if it does not."""
    try:
        options = Config.for_publishing(index="site")
        await gpuwheel.publish(wheels, options, dry_run=True, allow_untested=True)
    except GpuwheelError as error:
        return f"{error.message} {error.hint}"
    return ""


async def test_a_later_version_does_not_hide_that_a_delivered_wheel_has_failed(build, dist):
    wheel = build(PASSED)
    build(FAILED)
    later = build(PASSED, version="1.1")
    assert f"{wheel.name} has failed its smoke test: the answer was 41" in await refusal(dist)
    assert await refusal(later) == ""


async def test_a_failure_outlasts_builds_of_other_bytes_and_a_weaker_test(build):
    build(FAILED)
    build(FAILED, content=b"other")
    build(PASSED, content=b"third")
    assert "has failed" in await refusal(build(WEAK))
    assert await refusal(build(PASSED)) == ""


async def test_a_failure_that_only_an_earlier_release_recorded_is_kept_too(build, dist):
    build(FAILED)
    next(dist.glob("*.failure.json")).unlink()
    build(PASSED, version="1.1")
    assert "has failed" in await refusal(build(WEAK))


ON_A_CARD = {"test": "device", "device": "a card"}


@pytest.mark.parametrize(
    ("failure", "retest", "clears"),
    [
        (FAILED, PASSED, True),
        (FAILED, result("loaded", passed=(COMMAND,)), True),
        (FAILED, WEAK, False),
        (FAILED, result(passed=(COMMAND,), python="3.13"), False),
        (FAILED, result(passed=(COMMAND,), backend="cuda"), False),
        (FAILED, result(passed=(COMMAND,), **ON_A_CARD), False),
        (result("failed", failed="import", device="a CPU"), WEAK, True),
        (result("failed", failed="a", **ON_A_CARD), result(passed=("a",), **ON_A_CARD), True),
        (result("failed", failed="a", **ON_A_CARD), result(passed=("a",), test="device"), False),
        (result("failed", failed="a", test="device"), result(passed=("a",), **ON_A_CARD), True),
        (result("failed"), result(), True),
        (result("failed"), result("loaded", passed=("import",)), False),
    ],
)
async def test_only_a_pass_of_the_same_test_clears_a_failure(build, dist, failure, retest, clears):
    add_results(wheel := build(WEAK), [failure])
    add_results(wheel, [retest])
    assert (await refusal(wheel) == "") == clears
    assert (not list(dist.glob("*.failure.json"))) == clears


async def test_a_failure_of_an_earlier_part_does_not_replace_that_of_a_later_one(build):
    add_results(wheel := build(WEAK), [FAILED])
    add_results(wheel, [result("failed", failed="import")])
    add_results(wheel, [WEAK])
    assert "have to pass `python smoke.py" in await refusal(wheel)


async def test_a_later_pass_clears_the_failure_in_a_failed_builds_record(build):
    wheel = build(WEAK)
    build(FAILED)
    add_results(wheel, [PASSED])
    assert await refusal(wheel) == ""


async def test_a_failed_check_stands_until_a_check_passes(build):
    wheel = build(PASSED)
    build(findings=[FAULT])
    add_results(wheel, [PASSED])
    assert "have to pass the rule a-rule" in await refusal(wheel)
    assert await refusal(build(PASSED, ignore=["a-rule"])) == ""


async def test_a_warning_that_failed_a_strict_check_is_a_failure(build):
    warning = FAULT.model_copy(update={"severity": "warning"})
    assert await refusal(wheel := build(PASSED, findings=[warning])) == ""
    build(findings=[warning], strict=True)
    assert "has failed its check: it is wrong [a-rule]" in await refusal(wheel)


async def test_a_renamed_wheel_gets_its_results_and_keeps_them_without_a_record(build, dist):
    wheel = build(WEAK)
    wheel = wheel.rename(wheel.with_name(wheel.name.replace("-py3", "-1-py3")))
    add_results(wheel, [FAILED])
    (record,) = dist.glob("*.record.json")
    assert read_record(record).wheels[0].has_failed
    record.unlink()
    assert "has failed" in await refusal(wheel)


async def test_another_record_or_folder_does_not_hide_a_failure(build, dist):
    wheel = build(PASSED)
    clean = shutil.copytree(dist, Path("clean"))
    add_results(wheel, [FAILED])
    shutil.copytree(clean, dist, dirs_exist_ok=True)
    assert "has failed" in await refusal(wheel)
    assert "has failed" in await refusal(wheel, clean)
    (link := Path("scratch", wheel.name)).unlink()
    link.symlink_to(wheel.absolute())
    assert "has failed" in await refusal(link)


async def test_the_refusal_names_the_test_and_the_files_whose_removal_retires_it(build, dist):
    add_results(wheel := build(WEAK), [result("failed", failed=COMMAND, **ON_A_CARD)])
    text = await refusal(wheel)
    assert "model?***` in the device test with Python 3.12 on a card" in text
    for file in re.findall(r"dist/\S+\.json", text):
        assert "hunter2" not in Path(file).read_text()
        Path(file).unlink()
    assert await refusal(build(WEAK)) == ""


async def test_a_damaged_file_of_failures_stops_publish_but_no_build(build, dist):
    build(FAILED)
    next(dist.glob("*.failure.json")).write_text("{")
    assert "holds a wheel's failure, but it is damaged" in await refusal(build(PASSED))


async def indexed(wheel):
    """Return what the front page says of a wheel's tests, and the notes of `index`."""
    done = await gpuwheel.index([wheel], Path("site"))
    page = Path("site/index.html").read_text()
    shown = re.search(r'"Smoke test" data-result="\w*">(.*)', page)[1]
    return shown.removesuffix(", on Python 3.12"), done.notes


async def test_an_index_shows_a_failure_until_a_record_shows_that_test_passing(build, dist):
    wheel = build(WEAK)
    build(FAILED)
    build(PASSED, version="1.1")
    shown, (note,) = await indexed(wheel)
    assert shown == "failed"
    assert "have to pass `python smoke.py" in note
    shutil.rmtree(dist)
    assert await indexed(build(WEAK)) == ("failed", ())
    assert await indexed(build(PASSED)) == ("computed", ())


async def test_an_index_shows_a_failed_check(build, dist):
    wheel = build(PASSED)
    build(findings=[FAULT])
    assert (await indexed(wheel))[0] == "failed its check: a-rule"
    shutil.rmtree(dist)
    assert (await indexed(build(PASSED)))[0] == "computed"


async def test_an_index_shows_the_launches_and_keeps_no_passed_command(build):
    counted = result(passed=(COMMAND,), launches=1200, device="a card", device_kind="hardware")
    shown, _ = await indexed(build(counted))
    assert shown == "computed on a card (hardware), with 1,200 kernel launches"
    assert read_manifest(Path("site")).wheels[0].smoke[0].launches == 1200
    assert "smoke.py" not in Path("site/gpuwheel-index.json").read_text()
