"""Whole builds of other people's projects: `uv run pytest -m slow`."""

import shutil
import subprocess
import sys

import pytest
from benchmarks.kernels import kernels_in

from gpuwheel.runner.record_files import read_record
from support.cli import REPOSITORY, Cli, replace_in
from support.engines import DAGGER

pytestmark = [pytest.mark.slow, pytest.mark.timeout(4 * 3600)]


def test_llama_cpp_python_generates_on_vulkan_and_falls_back_to_the_cpu(cli, tmp_path):
    example = REPOSITORY / "examples/llama-cpp-python"
    built = cli.build(example, "--backend", "vulkan")
    assert built.floor["result"] == "computed"
    assert "generate.py" in built.floor["detail"]
    assert built.wheel.stat().st_size < 30e6

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", built.wheel, "gguf"], check=True)
    no_driver = {"GPUWHEEL_BACKEND": "cpu", "VK_DRIVER_FILES": "/absent"}
    output = subprocess.check_output([python, example / "generate.py"], cwd="/", env=no_driver)
    assert output.startswith(b"CPU: [")


def test_ggml_python_computes_on_vulkan(cli):
    floor = cli.build("ggml-python==0.0.45", "--backend", "vulkan").floor
    assert floor["result"] == "computed"
    assert floor["device_kind"] == "software"


def test_two_cold_builds_of_ggml_python_give_the_same_bytes(cli, ggml_python, cold_cache):
    first, second = (
        cli.build(source, "--backend", "cpu", GPUWHEEL_CACHE_DIR=cold_cache()).record["wheels"]
        for source in ("ggml-python==0.0.45", ggml_python)
    )
    assert first[0]["sha256"] == second[0]["sha256"]


@pytest.mark.dagger
@pytest.mark.skipif(not DAGGER, reason="the dagger command is not installed")
def test_the_headline_dagger_command_builds_llama_cpp_python(tmp_path):
    arguments = ("call", "build", "--backend=vulkan", "export", f"--path={tmp_path}")
    result = Cli(REPOSITORY, [DAGGER]).run(*arguments)
    assert result.returncode == 0, result.stderr[-4000:]
    (record,) = map(read_record, tmp_path.glob("*.record.json"))
    assert record.wheels[0].verdict.result == "computed"
    assert record.wheels[0].name.startswith("llama_cpp_python-0.3.36+vulkan-")
    assert (tmp_path / record.wheels[0].name).stat().st_size == record.wheels[0].size


@pytest.mark.parametrize(("backend", "arch"), [("cuda", "sm_86"), ("sycl", "spir64")])
def test_llama_cpp_python_builds_with_a_vendors_compiler(cli, backend, arch):
    built = cli.build(REPOSITORY, "--backend", backend, "--arch", arch)
    assert built.floor["result"] == "loaded"
    rules = [finding["rule"] for finding in built.record["wheels"][0]["findings"]]
    assert rules == (["card-not-covered"] if backend == "cuda" else [])
    assert f"{backend}: {arch} in" in cli.run("check", built.wheel).stdout


@pytest.mark.skipif(not shutil.which("llvm-cxxfilt"), reason="llvm-cxxfilt is not installed")
def test_llama_cpp_python_for_windows_has_nvccs_kernels_and_generates_on_the_cpu(cli, tmp_path):
    example = shutil.copytree(REPOSITORY / "examples/llama-cpp-python-windows", tmp_path / "copy")
    shutil.copy(REPOSITORY / "examples/llama-cpp-python/generate.py", example)
    with (example / "gpuwheel.toml").open("a") as file:
        file.write('smoke = { no-device-command = "python generate.py --cpu", requires = "gguf" }')
    windows = cli.build(example)
    assert "python generate.py --cpu" in windows.floor["passed"]
    linux = cli.build(example, "--platform", "linux")
    assert kernels_in(windows.wheel).keys() == kernels_in(linux.wheel).keys()


def test_ggml_python_for_rocm_passes_once_its_broken_binding_is_off(cli, ggml_python):
    arguments = (
        shutil.copytree(ggml_python, cli.cwd / "source"),
        "-b",
        "rocm",
        "--arch",
        "gfx1100",
    )
    # It binds a function that its ggml declares and does not define.
    name = "ggml_backend_cuda_allreduce_tensor"
    assert f"AttributeError: {name}" in cli.run("build", *arguments).stderr
    replace_in(
        cli.cwd / "source/ggml/ggml.py", f"GGML_USE_CUDA,\n)\ndef {name}", f"False,\n)\ndef {name}"
    )
    assert cli.build(*arguments).floor["result"] == "loaded"


def test_stable_diffusion_cpp_python_computes_on_vulkan(cli):
    built = cli.build(REPOSITORY / "examples/stable-diffusion-cpp-python")
    assert built.floor["result"] == "computed"


def test_the_llama_and_whisper_wheels_share_a_process_in_either_order(cli, cache, tmp_path):
    this_python = ("--python", f"3.{sys.version_info.minor}")
    whisper = cli.build(REPOSITORY / "examples/pywhispercpp", *this_python)
    llama = cli.build("llama-cpp-python==0.3.8", "--backend", "cpu", *this_python)
    assert [built.floor["result"] for built in (whisper, llama)] == ["computed", "computed"]
    subprocess.run(["uv", "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    install = ["uv", "pip", "install", "--python", python, whisper.wheel, llama.wheel]
    subprocess.run(install, check=True)
    uses = [
        "import llama_cpp; llama_cpp.llama_backend_init()"
        "; assert not llama_cpp.llama_supports_gpu_offload()",
        "import pywhispercpp.model as m; assert 'CPU' in m.Model.system_info()",
    ]
    # The whisper wheel needs Vulkan's loader, which this machine may lack.
    loader = {"LD_PRELOAD": next(cache.glob("v1/environments/*-drivers-*/lib/libvulkan.so.1"))}
    for order in (uses, uses[::-1]):
        result = subprocess.run([python, "-c", "\n".join(order * 2)], cwd="/", env=loader)
        assert result.returncode == 0


def test_an_older_pywhispercpp_computes_on_the_cpu(cli):
    (cli.cwd / "gpuwheel.toml").write_text('smoke.imports = "pywhispercpp.model"')
    assert cli.build("pywhispercpp==1.3.3", "--backend", "cpu").floor["result"] == "computed"


def test_sphericart_builds_three_packages_and_leaves_libtorch_out(cli):
    built = cli.build_all("--config", REPOSITORY / "examples/sphericart/gpuwheel.toml")
    assert [package.floor["result"] for package in built] == ["computed"] * 3
    assert "libtorch_cpu.so" in built[2].record["wheels"][0]["left_out"]
    assert not any("libtorch" in name for name in built[2].names())
