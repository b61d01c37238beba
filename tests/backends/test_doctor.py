"""`gpuwheel doctor` names the true cause, for real binaries in a real environment."""

import json
import subprocess
import sys
import zipfile

import pytest

from gpuwheel.installing.doctor.diagnosis import diagnose
from gpuwheel.installing.doctor.package import read_package
from gpuwheel.installing.environment import find_environment
from gpuwheel.installing.hardware import Card, Hardware
from support.cli import write_files
from support.device_code import KERNEL, compile_cuda, compile_hip, compile_shader
from support.wheels import compile_library, tagged_wheel

LOADS = b"import ctypes; ctypes.CDLL(__path__[0] + '/libdemo.so')"


@pytest.fixture
def venv(tmp_path):
    folder = tmp_path / "my env"
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder], check=True)
    return folder


@pytest.fixture
def site(venv):
    return next(venv.glob("lib/*/site-packages"))


@pytest.fixture
def put(site, tmp_path):
    """Installs a package whose import loads `library`, whatever its requirements are."""

    def install(library=None, files=None, **details):
        own = {"demo/__init__.py": LOADS, "demo/libdemo.so": library} if library else {}
        with zipfile.ZipFile(tagged_wheel(tmp_path, own | (files or {}), **details)) as archive:
            archive.extractall(site)

    return install


@pytest.fixture
def examine(venv):
    def found(gpu="none", name="demo", cpu="avx2", **facts):
        environment = find_environment(str(venv))
        card = Card("Test GPU", {"gpu": gpu, "driver": "580", "vulkan": "1.3", **facts})
        return diagnose(
            read_package(name, environment), environment, Hardware([card], {"cpu": cpu})
        )

    return found


async def needing(engine, soname, code="int g();\nint f() { return g(); }", script=None):
    """Return a library that is linked to `soname`, and that other library."""
    beside = {"versions": script.encode()} if script else {}
    flags = ["-Wl,--version-script=versions"] if script else []
    other = await compile_library(
        engine, "int g() { return 1; }", f"-Wl,-soname,{soname}", *flags, beside=beside
    )
    linked = ("-Wl,--no-as-needed", f"-l:{soname}")
    return await compile_library(engine, code, *linked, beside={soname: other}), other


def only(diagnosis, kind):
    assert diagnosis.verdict == "no"
    assert [cause.kind for cause in diagnosis.causes] == [kind]
    return diagnosis.causes[0]


async def test_a_cpu_build_gets_the_extra_for_this_gpu(engine, put, examine):
    extras = "Provides-Extra: cuda12\nProvides-Extra: vulkan\n"
    extras += 'Requires-Dist: demo-cuda12==1.0; extra == "cuda12"\n'
    put(await compile_library(engine, "int f() { return 1; }"), metadata=extras)
    assert only(examine("sm_89"), "cpu-build").commands == ('pip install "demo[cuda12]==1.0"',)
    assert only(examine("gfx1100"), "cpu-build").commands == ('pip install "demo[vulkan]==1.0"',)


async def test_cuda_code_is_held_against_the_card_and_its_driver(engine, put, examine):
    put(await compile_cuda(engine, "-arch=sm_86"))
    assert examine("sm_86").verdict == "yes"
    assert "which is for later cards" in only(examine("sm_75"), "no-code").text
    assert "cannot use the Test GPU" in only(examine("gfx1100"), "no-code").text
    assert "needs 525 or later" in only(examine("sm_86", driver="470"), "driver").text
    assert "PTX needs 550" in only(examine("sm_120", driver="535"), "driver").text
    assert only(examine(), "no-gpu")


async def test_a_library_that_is_opened_by_name_is_looked_for_too(engine, put, examine):
    code = f'{KERNEL}\nconst char *opened = "libcublas.so.99";'
    put(await compile_cuda(engine, "-arch=sm_86", code))
    diagnosis = examine("sm_86")
    assert diagnosis.verdict == "unknown"
    assert "It needs libcublas.so.99" in diagnosis.causes[0].text


async def test_the_command_asks_the_driver_and_takes_the_name_that_is_imported(
    engine, put, fake, cli, venv
):
    put(await compile_cuda(engine, "-arch=sm_86"), name="demo_cuda12")
    env = {"LD_LIBRARY_PATH": await fake("cuda", "libcuda.so.1"), "VIRTUAL_ENV": venv, "PATH": ""}
    result = cli.run("doctor", " Demo ", **env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "demo-cuda12 can use the Card 86 through CUDA" in result.stdout
    result = cli.run("doctor", "demo", "--json", FAKE_VERSION=11080, **env)
    assert result.returncode == 1
    assert [cause["kind"] for cause in json.loads(result.stdout)["causes"]] == ["driver"]
    result = cli.run("doctor", "demo", FAKE_ERROR=803, **env)
    assert "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" in result.stdout
    result = cli.run("doctor", "demo-cuda21", **env)
    assert result.returncode == 2
    assert "Did you mean 'demo-cuda12'?" in result.stderr


async def test_a_missing_runtime_is_named_with_its_package_and_then_its_folder(
    engine, put, examine, site, monkeypatch
):
    library, runtime = await needing(engine, "libcublas.so.13")
    put(library)
    cause = only(examine("sm_86"), "library")
    assert cause.commands[0] == 'pip install "nvidia-cublas==13.*"'
    write_files(site, {"nvidia/cu13/lib/libcublas.so.13": runtime})
    (export,) = only(examine("sm_86"), "library").commands
    assert export == cause.commands[1]
    path = subprocess.check_output(
        ["sh", "-c", f'{export}; printf %s "$LD_LIBRARY_PATH"'], text=True
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", path)
    assert not examine("sm_86").causes


async def test_a_plugin_that_falls_back_in_silence_is_explained(engine, put, examine):
    pin = 'Provides-Extra: rocm\nRequires-Dist: demo-rocm==1.0; extra == "rocm"\n'
    put(await compile_library(engine, "int f() { return 1; }"), metadata=pin)
    plugin, _ = await needing(engine, "libamdhip64.so.5")
    code = await compile_hip(engine, "--offload-arch=gfx1030")
    put(files={"demo/libhip.so": plugin, "demo/kernels.hsaco": code}, name="demo_rocm")
    diagnosis = examine("gfx1031")
    assert diagnosis.summary == "demo will not use a GPU."
    no_code, library = diagnosis.causes
    assert "export HSA_OVERRIDE_GFX_VERSION=10.3.0" in no_code.commands
    assert "libamdhip64.so.5" in library.text
    assert "ROCm 5" in library.advice


async def test_vulkan_needs_its_loader_and_a_driver_that_is_new_enough(
    engine, put, examine, lavapipe, monkeypatch, tmp_path
):
    shader = await compile_shader(engine, "1.3")
    put(await compile_library(engine, "int f() { return 1; }"), {"demo/a.spv": shader})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lavapipe[0]))
    assert examine("other").verdict == "yes"
    assert "needs 1.3" in only(examine("other", vulkan="1.2"), "driver").text
    assert "No Vulkan driver" in only(examine("sm_90", vulkan="0"), "driver").text
    monkeypatch.setenv(
        "LD_LIBRARY_PATH", str(write_files(tmp_path / "lib", {"libvulkan.so.1": ""}))
    )
    assert "libvulkan.so.1 is here, but does not load" in only(examine("other"), "library").text


async def test_a_glibc_or_a_processor_that_is_too_old(engine, put, examine):
    code = "void f(int *a, int *b) { for (int i = 0; i < 4096; i++) a[i] *= b[i]; }"
    put(await compile_library(engine, code, "-O3", "-mavx2"))
    assert "uses AVX2" in examine(cpu="avx").causes[0].text
    assert only(examine(), "cpu-build")
    put((await needing(engine, "libm.so.6", script="GLIBC_2.99 { global: *; };"))[0])
    diagnosis = examine()
    assert diagnosis.summary == "demo cannot be imported."
    assert "needs glibc 2.99" in diagnosis.causes[0].text


async def test_another_torch_is_told_by_a_pin_its_cuda_or_its_symbols(engine, put, examine, site):
    uses = "namespace c10 { int gone(); }\nint f() { return c10::gone(); }"
    library, c10 = await needing(engine, "libc10.so", uses)
    put(library, metadata="Requires-Dist: torch==2.9.*\n")
    assert "which is not installed" in examine("sm_86").causes[0].text
    torch = {"torch/__init__.py": "", "torch/lib/libc10.so": c10}
    write_files(site, torch | {"torch/version.py": "__version__ = '2.11.0'\ncuda = '13.0'\n"})
    assert examine("sm_86").causes[0].commands == ('pip install "torch==2.9.*"',)
    put(library)
    assert "_ZN3c104goneEv, which torch 2.11.0 lacks" in examine("sm_86").causes[0].text
    put(library, {"demo/libkernels.so": (await needing(engine, "libcudart.so.12"))[0]})
    assert "with CUDA 12, and torch 2.11.0 has CUDA 13" in only(examine("sm_86"), "torch").text


async def test_two_builds_over_each_other_and_a_crash_are_reported(engine, put, examine):
    library = await compile_cuda(engine, "-arch=sm_86")
    put(library, {"demo/__init__.py": b"import os; os.abort()"})
    assert "ended with signal 6" in only(examine("sm_86"), "import").text
    put(library, name="demo_cuda12")
    assert only(examine("sm_86"), "installation").commands == ("pip uninstall demo demo-cuda12",)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "library"),
    [("cyllama-cuda12", "libcudart.so.12"), ("cyllama-rocm", "libamdhip64.so.6")],
)
def test_a_published_wheel_lacks_its_vendors_runtime(venv, examine, name, library):
    subprocess.run(["uv", "pip", "install", "--python", venv, f"{name}==0.2.18"], check=True)
    diagnosis = examine(name="cyllama")
    assert diagnosis.summary == f"{name} cannot be imported."
    assert library in diagnosis.causes[1].text
