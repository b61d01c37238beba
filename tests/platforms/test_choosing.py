"""Which platform a name means, whether it is a cross or native build, and on which runner."""

import json

import pytest

from gpuwheel import Config, UsageError, build, plan
from gpuwheel.engines.host import HostEngine
from gpuwheel.engines.local import LocalEngine
from gpuwheel.engines.lockfile import load_lock, read_definition
from gpuwheel.engines.protocol import Monitor
from gpuwheel.planning.buildable import own_share
from gpuwheel.platforms import PLATFORMS, find_platform
from support.cli import REPOSITORY
from support.wheels import write_channel


@pytest.fixture
def machine(monkeypatch):
    """Returns a function that makes the engines behave as if they ran on another system."""

    def become(name):
        monkeypatch.setattr("gpuwheel.base.machine.PLATFORM", name)
        for engine, platforms in ((HostEngine, (name,)), (LocalEngine, ())):
            changed = engine.capabilities.model_copy(update={"platforms": platforms})
            monkeypatch.setattr(engine, "capabilities", changed)

    return become


async def planned(source, engine="local", **options):
    return (await plan(str(source), Config(**options), engine=engine)).targets


@pytest.mark.parametrize(
    ("ours", "names"),
    [
        ("linux-x86_64", "linux Linux/amd64 linux-64 manylinux_2_28_x86_64"),
        ("linux-aarch64", "linux-arm64 linux/arm64 linux_aarch64 manylinux2014_aarch64"),
        ("windows-x86_64", "win Win64 win-64 win_amd64 windows/amd64"),
        ("windows-x86_64-msvc", "windows-msvc Win64_MSVC windows-x86_64-msvc"),
        ("macos-arm64", "macOS mac darwin osx-arm64 macosx_11_0_arm64 darwin/aarch64"),
        ("macos-x86_64", "osx-64 macos-intel macosx_10_15_x86_64"),
    ],
)
def test_a_platform_is_known_by_its_usual_names(ours, names):
    assert {find_platform(name).name for name in names.split()} == {ours}


def test_the_matrix_gives_each_target_of_one_config_its_runner(cli, saxpy):
    platforms = "Linux, linux-arm64, win_amd64, macos-arm64, macos-intel"
    result = cli.run("plan", saxpy, "-b", "cuda,vulkan,metal", "--platform", platforms, "--matrix")
    assert [" ".join(job.values()) for job in json.loads(result.stdout)["include"]] == [
        "cuda12.9 linux-x86_64 ubuntu-latest",
        "vulkan linux-x86_64 ubuntu-latest",
        "cuda12.9 linux-aarch64 ubuntu-latest",
        "vulkan linux-aarch64 ubuntu-latest",
        "cuda12.9 windows-x86_64-msvc windows-2022",
        "vulkan windows-x86_64 ubuntu-latest",
        "vulkan macos-arm64 macos-15",
        "metal macos-arm64 macos-15",
        "vulkan macos-x86_64 macos-15-intel",
        "metal macos-x86_64 macos-15-intel",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plan -b rocm --platform linux,windows", "cannot build rocm for windows-x86_64"),
        ("plan -b cuda --platform macos", "one of: cpu, metal, vulkan"),
        ("plan -b metal", "Add --platform macos"),
        ("plan -b cpu --python 3.14t --platform windows", "no lock of Python 3.14t for windows"),
        ("plan -b cpu --python 3.15 --platform macos", "no lock of Python 3.15 for macos-arm64"),
        ("plan -b cpu --floor manylinux2014 --platform linux-arm64", "no floor manylinux2014"),
        ("plan -b cpu --platform win-arm64", "no toolchain for win-arm64"),
        ("plan -b cpu --platform windwos", "Did you mean 'windows'?"),
        ("build -b cuda,vulkan --platform windows", "a runner such as windows-2022"),
        ("build -b cpu --platform linux,macos", "a runner such as macos-15"),
    ],
)
def test_a_target_that_cannot_be_built_is_rejected_at_planning(cli, saxpy, arguments, message):
    result = cli.run(*arguments.split(), saxpy)
    assert result.returncode == 2
    assert message in " ".join(result.stderr.split())
    assert not (cli.cwd / "dist").exists()


async def test_a_build_takes_the_targets_that_it_can_build_and_reports_the_rest(engine, saxpy):
    made = await plan(str(saxpy), Config(backends="all", platforms="linux,windows,macos"))
    notices, monitor = [], Monitor()
    monitor.notice = notices.append
    share = await own_share(made, engine, Config(), monitor)
    assert [target.platform[:3] for target in share.targets] == ["lin"] * 5 + ["win"] * 2
    assert "metal for macos-arm64 is left to a runner such as macos-15" in notices


@pytest.mark.parametrize("name", ["windows-x86_64", "macos-arm64", "macos-x86_64"])
async def test_the_host_engine_builds_for_its_own_system_and_local_is_told_so(saxpy, machine, name):
    machine(name)
    for platforms in ((), name.partition("-")[0]):
        (target,) = await planned(saxpy, "host", backends="cpu", platforms=platforms)
        assert find_platform(target.platform).builder == name
    with pytest.raises(UsageError, match="need an engine on linux-x86_64") as rejected:
        await build(str(saxpy), Config(backends="cpu"), output=saxpy / "dist")
    assert "Dagger" in rejected.value.hint
    assert "--engine host" in rejected.value.hint


async def test_a_toolkit_with_no_shipped_lock_is_solved_once_and_can_be_pinned(
    cli, saxpy, machine, server, monkeypatch
):
    names = "ccache 5,shaderc 2026.2,spirv-headers 1.4.350,libvulkan-headers 1,libvulkan-loader 1"
    specs = [*names.split(","), "moltenvk 1"]
    write_channel(server.folder, "osx-arm64", {spec: {} for spec in specs})
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
    machine("macos-arm64")
    (first,) = await planned(saxpy, "host", backends="vulkan")
    server.requests.clear()
    assert await planned(saxpy, "host", backends="vulkan") == (first,)
    assert server.requests == []
    drivers = first.environments["drivers"].packages
    assert "moltenvk-1-0.tar.bz2" in [package.name for package in drivers]
    assert cli.run("lock", saxpy, "-b", "vulkan", "--platform", "macos").returncode == 0
    assert "moltenvk-1-0" in (saxpy / "gpuwheel-locks/vulkan.osx-arm64.lock.json").read_text()


@pytest.mark.parametrize(
    ("typed", "intel", "arm"),
    [("", "11_0", "11_0"), ("10.15", "10_15", "11_0"), (" 13.3 ", "13_0", "13_0")],
)
async def test_the_deployment_target_decides_a_macs_tag(saxpy, typed, intel, arm):
    variables = {"MACOSX_DEPLOYMENT_TARGET": typed} if typed else {}
    targets = await planned(saxpy, backends="cpu", platforms="osx-64,mac", environment=variables)
    assert [target.tag for target in targets] == [f"macosx_{intel}_x86_64", f"macosx_{arm}_arm64"]


async def test_a_cpu_level_is_for_x86_and_arm_keeps_its_dispatch():
    options = {"backends": "cpu", "platforms": "linux,linux-arm64", "cpu": "avx2"}
    targets = await planned(REPOSITORY / "examples/llama-cpp-python", **options)
    assert [target.ggml.cpu for target in targets] == ["avx2", "dispatch"]


@pytest.mark.parametrize("subdir", sorted({platform.subdir for platform in PLATFORMS.values()}))
def test_every_build_platform_has_every_python_that_is_defined_for_it(subdir):
    defined = read_definition("python", subdir=subdir)
    assert list(load_lock("python", subdir).environments) == list(defined)


async def test_the_example_for_cuda_on_windows_has_none_of_its_workflows_mistakes():
    config = REPOSITORY / "examples/llama-cpp-python-windows/gpuwheel.toml"
    (target,) = (await plan(config_file=config)).targets
    assert target.platform == "windows-x86_64-mingw"
    assert target.pythons == ("3.13",)
    defines = target.ggml.deps["cuda"]
    assert defines["CMAKE_CUDA_ARCHITECTURES"] == "120a-real"
    assert defines["GGML_NATIVE"] == "OFF"
