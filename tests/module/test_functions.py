"""The Dagger module's functions that do a whole job in one call, on a real engine."""

import json
import re
import shutil
import uuid

import pytest

from support.cli import Cli, commit_all, git, replace_in, write_files

# An engine that has never loaded a Python module takes minutes over the first.
pytestmark = [pytest.mark.dagger, pytest.mark.timeout(1800)]

WHEEL = "saxpy-1.2.3+vulkan-py3-none-manylinux_2_28_x86_64.whl"


def test_another_project_exports_the_wheel_that_local_builds_from_the_same_files(dagger, saxpy):
    write_files(saxpy, {".gitignore": "*.log\n", "tracked.log": "", "junk.log": "", "new": ""})
    commit_all(saxpy)
    git(saxpy, "add", "--force", "tracked.log")
    result = dagger.run("call", "build", "--source=.", "--backend=Vulkan", "export", "--path=dist")
    assert result.returncode == 0, result.stderr
    assert "ERROR" not in result.stderr
    assert "withExec wheel 3.12" in result.stderr
    (record,) = (json.loads(file.read_text()) for file in saxpy.glob("dist/*.record.json"))
    local = Cli(saxpy.parent).build(saxpy, "-b", "vulkan")
    assert record["source"]["tree"] == local.record["source"]["tree"]
    assert (saxpy / "dist" / WHEEL).read_bytes() == local.wheel.read_bytes()

    shown = dagger.run("call", "build", "--source=.", "--backend=Vulkan")
    text = shown.stdout + shown.stderr
    assert "\nsaxpy\n" in text
    assert record["source"]["name"] == "saxpy"
    assert "computed on llvmpipe" in text
    assert "Nothing has changed since that build" in text

    assert "Passed: vulkan" in dagger.run("call", "verdict", "--dist=dist").stdout
    checked = dagger.run("call", "check", f"--wheel=dist/{WHEEL}")
    assert "no findings" in checked.stdout, checked.stderr
    smoked = dagger.run("call", "smoke", f"--wheel=dist/{WHEEL}", "--source=.", "--backend=vulkan")
    assert "computed on llvmpipe" in smoked.stdout, smoked.stderr


def test_without_a_source_the_output_names_our_own_example(dagger):
    result = dagger.run("call", "plan")
    assert "llama-cpp-python==0.3.36" in result.stdout
    assert "For your project, add --source=." in result.stdout + result.stderr


def test_a_failure_reaches_the_host_and_is_reproduced_there_with_an_empty_cache(
    dagger, saxpy, cold_cache, tmp_path
):
    name = f"oops{uuid.uuid4().hex}"
    replace_in(saxpy / "src/vulkan.cpp", "VkInstance instance;", f"VkInstance instance = {name};")
    build = ("call", "build", "--source=.", "--backend=vulkan")
    bare = dagger.run(*build)
    assert bare.returncode == 1
    closing = [line for line in bare.stderr.splitlines() if "s] | " not in line]
    assert sum(f"error: '{name}' was not declared" in line for line in closing) == 1
    assert "Traceback" not in bare.stderr
    assert "vulkan wheel 3.12 ERROR" in bare.stderr

    assert dagger.run(*build, "--allow-failure", "export", "--path=dist").returncode == 0
    result = dagger.run("call", "verdict", "--dist=dist")
    assert result.returncode == 1
    record = "dist/saxpy-vulkan-linux-x86_64.record.json"
    assert f"gpuwheel reproduce {record}" in result.stderr
    log = json.loads((saxpy / record).read_text())["failure"]["log"]
    assert "ninja: build stopped" in (saxpy / log).read_text()

    laptop = Cli(shutil.copytree(saxpy, tmp_path / "elsewhere"))
    empty = cold_cache(toolchains=False)
    again = laptop.run("reproduce", record, "--shell", typed="pwd\n", GPUWHEEL_CACHE_DIR=empty)
    assert again.stdout == "\nReproduced: the same error in the step 'wheel 3.12'.\n/build/cmake\n"


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("toolchain with-exec --args=glslc,--version stdout", "shaderc"),
        ("wheel entries", "saxpy-1.2.3-py3-none-linux_x86_64.whl"),
        ("repair entries", WHEEL),
    ],
)
def test_a_stage_can_be_chained(dagger, chain, expected):
    stage, *rest = chain.split()
    result = dagger.run("call", stage, "--source=.", "--backend=vulkan", *rest)
    assert expected in result.stdout, result.stderr


def test_deps_returns_ggmls_backends(dagger, tinyggml):
    result = dagger.run(
        "call", "deps", f"--source={tinyggml}", "--backend=cpu", "glob", "--pattern=*/*"
    )
    assert "ggml-cpu/libggml-cpu" in result.stdout, result.stderr


def test_an_index_is_a_secret_and_bad_input_is_a_message(dagger, saxpy):
    replace_in(saxpy / "pyproject.toml", "scikit-build-core==1.2.1", f"absent-{uuid.uuid4().hex}")
    index = {"INDEX": "http://me:hunter2@127.0.0.1:9/simple"}
    arguments = ("call", "--index-url=env://INDEX", "build", "--source=.")
    result = dagger.run(*arguments, "--backend=cpu", **index)
    assert result.returncode == 1
    assert "hunter2" not in result.stdout + result.stderr
    assert "@127.0.0.1:9/simple" in result.stderr
    result = dagger.run(*arguments, "--backend=vulcan", **index)
    assert result.returncode == 1
    assert "Did you mean 'vulkan'?" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_address_and_the_login_of_other_indexes_reach_the_build(dagger, saxpy):
    server = "127.0.0.1:9/mine"
    build = ("build", "--source=.", "--backend=cpu")
    torch = dagger.run(
        "call", "--torch-index=env://URL", *build, "--torch=2.11", URL=f"http://{server}"
    )
    assert torch.returncode == 1
    assert f"{server}/cpu" in torch.stderr

    extra = f'[tool.gpuwheel]\nextra-index = "http://me:${{GPUWHEEL_KEY}}@{server}"'
    replace_in(saxpy / "pyproject.toml", "[tool.gpuwheel]", extra)
    replace_in(saxpy / "pyproject.toml", "scikit-build-core==1.2.1", f"absent-{uuid.uuid4().hex}")
    assert "GPUWHEEL_KEY, which is not set" in dagger.run("call", *build).stderr
    result = dagger.run("call", "--variables=env://LINES", *build, LINES="GPUWHEEL_KEY=hunter2")
    assert result.returncode == 1
    assert f", http://***@{server}" in result.stderr  # pip lists the indexes that it asks.
    assert "hunter2" not in result.stdout + result.stderr


def test_the_module_takes_a_toolkits_options_and_locks_one(dagger, saxpy):
    options = ("--backend=cuda12.6", "--arch=8.6,7.5+PTX", "--runtime=system", "--link=static")
    plan = dagger.run("call", "plan", "--source=.", *options).stdout
    assert "sm_75, sm_86, compute_75" in plan
    assert "the user installs cuda's libraries" in plan
    dagger.run("call", "lock", "--backend=cpu", "--package=xxhash", "export", "--path=locks")
    assert "xxhash-" in (saxpy / "locks/cpu.linux-64.lock.json").read_text()


def test_an_index_grows_release_by_release_and_publish_refuses_as_the_command_line_does(dagger):
    (site := dagger.cwd.parent / "site").mkdir()
    for backend in ("cpu", "vulkan"):
        shutil.rmtree(dagger.cwd / "dist", ignore_errors=True)
        Cli(dagger.cwd).build("-b", backend)
        result = dagger.run(
            "call", "index", "--dist=dist", f"--onto={site}", "export", f"--path={site}"
        )
        assert result.returncode == 0, result.stderr
    assert sorted(page.parent.parent.name for page in site.glob("*/saxpy/index.html")) == [
        "cpu",
        "vulkan",
    ]
    publish = ("call", "publish", "--dist=dist")
    assert "its version has a `+`" in dagger.run(*publish, "--pypi").stderr
    result = dagger.run(
        *(*publish, "--pages=gh-pages", "--pages-remote=http://127.0.0.1:9/x.git"),
        *("--github-url=http://127.0.0.1:9", "--token=env://TOKEN"),
        TOKEN="hunter2",
    )
    assert "git ls-remote failed" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_the_modules_cache_is_exported_and_imported_and_a_deadline_stops_it(dagger, saxpy):
    build = ("call", "build", "--source=.", "--backend=cpu")
    assert "The deadline has passed" in dagger.run(*build, "--deadline=0s").stderr
    replace_in(saxpy / "saxpy/__init__.py", "whichever", uuid.uuid4().hex)
    assert dagger.run(*build).returncode == 0
    result = dagger.run("call", "cache-export", "export", "--path=gpuwheel-cache.zip")
    assert result.returncode == 0, result.stderr
    held = dagger.run("call", "cache-info").stdout
    assert re.search(r"(?s)downloads +[\d.]+ [MG]B.*client's copies +[\d.]+ [MG]B", held), held
    assert re.search(r"total +0 kB", dagger.run("call", "cache-prune", "--max-size=0").stdout)
    assert "Imported" in dagger.run("call", "cache-import", "--file=gpuwheel-cache.zip").stdout
    replace_in(saxpy / "saxpy/__init__.py", "a*x + y, on", uuid.uuid4().hex)
    assert dagger.run(*build, "export", "--path=dist").returncode == 0
    (record,) = (json.loads(file.read_text()) for file in saxpy.glob("dist/*.record.json"))
    assert record["stages"][1]["steps"][-1]["compiler_cache"] == {"hits": 3, "misses": 0}
    damaged = dagger.run("call", "cache-import", "--file=pyproject.toml")
    assert damaged.returncode == 1
    assert "pyproject.toml is damaged" in damaged.stderr


def test_a_target_for_another_machine_is_dropped_or_refused(dagger, saxpy):
    replace_in(
        saxpy / "pyproject.toml",
        "[tool.gpuwheel]",
        '[tool.gpuwheel]\nplatforms = "linux,macos-arm64"',
    )
    build = ("call", "build", "--source=.", "--backend=cpu")
    for _ in ("built", "cached"):
        dropped = dagger.passing(*build)
        assert "cpu for macos-arm64 is left to a runner" in dropped.stdout + dropped.stderr
    refused = dagger.run(*build, "--platform=windows-msvc")
    assert refused.returncode == 1
    assert "need an engine on windows" in refused.stderr
