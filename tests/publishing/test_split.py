"""A ggml project as one base wheel and a plugin wheel for each backend."""

import itertools
import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from gpuwheel.checks.wheel import read_wheel
from support.cli import REPOSITORY, replace_in
from support.fake_pypi import LOGIN

PLATFORM = "py3-none-manylinux_2_28_x86_64"
SPLIT = 'split = true\nbackends = ["cuda12.4", "rocm"]\narch = ["8.6", "gfx1100"]\n'


def configured(project, settings):
    replace_in(project / "pyproject.toml", "[tool.gpuwheel]\n", f"[tool.gpuwheel]\n{settings}\n")
    return project


def with_login(server):
    return server.replace("//", "//me:pypi-s3cr3t@")


def test_the_extras_install_together_and_come_off_one_by_one(
    cli, quick_ggml, pypiserver, install, site
):
    # The vendors' libraries are left to the system, so that no index but ours is needed.
    project = configured(quick_ggml, f'{SPLIT}runtime = "system"')
    base, cuda = cli.build_all(project, "--backend", "cuda")
    assert base.wheel.name == f"tinyggml-0.1-{PLATFORM}.whl"
    assert [base.floor["result"], cuda.floor["result"]] == ["computed", "loaded"]
    assert [name for name in cuda.names() if "-info/" not in name] == [
        "tinyggml/lib/libggml-cuda.so"
    ]
    assert read_wheel(cuda.wheel).metadata.get_all("Requires-Dist") == ["tinyggml==0.1"]
    publish = ("publish", "--pypi-url", pypiserver)
    assert "requires tinyggml-rocm 0.1, which is neither" in cli.run(*publish, **LOGIN).stderr
    assert not list(cli.cwd.glob("packages/*"))

    # Another CI job builds the other backend, and the same base wheel.
    again, rocm = cli.build_all(project, "--backend", "rocm")
    assert again.record["wheels"][0]["sha256"] == base.record["wheels"][0]["sha256"]
    files = json.loads(cli.run(*publish, "--json", **LOGIN).stdout)["files"]
    assert [file["name"] for file in files] == [cuda.wheel.name, rocm.wheel.name, base.wheel.name]
    plugins = "ls .venv/lib/*/site-packages/tinyggml/lib | grep -c -e -cuda -e -hip"
    script = f"""
    pip install 'tinyggml[cuda12,rocm]' --index-url {with_login(pypiserver)}simple/
    test $({plugins}) = 2
    pip uninstall --yes tinyggml-cuda12
    test $({plugins}) = 1
    pip check
    echo 'import tinyggml; tinyggml.tiny_init(); BUILD = tinyggml.backend_count()' >demo.py
    """
    assert install(script) == "1"

    assert cli.run("index", "dist", "--output", "whl").returncode == 0
    choose = f"{sys.executable} -m gpuwheel install tinyggml --index {site.url}/whl"
    script = f"{choose} --gpu 'RX 7900'\necho BUILD = $({plugins}) >demo.py"
    assert install(script) == "1"
    assert cli.run("smoke", cuda.wheel).returncode == 0
    assert cli.run("smoke", cuda.wheel, "--kit", "kit.pyz").returncode == 0
    with zipfile.ZipFile(cli.cwd / "kit.pyz") as kit:
        assert f"wheel/{base.wheel.name}" in kit.namelist()

    record = cli.cwd / "dist/tinyggml_cuda12-0.1-cuda12.4-linux-x86_64.record.json"
    replace_in(record, base.record["wheels"][0]["sha256"], "0" * 64)
    assert "was tested with another tinyggml-0.1" in cli.run(*publish, **LOGIN).stderr


def test_each_job_of_a_matrix_has_one_plugin_and_the_base(cli, quick_ggml):
    result = cli.run("plan", configured(quick_ggml, SPLIT), "--matrix")
    assert [job["backend"] for job in json.loads(result.stdout)["include"]] == [
        "cuda12.4",
        "rocm6.4",
    ]


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ("split = true", ["-b", "vulkan"], "the config must name each backend"),
        ('split = "Vulkan"', ["-b", "sycl"], "has no extra for sycl"),
        ('split = ["cuda12", "cuda13"]', [], "would both install ggml's one plugin"),
        ('split = ["cpu"]', [], "has no GPU backend"),
        (
            'split = ["vulkan"]\nggml.mode = "linked"',
            [],
            "needs a project that loads ggml's plugins",
        ),
        ('split = ["vulkan"]\nlocal-version = true', [], "does not work with local-version"),
        ('split = ["vulkan"]\nwhen.vulkan.python = "3.13"', [], "the base wheel is not built"),
    ],
)
def test_what_cannot_be_split_is_refused_by_the_plan(cli, tinyggml, settings, options, message):
    project = configured(shutil.copytree(tinyggml, cli.cwd / "copy"), settings)
    result = cli.run("plan", project, *options)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_llama_cpp_python_generates_on_vulkan_by_its_extra_and_else_on_the_cpu(
    cli, pypiserver, cache, pip, tmp_path
):
    example = shutil.copytree(REPOSITORY / "examples/llama-cpp-python", tmp_path / "example")
    replace_in(example / "gpuwheel.toml", "[smoke]", 'split = ["vulkan"]\n[smoke]')
    assert [built.floor["result"] for built in cli.build_all(example)] == ["computed"] * 2
    assert cli.run("publish", "--pypi-url", pypiserver, **LOGIN).returncode == 0
    drivers = next(cache.glob("v1/environments/*-drivers-*/lib/libvulkan_lvp.so")).parents[1]
    env = {"LD_LIBRARY_PATH": drivers / "lib", "VK_DRIVER_FILES": drivers / "share/vulkan/icd.d"}
    env["GGML_VK_VISIBLE_DEVICES"] = "0"
    for number, (installer, extra) in enumerate(itertools.product(("pip", "uv"), ("[vulkan]", ""))):
        python = tmp_path / f"venv{number}/bin/python"
        subprocess.run(["uv", "venv", "--python", sys.executable, python.parents[1]], check=True)
        others = ["gguf", "diskcache", "jinja2", "typing-extensions"]
        subprocess.run(["uv", "pip", "install", "--python", python, *others], check=True)
        start = (
            [python, pip, "install"]
            if installer == "pip"
            else ["uv", "pip", "install", "-p", python]
        )
        index = f"--index-url={with_login(pypiserver)}simple/"
        subprocess.run([*start, f"llama-cpp-python{extra}", index], check=True)
        env["GPUWHEEL_BACKEND"] = "vulkan" if extra else "cpu"
        output = subprocess.check_output([python, example / "generate.py"], cwd="/", env=env)
        assert output.startswith(b"Vulkan0: [" if extra else b"CPU: [")
