"""A ggml project as one base wheel and a plugin wheel for each backend."""

import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from gpuwheel.checks.wheel import read_wheel
from gpuwheel.programs.repair.plugin import add_extras, reduce_to_plugin
from gpuwheel.programs.repair.unpacked import UnpackedWheel
from support.cli import REPOSITORY, replace_in
from support.fake_pypi import LOGIN
from support.wheels import tagged_wheel

PLATFORM = "py3-none-manylinux_2_28_x86_64"
SPLIT = 'split = true\nbackends = ["cuda12.4", "rocm"]\narch = ["8.6", "gfx1100"]\n'


def configured(project, settings):
    replace_in(project / "pyproject.toml", "[tool.gpuwheel]\n", f"[tool.gpuwheel]\n{settings}\n")
    return project


def with_login(server):
    return server.replace("//", "//me:pypi-s3cr3t@")


@pytest.mark.slow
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


def test_a_plugin_keeps_only_what_its_base_lacks(tmp_path):
    def unpacked(name, files, requires):
        own = {"demo/__init__.py": b"", f"{name}-1.0.data/scripts/demo": b"#!python", **files}
        own[f"{name}-1.0.dist-info/entry_points.txt"] = b"[console_scripts]\n"
        metadata = f"License: MIT\n  and more\nRequires-Dist: numpy\n{requires}\nA long text"
        tag = "cp312-cp312-manylinux_2_28_x86_64"
        wheel = tagged_wheel(tmp_path, own, tag, name=name, metadata=metadata)
        return UnpackedWheel(wheel, Path(tempfile.mkdtemp(dir=tmp_path)))

    add_extras(base := unpacked("demo", {}, ""), {"cuda12": "demo-cuda12"})
    assert base.header("METADATA", "Requires-Dist")[1] == 'demo-cuda12==1.0; extra == "cuda12"'
    whole = unpacked("demo_cuda12", {"demo/libggml-cuda.so": b""}, "Requires-Dist: cublas\n")
    reduce_to_plugin(whole, base, "cuda", None)
    plugin = read_wheel(whole.pack(tmp_path / "out"))
    assert plugin.file_name == f"demo_cuda12-1.0-{PLATFORM}.whl"
    assert {path.rpartition("/")[2] for path in plugin.members} == {
        *("libggml-cuda.so", "METADATA", "WHEEL", "RECORD")
    }
    assert plugin.metadata.get_all("Requires-Dist") == ["demo==1.0", "cublas"]
    assert plugin.metadata["License"].split() == ["MIT", "and", "more"]
    with pytest.raises(SystemExit):
        reduce_to_plugin(
            unpacked("demo_cuda12", {"demo/__init__.py": b"1"}, ""), base, "cuda", None
        )


def test_the_base_goes_up_last_and_never_without_its_plugins(cli, built, pypiserver):
    def recorded(wheel, **changes):
        record = json.loads((file := wheel.with_suffix(".record.json")).read_text())
        file.write_text(json.dumps(record | {"target": record["target"] | changes}))
        return wheel

    base = recorded(built(label="cpu", local=False), extras={"vulkan": "demo-vulkan"})
    publish = ("publish", "--pypi-url", pypiserver, "--json")
    assert "requires demo-vulkan 1.0, which is neither" in cli.run(*publish, **LOGIN).stderr
    plugin = recorded(built(name="demo_vulkan", local=False), extends="demo")
    files = json.loads(cli.run(*publish, **LOGIN).stdout)["files"]
    assert [file["name"] for file in files] == [plugin.name, base.name]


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
    driver = {"api_version": "1.3.0", "library_path": str(drivers / "lib/libvulkan_lvp.so")}
    (manifest := tmp_path / "lavapipe.json").write_text(
        json.dumps({"file_format_version": "1.0.0", "ICD": driver})
    )
    env = {"LD_LIBRARY_PATH": drivers / "lib", "VK_DRIVER_FILES": manifest}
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
        assert re.findall(rb"(?m)^(\w+): \[", output) == [b"CPU", *([b"Vulkan0"] if extra else [])]
