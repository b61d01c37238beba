"""gpuwheel as people get it: installed far from this checkout, or in a fresh clone."""

import importlib.metadata
import json
import os
import shutil
import subprocess

import pytest

from support.cli import REPOSITORY, Cli, commit_all, write_files
from support.pins import pin_variables
from support.releases import BUILD_INFO, RELEASES, ask_for_build_info, differences, keys_of


@pytest.fixture
def clone(tmp_path):
    """A copy of this checkout, so that changes which are not yet committed are tested too."""
    ignored = shutil.ignore_patterns(".*", "dist", "__pycache__", "uv.lock")
    return shutil.copytree(REPOSITORY, tmp_path / "gpuwheel", ignore=ignored)


def installed_in(venv):
    folders = [str(folder) for folder in venv.glob("lib/*/site-packages")]
    return {found.name: found for found in importlib.metadata.distributions(path=folders)}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_gpuwheel_builds_the_test_project(origin, clone, saxpy, tmp_path):
    environment, venv = os.environ | pin_variables(tmp_path), tmp_path / "venv"

    def uv(*arguments):
        subprocess.run(["uv", "--quiet", *arguments], env=environment, check=True)

    if origin == "wheel":
        uv("build", "--out-dir", tmp_path, clone)
        (package,) = tmp_path.glob("gpuwheel-*.whl")
    else:
        commit_all(clone)
        package = f"git+{clone.as_uri()}"
    uv("venv", venv)
    uv("pip", "install", "--python", venv, package)
    shutil.rmtree(clone)
    # Neither the pins nor the test tools reach gpuwheel's users.
    assert not [text for text in installed_in(venv)["gpuwheel"].requires if "==" in text]
    assert not (venv / "bin/pytest").exists()

    (saxpy / "origin.txt").write_text(origin)
    ask_for_build_info(saxpy)
    cli, trace = Cli(tmp_path, [venv / "bin/gpuwheel"]), tmp_path / "trace.json"
    built = cli.build(saxpy, "--backend", "vulkan", "--trace", trace)
    assert not built.stage("wheel")["cached"]
    assert built.floor["result"] == "computed"

    # gpuwheel only writes these two formats, so it must still write all that each release did.
    build_info, keys = json.loads(built.read(BUILD_INFO)), keys_of(json.loads(trace.read_text()))
    for release in RELEASES:
        released = json.loads((release / "build-info.json").read_text())
        assert differences(released, build_info, "build-info") == []
        assert keys_of(json.loads((release / "trace.json").read_text())) - keys == set()


@pytest.mark.slow
def test_a_clone_installs_the_test_tools_only_when_pytest_is_run(clone, tmp_path):
    decoy = write_files(tmp_path / "decoy", {"pytest": "#!/bin/sh\nexit 9\n"})
    (decoy / "pytest").chmod(0o755)
    test = "import sys, yaml\ndef test_it(): print('prefix:', sys.prefix)"
    write_files(clone, {"test_it.py": test})
    venv, path = clone / ".venv", f"{decoy}{os.pathsep}{os.environ['PATH']}"

    def uv(*arguments):
        result = Cli(clone, ["uv"]).run(*arguments, PATH=path, UV_PROJECT_ENVIRONMENT=venv)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    # The second time, a plain `uv sync` has removed pytest, and the `pytest` script with it.
    for command in (["run", "gpuwheel", "--version"], ["sync"]):
        uv(*command)
        assert not installed_in(venv).keys() & {"pytest", "selenium", "mypy", "numpy"}
        assert f"prefix: {venv}\n" in uv("run", "pytest", "-n0", "-s", "test_it.py")
        uv("run", "pytest", "--version")
