"""Test kits: made here, run by a bare Python, and brought back into the record."""

import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import Specifier

from gpuwheel.engines import open_engine
from gpuwheel.engines.lockfile import load_lock
from gpuwheel.programs.kit.environment import allows
from support.cli import PROJECTS, Cli
from support.wheels import tagged_wheel
from support.wine import wine_python

LINUX = "py3-none-manylinux_2_28_x86_64"


async def installed(cache, lock, name, mount=None):
    environment = load_lock(lock, "linux-64").environment(name, mount)
    async with open_engine("host", cache) as engine:
        await engine.install(environment)
        return engine.folder_of(environment)


def run_kit(kit, *arguments, python=sys.executable, **env):
    """Run a kit in a folder of its own, with no variables but `env`. Return its results too."""
    (folder := kit.parent / "another machine").mkdir(exist_ok=True)
    argv = [python, shutil.copy(kit, folder), *arguments]
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done, next(folder.glob("*.result.json"), None)


def first_result(file):
    return json.loads(file.read_text())["results"][0]


def demo_kit(cli, config, tag=LINUX, files=None):
    wheel = tagged_wheel(cli.cwd, files or {"demo/__init__.py": b""}, tag)
    (cli.cwd / "test.toml").write_text(config)
    result = cli.run("smoke", wheel, "-b", "cpu", "--config", "test.toml", "--kit", "kit.pyz")
    assert result.returncode == 0, result.stderr
    return cli.cwd / "kit.pyz"


@pytest.fixture(scope="module")
def vulkan(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("kit"))
    built = cli.build(PROJECTS / "saxpy", "-b", "vulkan")
    assert cli.run("smoke", built.wheel, "--kit", "kit.pyz").returncode == 0
    return cli, built.wheel, cli.cwd / "kit.pyz"


async def test_a_kit_computes_on_a_bare_python_and_its_result_reaches_the_record(vulkan, cache):
    cli, wheel, kit = vulkan
    assert kit.stat().st_size - wheel.stat().st_size < 100_000
    python = await installed(cache, "python", "3.10", "python") / "bin/python"
    drivers = await installed(cache, "vulkan", "drivers")
    lavapipe = {
        "LD_LIBRARY_PATH": drivers / "lib",
        "VK_DRIVER_FILES": drivers / "share/vulkan/icd.d",
    }
    done, file = run_kit(kit, python=python, **lavapipe)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(path.name for path in file.parent.iterdir()) == ["kit.pyz", file.name]
    assert run_kit(kit, "--require-hardware", python=python, **lavapipe)[0].returncode == 2

    assert cli.run("smoke", wheel, "--add-result", file, "--require-hardware").returncode == 1
    assert cli.run("smoke", wheel, "--add-result", file).returncode == 0
    (record,) = (json.loads(path.read_text()) for path in wheel.parent.glob("*.record.json"))
    (added,) = (test for test in record["wheels"][0]["smoke"] if test["python"] == "3.10")
    assert added["result"] == "computed"
    assert added["launches"] == 1
    assert added["device"].startswith("llvmpipe")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sha256": "0" * 64}, "is the result of other bytes"),
        ({"kit_result_version": 2}, "is not a test kit's result (kit_result_version"),
        ({"results": []}, "is not a test kit's result (results"),
    ],
)
def test_a_result_that_does_not_fit_is_rejected(vulkan, change, message):
    cli, wheel, kit = vulkan
    done, file = run_kit(kit, VK_DRIVER_FILES="none.json")
    assert done.returncode == 2
    assert first_result(file)["result"] == "not run"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    result = cli.run("smoke", wheel, "--add-result", file)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_kit_and_its_result_never_become_source(vulkan, saxpy):
    cli, _, kit = vulkan
    before = json.loads(cli.run("plan", saxpy, "-b", "cpu", "--json").stdout)["source"]
    for file in (kit, run_kit(kit, VK_DRIVER_FILES="none.json")[1]):
        shutil.copy(file, saxpy)
    assert json.loads(cli.run("plan", saxpy, "-b", "cpu", "--json").stdout)["source"] == before


@pytest.mark.slow
async def test_a_windows_wheels_kit_computes_under_wine(cli, cache, tmp_path):
    wheel = cli.build(PROJECTS / "saxpy", "-b", "vulkan", "--platform", "windows").wheel
    assert cli.run("smoke", wheel, "--kit", "kit.pyz").returncode == 0
    assert "it is not for linux" in run_kit(cli.cwd / "kit.pyz")[0].stderr
    drivers = await installed(cache, "vulkan", "drivers")
    python = await wine_python(cache, tmp_path / "another machine", drivers)
    done = python.run("kit.pyz", VK_DRIVER_FILES=str(drivers / "share/vulkan/icd.d"))
    assert done.returncode == 0, done.stdout + done.stderr
    result = first_result(next(python.cwd.glob("*.result.json")))
    assert "fails with the device hidden" in result["detail"]
    assert result["libc"].startswith("Wine")
    assert "it ran under Wine" in result["notes"]


def test_requirements_come_from_the_python_that_runs_the_kit(cli):
    command = """smoke.command = "python -c 'import demo, pytest'"\n"""
    kit = demo_kit(cli, f"{command}smoke.requires = ['pytest>=8', 'absent; os_name == \"nt\"']")
    assert run_kit(kit)[0].returncode == 0


def test_missing_requirements_are_named_and_never_count_against_the_wheel(cli):
    config = (
        """smoke.command = "python -c 'import absent'"\nsmoke.requires = ['absent', 'pytest<2']"""
    )
    done, file = run_kit(kit := demo_kit(cli, config))
    assert done.returncode == 2
    assert f"lacks absent, pytest<2 (it has {pytest.__version__})" in done.stderr
    assert file is None
    done, file = run_kit(kit, "--ignore-requirements")
    assert done.returncode == 2
    assert first_result(file)["result"] == "not run"


def test_a_wheels_scripts_run_and_a_failure_is_reported(cli):
    files = {
        "demo/__init__.py": b"def main(): print('from the entry point')",
        "demo-1.0.dist-info/entry_points.txt": b"[console_scripts]\nDemo-Tool = demo:main\n",
        "demo-1.0.data/scripts/wrong": b"#!python\nimport demo; exit('wrong answer')",
    }
    done, file = run_kit(
        demo_kit(cli, 'smoke.command = "Demo-Tool && wrong"', files=files), PATH="/usr/bin"
    )
    assert done.returncode == 1
    assert "from the entry point" in done.stdout
    assert first_result(file)["failed"] == "wrong"
    assert "wrong answer" in first_result(file)["detail"]


@pytest.mark.parametrize(
    ("tag", "reason"),
    [
        ("py3-none-macosx_11_0_arm64", "it is not for linux"),
        ("py3-none-manylinux_2_99_x86_64", "it needs glibc 2.99"),
        ("cp310-cp310-manylinux_2_28_x86_64", "it is not for this Python"),
    ],
)
def test_a_kit_says_when_its_wheel_is_for_another_machine(cli, tag, reason):
    done, file = run_kit(demo_kit(cli, "smoke.device = true", tag))
    assert done.returncode == 2
    assert reason in done.stderr
    assert file is None


def test_a_kit_is_not_made_without_its_commands_files_or_over_another_file(cli):
    wheel = tagged_wheel(cli.cwd, {"demo/__init__.py": b""}, LINUX)
    (cli.cwd / "test.toml").write_text('smoke.command = "python absent.py"')
    result = cli.run("smoke", wheel, "-b", "cpu", "--config", "test.toml", "--kit", "kit.pyz")
    assert result.returncode == 2
    assert "are not here" in result.stderr
    before = wheel.read_bytes()
    assert cli.run("smoke", wheel, "-b", "cpu", "--kit", wheel).returncode == 2
    assert wheel.read_bytes() == before


RELEASE = st.lists(st.integers(0, 3), min_size=2, max_size=4).map(
    lambda parts: ".".join(map(str, parts))
)


@given(st.sampled_from(["<", "<=", ">", ">=", "==", "!=", "~=", "==*", "!=*"]), RELEASE, RELEASE)
def test_versions_are_compared_as_pip_compares_final_releases(sign, bound, version):
    sign, bound = sign.rstrip("*"), f"{bound}.*" if "*" in sign else bound
    assert allows(sign, bound, version) == Specifier(sign + bound).contains(version)
