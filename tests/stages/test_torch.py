"""Builds extensions of torch: of a tiny imitation on a loopback index, and of the real one."""

import hashlib
import json
import subprocess
import zipfile

import pytest

from gpuwheel.programs.kit.contents import MANIFEST
from support.cli import PROJECTS, write_files
from support.wheels import compile_library, tagged_wheel

SETUP = """
import torch
from setuptools import Extension, setup

top = torch.__path__[0]
folders = {"include_dirs": [f"{top}/include"], "library_dirs": [f"{top}/lib"]}
extension = Extension("op", ["op.cpp"], libraries=["c10"], **folders)
setup(name="op", version="1", ext_modules=[extension])
"""
CODE = """
#include <Python.h>
#include <c10/answer.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "op"};
PyMODINIT_FUNC PyInit_op() { return c10::answer() == 42 ? PyModule_Create(&definition) : NULL; }
"""


@pytest.fixture
def imitate_torch(engine, server, monkeypatch):
    """Serves a torch whose one library has the given function, and needs one of NVIDIA's."""
    monkeypatch.setenv("GPUWHEEL_TORCH_INDEX", server.url)
    (folder := server.folder / "cpu/torch").mkdir(parents=True)

    async def add(version, function):
        vendor = await compile_library(engine, 'extern "C" int cudnnAsk() { return 0; }')
        code = 'extern "C" int cudnnAsk();'
        code += f"namespace c10 {{ int {function}() {{ return 42 + !cudnnAsk(); }} }}"
        flags = ("-Wl,-soname,libc10.so", "-l:libcudnn.so.9")
        files = {
            "torch/__init__.py": b"import ctypes; ctypes.CDLL(__path__[0] + '/lib/libc10.so')",
            "torch/include/c10/answer.h": b"namespace c10 { int answer(); }",
            "torch/lib/libc10.so": await compile_library(
                engine, code, *flags, beside={"libcudnn.so.9": vendor}
            ),
        }
        tag, needs = "cp312-cp312-manylinux_2_28_x86_64", "Requires-Dist: nvidia-absent\n"
        wheel = tagged_wheel(
            folder, files, tag, name="torch", version=f"{version}+cpu", metadata=needs
        )
        with (folder / "index.html").open("a") as page:
            sha256 = hashlib.sha256(wheel.read_bytes()).hexdigest()
            page.write(f'<a href="{wheel.name}#sha256={sha256}">a</a>')

    return add


async def test_each_wheel_requires_its_torch_and_has_its_symbols_resolved(cli, imitate_torch):
    await imitate_torch("2.1.0", "answer")
    await imitate_torch("2.2.0", "renamed")
    project = write_files(cli.cwd / "op", {"setup.py": SETUP, "op.cpp": CODE})
    result = cli.run("build", project, "-b", "cpu", "--torch", "2.1,2.2", "--json")
    passed, failed = json.loads(result.stdout)
    assert passed["status"] == "passed", result.stderr
    (wheel,) = passed["wheels"]
    assert wheel["name"].startswith("op-1+cputorch2.1-cp312-")
    assert (wheel["requires"], wheel["left_out"]) == (["torch==2.1.*"], ["libc10.so"])
    assert (wheel["smoke"][0]["result"], wheel["smoke"][0]["torch"]) == ("loaded", "2.1.0+cpu")
    assert failed["failure"]["stage"] == "check"
    assert "it needs _ZN3c106answerEv, which torch 2.2.0+cpu lacks" in result.stderr

    assert cli.run("smoke", f"dist/{wheel['name']}", "--kit", "kit.pyz").returncode == 0
    with zipfile.ZipFile(cli.cwd / "kit.pyz") as kit:
        (tests,) = json.loads(kit.read(MANIFEST))["tests"]
    assert (tests["imports"], tests["packages"]) == (["torch", "op"], ["op"])

    assert cli.run("index", "dist", "--output", "site").returncode == 0
    assert (cli.cwd / "site/cpu.torch2.1/op/index.html").exists()
    page = (cli.cwd / "site/index.html").read_text().replace("&#34;", '"')
    assert 'pip install "op==1+cputorch2.1" "torch==2.1.*" --extra-index-url' in page
    assert "--index https://download.pytorch.org/whl/cpu" in page


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_real_extension_runs_on_the_cpu_and_fits_no_other_torch(cli):
    built = cli.build(PROJECTS / "torchop", "-b", "cuda", "--torch", "2.11", "--arch", "8.6")
    assert built.wheel.name.startswith("torchop-1.0+cu130torch2.11-")
    assert built.floor["result"] == "loaded"
    assert "python smoke.py" in built.floor["passed"]
    assert cli.run("check", built.wheel, "--torch", "2.11").returncode == 0
    assert "[torch-symbols]" in cli.run("check", built.wheel, "--torch", "2.16").stdout
    assert cli.run("smoke", built.wheel, "--kit", "kit.pyz").returncode == 0
    resolve = ["uv", "pip", "compile", "--python-version=3.12", "-"]
    wanted = f"{built.wheel}\ntorch==2.16.*"
    refusal = subprocess.run(resolve, input=wanted, text=True, capture_output=True, check=False)
    assert "No solution found" in refusal.stderr
