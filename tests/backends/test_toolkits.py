"""Builds with the real nvcc, hipcc and icpx."""

import base64
import io
import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from gpuwheel.checks.device_code import find_device_code
from gpuwheel.checks.formats.elf import read_elf
from gpuwheel.checks.wheel import read_wheel
from gpuwheel.engines.lockfile import shipped_locks
from gpuwheel.planning.prebuilt import take_wheel
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.check import check
from gpuwheel.stages.toolchain import toolchain
from support.cli import PROJECTS, Cli, replace_in
from support.context import context_of, plan_folder
from support.engines import EVERY_ENGINE

CUDA = ("-b", "cuda12.4", "--arch", "7.5; 9.0a, 8.6+PTX")
LIBRARY = "saxpy/lib/libsaxpy.so"


def architectures(built, name=LIBRARY):
    return sorted({code.architecture for code in find_device_code(built.read(name))})


def elf(built, name=LIBRARY):
    return read_elf(io.BytesIO(built.read(name)))


def in_toolchain(cli, project, backend, commands):
    result = cli.run("shell", project, "-b", backend, "--stage", "toolchain", typed=commands)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    return Cli(tmp_path_factory.mktemp("cuda")).build(PROJECTS / "saxpy", *CUDA)


def test_a_cuda_wheel_holds_what_was_asked_for_and_requires_nvidias_runtime(cuda):
    assert cuda.wheel.name == "saxpy-1.2.3+cu124-py3-none-manylinux_2_28_x86_64.whl"
    assert architectures(cuda) == ["compute_86", "sm_75", "sm_86", "sm_90a"]
    assert all(code.compressed for code in find_device_code(cuda.read(LIBRARY)))
    metadata = cuda.read("saxpy-1.2.3+cu124.dist-info/METADATA").decode()
    assert re.findall("Requires-Dist: (nvidia.*)", metadata) == [
        "nvidia-cuda-runtime-cu12>=12.4,<13"
    ]
    assert not any("libcud" in name for name in cuda.names())
    assert cuda.floor["result"] == "loaded"
    assert cuda.floor["libc"] == "glibc 2.28"


def test_the_architectures_that_we_read_are_cuobjdumps(cuda, cli, saxpy):
    (saxpy / "built.so").write_bytes(cuda.read(LIBRARY))
    dump = in_toolchain(cli, saxpy, "cuda12.4", "cuobjdump --list-elf --list-ptx built.so")
    kinds = {"cubin": "sm", "ptx": "compute"}
    theirs = {
        f"{kinds[kind]}_{number}" for number, kind in re.findall(r"\.sm_(\w+)\.(cubin|ptx)", dump)
    }
    assert sorted(theirs) == architectures(cuda)


async def test_the_check_and_a_prebuilt_wheel_give_the_same_device_needs(cuda, engine, cache):
    prebuilt, context = (await take_wheel(engine, cuda.wheel)).wheel, context_of(engine, cache)
    plan = await plan_folder(context, PROJECTS / "saxpy", backends="cuda12.4")
    tools = await toolchain(runner := Runner(context, "cuda"), plan.targets[0])
    checked = await check(runner, tools, prebuilt.with_device_needs({}))
    assert checked.device_needs == json.loads(json.dumps(prebuilt.device_needs))
    (part,) = checked.device_needs["cuda"]["parts"]
    assert sorted(part["code"]) == architectures(cuda)


def test_installed_by_pip_it_finds_cudart_with_no_help(cuda, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", cuda.wheel], check=True)
    code = "import saxpy; print(open('/proc/self/maps').read())"
    maps = subprocess.check_output([python, "-c", code], env={}, cwd="/", text=True)
    assert "/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12" in maps


def test_a_system_runtime_is_left_out_and_listed(cuda, cli):
    result = cli.run("build", PROJECTS / "saxpy", *CUDA, "--runtime", "System")
    assert re.search(r"needs +libcudart.so.12 on the user's machine", result.stdout)
    assert "nvidia" not in result.stdout


def test_a_bundled_runtime_is_nvidias_own_file_with_its_licence(cuda, cli, cache):
    built = cli.build(PROJECTS / "saxpy", *CUDA, "--runtime", "bundle")
    originals = {path.read_bytes() for path in cache.glob("v1/environments/*/lib/libcudart.so.12")}
    assert built.read("saxpy.libs/libcudart.so.12") in originals
    assert any("/licenses/bundled/cuda-cudart/" in name for name in built.names())
    assert built.record["wheels"][0]["needs"] == []
    assert built.floor["result"] == "loaded"


def test_a_static_link_needs_no_cudart(cli):
    built = cli.build(PROJECTS / "saxpy", "-b", "cuda12.4", "--arch", "75", "--link", "static")
    assert "libcudart.so.12" not in elf(built).needed
    assert not any("nvidia" in text for text in built.record["wheels"][0]["requires"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('STREQUAL "cuda"', 'STREQUAL "CUDA"', "it has no cuda code"),
        (
            "enable_language(CUDA)",
            "enable_language(CUDA)\nset_property(TARGET saxpy PROPERTY CUDA_ARCHITECTURES 90a)",
            "and none for sm_75",
        ),
    ],
)
def test_a_wheel_without_the_code_that_was_asked_for_never_passes(cli, saxpy, old, new, message):
    replace_in(saxpy / "CMakeLists.txt", old, new)
    result = cli.run("build", saxpy, "-b", "cuda12.4", "--arch", "7.5")
    assert result.returncode == 1
    assert message in result.stderr
    assert not list(cli.cwd.glob("dist/*.whl"))


@pytest.mark.slow
def test_arch_overrules_a_setup_py_that_calls_the_nvcc_in_cuda_home(cli):
    project = (PROJECTS / "handmade", "-b", "cuda12.4")
    assert "may not work on sm_75, which is among the defaults" in cli.run("build", *project).stderr
    built = cli.build(*project, "--arch", "8.6")
    assert architectures(built, "handmade.abi3.so") == ["sm_86"]
    notice = "ask for sm_80, sm_90, compute_90; gpuwheel compiled for sm_86 instead"
    assert notice in cli.run("build", *project, "--arch", "8.6").stdout


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["meson-python", "maturin"])
def test_another_build_backend_compiles_for_cuda_with_no_config(cli, backend):
    project = shutil.copytree(PROJECTS / "handmade", cli.cwd / "project")
    (project / "setup.py").unlink()
    module = {"meson-python": "mesonpy"}.get(backend, backend)
    replace_in(project / "pyproject.toml", '"setuptools"', f'"{backend}"')
    replace_in(project / "pyproject.toml", "setuptools.build_meta", module)
    built = cli.build(project, "-b", "cuda13.0", "--arch", "8.6")
    (library,) = (name for name in built.names() if name.endswith(".so"))
    assert architectures(built, library) == ["sm_86"]
    assert built.floor["result"] == "loaded"


def test_a_symbol_that_no_runtime_has_fails_even_with_no_device(cli, saxpy):
    replace_in(
        saxpy / "src/cuda.cu",
        "    cudaDeviceProp",
        "    void cudaAbsent(); cudaAbsent();\n    cudaDeviceProp",
    )
    result = cli.run("build", saxpy, "-b", "cuda12.4", "--arch", "7.5")
    assert result.returncode == 1
    assert "needs the symbol _Z10cudaAbsentv" in result.stderr


def test_require_device_makes_loaded_a_failure(cuda, cli):
    if cuda.record["wheels"][0]["smoke"][1]["result"] == "computed":
        pytest.skip("this machine has a CUDA device")
    for command in (("build", PROJECTS / "saxpy", *CUDA), ("smoke", cuda.wheel)):
        result = cli.run(*command, "--require-device")
        assert result.returncode == 1
        assert "has computed on no cuda one" in result.stderr


@pytest.mark.slow
def test_a_wheel_is_tested_alone_with_no_record_and_no_compiler(cuda, cli, cold_cache):
    wheel, cache = shutil.copy(cuda.wheel, cli.cwd), cold_cache(toolchains=False)
    result = cli.run("smoke", wheel, "--json", GPUWHEEL_CACHE_DIR=cache)
    assert json.loads(result.stdout)[0]["wheel"]["smoke"][0]["result"] == "loaded"
    mounts = {path.name.split("-")[1] for path in cache.glob("v1/environments/*")}
    assert mounts.isdisjoint({"sdk", "toolchain"})


@pytest.mark.slow
@pytest.mark.parametrize("engine_name", EVERY_ENGINE)
@pytest.mark.timeout(1800)
def test_rocm_loads_and_sycl_computes(cli, engine_name):
    arguments = ("-b", "rocm,sycl", "--arch", "GFX1100 gfx90a", "--engine", engine_name)
    rocm, sycl = cli.build_all(PROJECTS / "saxpy", *arguments)
    assert architectures(rocm) == ["gfx1100", "gfx90a"]
    assert architectures(sycl) == ["spir64"]
    assert all(code.compressed for code in find_device_code(rocm.read(LIBRARY)))
    assert rocm.record["wheels"][0]["needs"] == ["libamdhip64.so.6"]
    assert {"/opt/rocm/lib", "/opt/rocm/core-7/lib"} <= set(elf(rocm).search_path)
    # A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH choose another installation.
    assert not read_wheel(rocm.wheel, cpu=False).binaries[LIBRARY].passes_search_path
    assert rocm.floor["result"] == "loaded"
    assert "stub libraries took the place of the rocm runtime" in rocm.floor["notes"]
    assert cli.run("check", "dist", "--strict").returncode == 0
    assert sycl.floor["result"] == "computed"
    assert sycl.floor["device_kind"] == "software"
    assert "intel-sycl-rt>=2025.3,<2026" in sycl.record["wheels"][0]["requires"]


@pytest.mark.slow
def test_hipcc_is_on_the_path_and_llvm_reads_the_same_targets(cli, saxpy):
    commands = (
        "hipcc -fPIC -shared --offload-arch=gfx1030 --offload-arch=gfx942 src/rocm.hip -o a.so"
        " && llvm-objcopy -O binary -j .hip_fatbin a.so a.bin"
        " && clang-offload-bundler --list --type=o --input=a.bin && base64 -w0 a.bin"
    )
    *theirs, encoded = in_toolchain(cli, saxpy, "rocm", commands).splitlines()
    ours = find_device_code(base64.b64decode(encoded))
    assert sorted(code.architecture for code in ours) == ["gfx1030", "gfx942"]
    assert sorted(re.findall(r"gfx\w+", " ".join(theirs))) == ["gfx1030", "gfx942"]


@pytest.mark.slow
def test_one_wheel_holds_the_plugins_of_two_gpus(cli, quick_ggml):
    built = cli.build(quick_ggml, "-b", "rocm + cuda12.4", "--arch", "8.6,gfx1100")
    assert built.wheel.name.startswith("tinyggml-0.1+cu124.rocm6.4-")
    assert architectures(built, "tinyggml/lib/libggml-cuda.so") == ["sm_86"]
    assert architectures(built, "tinyggml/lib/libggml-hip.so") == ["gfx1100"]
    floors = [test for test in built.record["wheels"][0]["smoke"] if test["test"] == "floor"]
    assert [(test["backend"], test["result"]) for test in floors] == [
        ("cuda", "loaded"),
        ("rocm", "loaded"),
    ]

    # On a machine that has neither vendor's libraries, it falls back to the CPU.
    with zipfile.ZipFile(built.wheel) as archive:
        archive.extractall(cli.cwd / "site")
    code = "import tinyggml; tinyggml.tiny_init(); print(tinyggml.backend_count())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=cli.cwd / "site") == b"1\n"


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "arch"), [("cuda12.4", "sm_86"), ("rocm", "gfx1100")])
def test_a_static_ggml_is_inside_the_projects_own_library(cli, quick_ggml, backend, arch):
    built = cli.build(
        quick_ggml, "-b", backend, "--arch", arch, "--link", "static", "--cpu", "basic"
    )
    assert [name for name in built.names() if ".so" in name] == ["tinyggml/lib/libtiny.so"]
    assert architectures(built, "tinyggml/lib/libtiny.so") == [arch]


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("backend", [name for name in shipped_locks("linux-64") if "." in name])
def test_every_locked_toolchain_builds_for_exactly_its_current_cards(cli, backend):
    built = cli.build(PROJECTS / "saxpy", "-b", backend)
    assert architectures(built) == sorted(built.record["target"]["toolkits"][0]["architectures"])
    assert built.record["wheels"][0]["findings"] == []
