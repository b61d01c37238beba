"""CUDA for Windows with clang, and for Arm with nvcc, both built on Linux."""

import json
import shutil
import zipfile
from pathlib import Path

import pefile
import pytest

from gpuwheel.checks.device_code import find_device_code
from gpuwheel.checks.wheel import read_wheel
from support.cli import PROJECTS, Cli, replace_in
from support.engines import EVERY_ENGINE
from support.wheels import compile_for_windows
from support.wine import wine_python

PLATFORMS = ("windows-mingw", "linux-aarch64")
SAXPY = (PROJECTS / "saxpy", "-b", "cuda12.9", "--arch", "8.6,12.0+PTX")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("built"))
    return dict(
        zip(PLATFORMS, cli.build_all(*SAXPY, "--platform", ",".join(PLATFORMS)), strict=True)
    )


def sha256(built):
    return built.record["wheels"][0]["sha256"]


@pytest.mark.parametrize(
    ("platform", "library", "emulator"),
    [("windows-mingw", "saxpy.dll", "Wine"), ("linux-aarch64", "libsaxpy.so", "QEMU")],
)
def test_the_wheel_has_its_code_and_loads_with_nvidias_runtime(built, platform, library, emulator):
    own = built[platform]
    code = find_device_code(own.read(f"saxpy/lib/{library}"))
    assert sorted(module.architecture for module in code) == ["compute_120", "sm_120", "sm_86"]
    assert all(module.compressed for module in code)
    assert own.record["wheels"][0]["requires"][1:] == ["nvidia-cuda-runtime-cu12>=12.9,<13"]
    assert own.floor["result"] == "loaded"
    assert f"it ran under {emulator}" in own.floor["notes"]
    assert all(binary.fits_large_pages for binary in read_wheel(own.wheel).binaries.values())


def test_a_second_build_from_nothing_gives_the_same_bytes(built, cli, cold_cache):
    again = cli.build_all(
        *SAXPY, "--platform", ",".join(PLATFORMS), GPUWHEEL_CACHE_DIR=cold_cache()
    )
    assert list(map(sha256, again)) == list(map(sha256, built.values()))


@pytest.mark.slow
@pytest.mark.parametrize("engine_name", EVERY_ENGINE[1:])
def test_every_engine_gives_the_same_windows_wheel(built, cli, engine_name):
    theirs = cli.build(*SAXPY, "--platform", "windows-mingw", "--engine", engine_name)
    assert sha256(theirs) == sha256(built["windows-mingw"])


async def test_under_wine_the_kit_runs_and_a_launch_has_windows_conventions(
    built, cli, cache, engine, tmp_path
):
    wheel = built["windows-mingw"].wheel
    with pefile.PE(data=built["windows-mingw"].read("saxpy/lib/saxpy.dll")) as dll:
        assert {b".nv_fatb", b".nvFatBi"} <= {section.Name for section in dll.sections}
    assert cli.run("smoke", wheel, "--kit", "kit.pyz").returncode == 0
    python = await wine_python(cache, tmp_path / "another machine")
    done = python.run(shutil.copy(cli.cwd / "kit.pyz", python.cwd), "--ignore-requirements")
    (result,) = json.loads(next(python.cwd.glob("*.result.json")).read_text())["results"]
    assert (done.returncode, result["result"]) == (2, "not run")
    assert "nvcuda.dll" in result["detail"]

    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(python.cwd)
    source = Path(__file__).with_name("fake_cudart.c").read_text()
    runtime = await compile_for_windows(engine, source, "-shared", "-w", "-o", "out.dll")
    (python.cwd / "saxpy.libs/cudart64_12.dll").write_bytes(runtime)
    done = python.run(shutil.copy(PROJECTS / "saxpy/smoke.py", python.cwd), GPUWHEEL_BACKEND="cuda")
    assert done.returncode == 0, done.stderr
    assert "an imitation" in done.stdout


def test_clangs_kernels_are_called_experimental(built, cli):
    plan = cli.run("plan", *SAXPY, "--platform", "Windows_MinGW").stdout
    assert "clang in the place of nvcc, which is experimental" in plan
    assert (
        "This wheel is experimental" in cli.run("build", *SAXPY, "--platform", "win-mingw").stdout
    )
    assert cli.run("index", *(own.wheel for own in built.values()), "-o", "whl").returncode == 0
    listed = json.loads((cli.cwd / "whl/gpuwheel-index.json").read_text())["wheels"]
    assert [wheel["systems"] for wheel in listed if wheel.get("experimental")] == [
        ["Windows x86_64"]
    ]
    assert "but is experimental: clang has compiled" in (cli.cwd / "whl/index.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-b cuda12.4 --platform windows-mingw", "Choose from: cuda12.6, cuda12.9, cuda13.0."),
        ("-b cuda12.6 --platform linux-aarch64", "Choose from: cuda12.9, cuda13.0."),
        ("-b cuda --platform windows", "need an engine on windows-x86_64"),
    ],
)
def test_a_toolkit_with_no_lock_is_refused_and_plain_windows_means_msvc(cli, options, message):
    result = cli.run("build", PROJECTS / "saxpy", *options.split())
    assert result.returncode == 2
    assert message in result.stderr


def test_a_flag_that_clang_lacks_ends_the_build(cli, saxpy):
    flag = ("-D", "CMAKE_CUDA_FLAGS=--extra-device-vectorization")
    result = cli.run("build", saxpy, *SAXPY[1:], "--platform", "windows-mingw", *flag)
    assert result.returncode == 1
    assert "has no equivalent of nvcc's --extra-device-vectorization" in result.stderr


@pytest.mark.slow
def test_clang_can_be_chosen_for_linux(cli, saxpy):
    replace_in(
        saxpy / "pyproject.toml", "[tool.gpuwheel]", '[tool.gpuwheel]\ncuda-compiler = "Clang"'
    )
    own = cli.build(saxpy, *SAXPY[1:])
    assert own.floor["result"] == "loaded"
    assert b"clang version" in own.read("saxpy/lib/libsaxpy.so")
    assert cli.run("smoke", own.wheel, "--kit", "kit.pyz").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("policy", ["system", "bundle"])
def test_the_runtime_may_be_the_users_or_bundled(cli, platform, policy):
    own = cli.build(*SAXPY, "--platform", platform, "--runtime", policy)
    assert own.floor["result"] == "loaded"
    assert not any("nvidia" in text for text in own.record["wheels"][0]["requires"])
    files = (name for name in own.names() if ".dist-info" not in name)
    assert any("cudart" in name for name in files) == (policy == "bundle")
    assert any("cudart" in name for name in own.record["wheels"][0]["needs"]) == (
        policy == "system"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "platform"),
    [("cuda12.6", "windows-mingw"), ("cuda13.0", "windows-mingw"), ("cuda13.0", "linux-aarch64")],
)
def test_the_other_locked_toolkits_build_with_the_default_architectures(cli, backend, platform):
    own = cli.build(PROJECTS / "saxpy", "-b", backend, "--platform", platform)
    assert own.floor["result"] == "loaded"


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_ggmls_cuda_backend_configures_for_arm_and_a_sample_of_it_compiles(
    cli, quick_ggml, tinyggml
):
    sources = Path("vendor/ggml/src/ggml-cuda")
    # The sample's own functions report errors through these, which the other files would define.
    with (quick_ggml / sources / "backend.cu").open("a") as file:
        file.write(
            '#include "common.cuh"\n'
            "void ggml_cuda_error(const char *, const char *, const char *, int, const char *)"
            " { abort(); }\n"
            "void ggml_cuda_set_device(int) {}\nint ggml_cuda_get_device() { return 0; }\n"
            "const ggml_cuda_device_info &ggml_cuda_info() { abort(); }\n"
        )
    for name in ("norm.cu", "rope.cu", "unary.cu", "quantize.cu"):
        shutil.copy(tinyggml / sources / name, quick_ggml / sources)
    own = cli.build(quick_ggml, "-b", "cuda12.9", "--arch", "9.0", "--platform", "linux-aarch64")
    assert len(find_device_code(own.read("tinyggml/lib/libggml-cuda.so"))) >= 5
    assert own.floor["result"] == "loaded"


@pytest.mark.slow
def test_a_published_project_in_cxx11_builds_for_both(cli):
    arguments = ("-b", "cuda12.9", "--arch", "8.9", "--platform", "windows-mingw,linux-aarch64")
    built = cli.build_all("cuvec==6.0.0", *arguments)
    assert [own.floor["result"] for own in built] == ["loaded", "loaded"]
