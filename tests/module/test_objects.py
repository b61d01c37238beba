"""The Dagger module's objects on a real engine: called directly, as a toolchain, by a module."""

import json
import os
import shutil
import subprocess
import sys
import uuid

import pytest

from support.cli import REPOSITORY, Cli, commit_all, git, replace_in, write_files
from support.engines import SECOND_ENGINE, VARIABLES

# An engine that has never loaded a Python module takes minutes over the first.
pytestmark = [pytest.mark.dagger, pytest.mark.timeout(1800)]

PROJECT = ("call", "project", "--source=.", "with-backend", "--name=cpu")
CALLERS_PROJECT = """
build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }
project.name = "caller"
project.version = "1"
project.requires-python = ">=3.13"
project.dependencies = ["dagger-io"]
tool.uv.sources.dagger-io = { path = "sdk", editable = true }
"""
CALLER = """
import json
import dagger
from dagger import dag, function, object_type


@object_type
class Caller:
    @function
    async def run(self, source: dagger.Directory) -> str:
        project = dag.gpuwheel().project(source=source).with_backend("cpu")
        assert not await project.build().passed()

        tools = project.toolchain().with_env_variable("ANSWER", "42")
        tools = tools.with_new_file("/toolchain/answer.h", "#define FIRST 1")
        changed = project.with_toolchain(tools.with_new_file("/opt/answer.h", "#define SECOND 2"))
        tested = project.smoke(wheels=changed.repair(wheels=changed.wheel()))
        try:
            await project.with_toolchain(tools.with_env_variable("CXX", "clang++")).wheel().sync()
        except dagger.QueryError as error:
            refusal = str(error)
        return json.dumps({
            "passed": await tested.passed(),
            "summary": await tested.summary(),
            "wheels": [await wheel.name() for wheel in await tested.wheels()],
            "record": json.loads(await (await tested.records())[0].contents()),
            "refusal": refusal,
        })
"""


def with_gpuwheel_inside(folder):
    """Dagger takes a local module only from the same git repository."""
    for name in git(REPOSITORY, "ls-files", "--cached", "--others", "--exclude-standard").split(
        "\n"
    ):
        if not name.startswith(("tests/", "docs/")) and (REPOSITORY / name).is_file():
            (copy := folder / "gpuwheel" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy)
    commit_all(folder)


def test_a_result_is_data_and_only_one_that_has_passed_is_cached(dagger, saxpy):
    write_files(saxpy, {"unique": uuid.uuid4().hex})
    first = dagger.passing(*PROJECT, "build", "summary")
    assert "computed on " in first.stdout
    again = dagger.passing(*PROJECT, "build", "verified", "export", "--path=dist")
    assert "Project.build CACHED" in again.stderr
    assert "computed on " in again.stdout + again.stderr

    dagger.passing(*PROJECT, "kit", "--dist=dist", "export", "--path=../kit.pyz")
    subprocess.run([sys.executable, "kit.pyz"], cwd=saxpy.parent, check=True)
    (result,) = saxpy.parent.glob("*.json")
    adding = ("call", "add-result", "--dist=dist", f"--result={result}", "export", "--path=dist")
    dagger.passing(*adding)
    (record,) = (json.loads(file.read_text()) for file in saxpy.glob("dist/*.record.json"))
    assert "computed" in {
        t["result"] for t in record["wheels"][0]["smoke"] if t["test"] == "device"
    }

    (saxpy / "smoke.py").write_text("raise SystemExit('wrong answer')")
    assert dagger.passing(*PROJECT, "build", "passed").stdout.strip() == "false"
    failed = dagger.run(*PROJECT, "build", "verified")
    assert failed.returncode == 1
    assert "Project.build CACHED" not in failed.stderr
    assert "wrong answer" in failed.stderr


def test_as_a_toolchain_it_checks_the_project_and_refreshes_its_locks(bare_dagger, saxpy):
    settings = '[tool.gpuwheel]\nbackends = "cpu"\nplatforms = "linux,macos-arm64"'
    replace_in(saxpy / "pyproject.toml", "[tool.gpuwheel]", settings)
    with_gpuwheel_inside(saxpy)
    bare_dagger.passing("init")
    bare_dagger.passing("toolchain", "install", "./gpuwheel")
    checked = bare_dagger.passing("check")
    assert "gpuwheel:build-and-test" in checked.stderr
    assert "smoke      computed on " in checked.stderr
    assert "cpu for macos-arm64 is left to a runner" in checked.stderr

    bare_dagger.passing("--auto-apply", "call", "gpuwheel", "project", "lock")
    (lock,) = (saxpy / "gpuwheel-locks").iterdir()
    assert lock.name == "pylock.toml"
    pinned = lock.read_text()
    assert "scikit_build_core-1.2.1" in pinned
    lock.unlink()
    write_files(
        saxpy, {"gpuwheel-locks/README": "", "smoke.py": "raise SystemExit('wrong answer')"}
    )
    bare_dagger.passing("--auto-apply", "generate")
    assert lock.read_text() == pinned
    assert "gpuwheel:locks" in bare_dagger.passing("check", "--list").stdout
    module = json.loads((saxpy / "dagger.json").read_text())
    module["toolchains"][0]["ignoreChecks"] = ["locks"]
    (saxpy / "dagger.json").write_text(json.dumps(module))
    assert "gpuwheel:locks" not in bare_dagger.passing("check", "--list").stdout

    failed = bare_dagger.run("check", "--no-generate")
    assert failed.returncode == 1
    assert "wrong answer" in failed.stderr.partition("cpu failed in the smoke stage")[2]


def test_a_module_passes_each_stage_what_the_one_before_gave(bare_dagger, saxpy):
    # The project now compiles only with a toolchain that has both files and the variable.
    needs = '#include "/toolchain/answer.h"\n#include "/opt/answer.h"\n'
    (saxpy / "src/saxpy.cpp").write_text(needs + (saxpy / "src/saxpy.cpp").read_text())
    with (saxpy / "CMakeLists.txt").open("a") as file:
        file.write('if(NOT "$ENV{ANSWER}" EQUAL 42)\nmessage(FATAL_ERROR "no answer")\nendif()\n')
    module = json.loads((REPOSITORY / "dagger.json").read_text())
    module = {key: module[key] for key in ("engineVersion", "sdk")} | {"name": "caller"}
    module["dependencies"] = [{"name": "gpuwheel", "source": "gpuwheel"}]
    files = {"dagger.json": json.dumps(module), "pyproject.toml": CALLERS_PROJECT}
    caller = write_files(saxpy.parent / "caller", files | {"src/caller/__init__.py": CALLER})
    with_gpuwheel_inside(caller)
    dagger = Cli(caller, bare_dagger.program)
    found = json.loads(dagger.passing("call", "run", f"--source={saxpy}").stdout)
    assert found["passed"], found["summary"]
    assert found["wheels"] == [found["record"]["name"]]
    assert found["record"]["smoke"][0]["result"] == "computed"
    assert "another CXX, and gpuwheel sets that itself" in found["refusal"]


@pytest.mark.skipif(not SECOND_ENGINE, reason="GPUWHEEL_TEST_SECOND_ENGINE names no engine")
def test_two_engines_share_one_builds_shards(dagger, saxpy):
    for file in saxpy.rglob("*.cpp"):  # No engine has compiled these files before.
        file.write_text(f'{file.read_text()}\nstatic const char *mark = "{uuid.uuid4()}";\n')
    for number, host in enumerate([SECOND_ENGINE, os.environ[VARIABLES[1]]], 1):
        shard = ("shard", f"--share={number}/2", "export", f"--path=../shards/{number}")
        dagger.passing(*PROJECT, *shard, **{VARIABLES[1]: host})
    join = ("with-shards", "--files=../shards", "build", "verified", "export", "--path=dist")
    dagger.passing(*PROJECT, *join)
    (record,) = (json.loads(file.read_text()) for file in saxpy.glob("dist/*.record.json"))
    assert record["stages"][1]["steps"][-1]["compiler_cache"] == {"hits": 3, "misses": 0}
    local = Cli(saxpy.parent).build(saxpy, "-b", "cpu")
    assert record["wheels"][0]["sha256"] == local.record["wheels"][0]["sha256"]
