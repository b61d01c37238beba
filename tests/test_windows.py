"""Windows wheels, cross-built with MinGW-w64 and run by a Windows Python under Wine."""

import json
import shutil

import pytest

from daggering import ISOLATING_ENGINES
from driving import PROJECTS, replace_in
from gpuwheel import Config, UsageError, build, plan
from gpuwheel.engines.local import LocalEngine
from gpuwheel.platforms import find_platform

WINDOWS = ("--platform", "windows")


def test_a_vulkan_wheel_computes_under_wine_and_can_be_tested_again_with_no_record(cli, saxpy):
    built = cli.build(saxpy, "-b", "vulkan", *WINDOWS)
    assert built.wheel.name == "saxpy-1.2.3+vulkan-py3-none-win_amd64.whl"
    floor, device = built.record["wheels"][0]["smoke"]
    assert (floor["result"], floor["libc"][:4], device["result"]) == ("computed", "Wine", "not run")
    assert floor["device"].startswith("llvmpipe")
    assert [name for name in built.names() if name.endswith(".dll")] == [
        "saxpy/lib/lengths.dll",
        "saxpy/lib/saxpy.dll",
    ]
    assert (built.record["wheels"][0]["needs"], built.record["wheels"][0]["findings"]) == (
        ["vulkan-1.dll"],
        [],
    )
    cli.cwd = saxpy
    result = cli.run("smoke", shutil.copy(built.wheel, saxpy.parent), "--python", "3.10")
    assert "computed on llvmpipe" in result.stdout, result.stderr


@pytest.mark.parametrize("engine_name", ISOLATING_ENGINES[1:])
def test_every_engine_gives_the_same_windows_wheel(cli, saxpy, engine_name):
    ours, theirs = (
        cli.build(saxpy, "-b", "vulkan", *WINDOWS, "--engine", name)
        for name in ("local", engine_name)
    )
    assert ours.record["wheels"][0]["sha256"] == theirs.record["wheels"][0]["sha256"]
    assert theirs.floor["result"] == "computed"


def test_an_extension_gets_its_dependencys_dll_and_windows_requirements(cli, tmp_path):
    project = shutil.copytree(PROJECTS / "layered", tmp_path / "layered")
    # Here the library is shared, and has its kernel inside.
    replace_in(project / "vendor/engine/CMakeLists.txt", "(BUILD_SHARED_LIBS)", "(FALSE)")
    replace_in(
        project / "vendor/engine/CMakeLists.txt", "lib PUBLIC", "lib RUNTIME DESTINATION bin PUBLIC"
    )
    replace_in(
        project / "pyproject.toml", "when.dynamic.", "smoke.requires = 'tqdm'\nwhen.linux.dynamic."
    )
    built = cli.build(project, "-b", "cpu", "--link", "dynamic", "--python", "3.12", *WINDOWS)
    assert built.floor["result"] == "computed"
    assert "layered/_native.pyd" in built.names()
    (bundled,) = (name for name in built.names() if name.startswith("layered.libs/engine-"))
    assert bundled in built.read("layered_cpu-0.4.0.dist-info/sboms/gpuwheel.cdx.json").decode()
    fetched = [each["name"] for each in built.record["requirements"]["smoke requirements 3.12"]]
    assert [name.partition("-")[0] for name in fetched] == ["colorama", "tqdm"]


def test_a_wrong_answer_under_wine_leaves_no_wheel(cli, saxpy):
    replace_in(saxpy / "smoke.py", "2 * i + 0.5", "3 * i")
    result = cli.run("build", saxpy, "-b", "vulkan", *WINDOWS)
    assert (result.returncode, "wrong answer" in result.stderr) == (1, True)
    assert not list(cli.cwd.glob("dist/*.whl"))


def test_setuptools_extensions_are_refused_with_the_reason(cli):
    result = cli.run("build", PROJECTS / "extension", *WINDOWS)
    assert (result.returncode, "CMake's FindPython" in result.stderr) == (1, True), result.stderr


@pytest.mark.slow
def test_ggmls_plugins_are_found_beside_its_dll(cli, tinyggml):
    built = cli.build(tinyggml, "-b", "cpu", *WINDOWS)
    assert "tinyggml/lib/ggml-cpu.dll" in built.names()
    assert built.floor["detail"] == "a matrix product is right"


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_ggml_python_computes_on_vulkan_under_wine(cli):
    floor = cli.build("ggml-python==0.0.45", "-b", "vulkan", *WINDOWS).floor
    assert (floor["result"], floor["device_kind"]) == ("computed", "software")


def test_one_config_serves_both_platforms_with_the_backends_that_each_can_have(cli, saxpy):
    arguments = ("plan", saxpy, "-b", "cuda,vulkan", "--platform", "Linux, win_amd64", "--matrix")
    assert [tuple(job.values()) for job in json.loads(cli.run(*arguments).stdout)["include"]] == [
        ("cuda12.9", "linux-x86_64", "ubuntu-latest"),
        ("vulkan", "linux-x86_64", "ubuntu-latest"),
        ("vulkan", "windows-x86_64", "ubuntu-latest"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-b", "cuda,vulkan", *WINDOWS), "cannot build cuda for windows-x86_64"),
        (("-b", "rocm", "--platform", "linux,windows"), "cannot build rocm for windows-x86_64"),
        (("-b", "cpu", "--python", "3.14t", *WINDOWS), "no lock of Python 3.14t for Windows"),
        (("-b", "cpu", "--platform", "osx-arm64"), "no toolchain for macos on arm64"),
        (("-b", "cpu", "--platform", "windwos"), "Did you mean 'windows'?"),
    ],
)
def test_a_target_that_cannot_be_built_is_refused_at_planning(cli, saxpy, arguments, message):
    result = cli.run("plan", saxpy, *arguments)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("name", ["win", "Win64", "win-64", "win_amd64", "windows/amd64"])
def test_a_platform_is_known_by_its_usual_names(name):
    assert find_platform(name).name == "windows-x86_64"


async def test_a_mac_plans_and_is_told_where_to_build(saxpy, monkeypatch):
    mac = LocalEngine.capabilities.model_copy(update={"platforms": ("macos-arm64",)})
    monkeypatch.setattr(LocalEngine, "capabilities", mac)
    options = Config(backends="vulkan", platforms="windows")
    assert (await plan(str(saxpy), options)).targets[0].tag == "win_amd64"
    with pytest.raises(UsageError, match="need an engine on linux-x86_64"):
        await build(str(saxpy), options, output=saxpy / "dist")
