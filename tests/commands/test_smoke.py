"""`gpuwheel smoke`, on wheels that were built earlier."""

import json
import shutil

import pytest

from gpuwheel.commands.run_until import check_prebuilt
from support.cli import Cli
from support.context import context_of
from support.wheels import tagged_wheel, write_wheel


def smoked(cli, *arguments):
    result = cli.run("smoke", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    (run,) = json.loads(result.stdout)
    return run["wheel"]["smoke"][0]["result"], run["notes"]


@pytest.mark.slow
def test_the_smoke_command_comes_from_the_record_or_the_project(cli, saxpy):
    wheel = cli.build(saxpy, "-b", "vulkan").wheel
    assert smoked(cli, wheel, "--require-device") == ("computed", [])
    moved = saxpy.rename(cli.cwd / "moved")
    result, (note,) = smoked(cli, wheel)
    assert result == "loaded"
    assert "its files are not here" in note
    assert smoked(Cli(moved), shutil.copy(wheel, cli.cwd)) == ("computed", [])


@pytest.mark.parametrize("tag", ["macosx_11_0_arm64", "musllinux_1_2_x86_64", "any"])
async def test_a_wheel_that_cannot_run_on_an_engine_is_still_checked_there(engine, tmp_path, tag):
    wheel = tagged_wheel(tmp_path, {"demo/__init__.py": b""}, f"py3-none-{tag}")
    assert (await check_prebuilt(context_of(engine, tmp_path), wheel, ())).name == wheel.name


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("demo-1.0-py3-none-manylinux_2_28_x86_64.whl", (), "names no backend"),
        ("demo-1.0-py3-none-macosx_11_0_arm64.whl", ("-b", "cpu"), "need an engine on macos-arm64"),
        ("demo-1.0-cp39-cp39-linux_x86_64.whl", ("-b", "cpu"), "cannot be installed on Python"),
        ("demo.zip", (), "is not a wheel"),
    ],
)
def test_a_wheel_that_cannot_be_tested_is_refused(cli, name, arguments, message):
    result = cli.run("smoke", write_wheel(cli.cwd, {}, name=name), *arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_later_failure_is_recorded_and_keeps_the_wheel_from_being_published(cli, saxpy):
    wheel = cli.build(saxpy, "-b", "cpu").wheel
    (cli.cwd / "strict.toml").write_text('smoke.command = "python strict.py"')
    (cli.cwd / "strict.py").write_text("assert False")
    assert cli.run("smoke", wheel.parent, "--record", "--config", "strict.toml").returncode == 1
    result = cli.run("publish", "--index", "site")
    assert result.returncode == 1
    assert "failed its smoke test" in result.stderr
    (cli.cwd / "none.toml").write_text("smoke.device = false")
    assert cli.run("smoke", wheel, "--record", "--config", "none.toml").returncode == 0
    assert cli.run("publish", "--index", "site").returncode == 1
    assert cli.run("smoke", wheel, "--record").returncode == 0
    assert cli.run("publish", "--index", "site").returncode == 1
    (cli.cwd / "strict.py").write_text("assert True")
    assert cli.run("smoke", wheel.parent, "--record", "--config", "strict.toml").returncode == 0
    assert cli.run("publish", "--index", "site").returncode == 0
