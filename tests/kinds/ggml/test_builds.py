"""Builds with a real ggml, both as plugins and linked."""

import io
import shutil
import subprocess
import sys
import zipfile

import pytest

from gpuwheel.checks.formats.elf import read_elf
from support.cli import Cli, replace_in


@pytest.fixture(scope="module")
def ggml_python_build(tmp_path_factory):
    return Cli(tmp_path_factory.mktemp("built")).build("ggml-python==0.0.45", "--backend", "cpu")


def libraries_with_code(built):
    names = [name for name in built.names() if ".so" in name]
    return sorted(name for name in names if read_elf(io.BytesIO(built.read(name))).has_code)


def test_a_project_that_loads_backends_gets_them_as_plugins(tinyggml_build):
    assert tinyggml_build.record["target"]["ggml"]["found"]["mode"] == "plugins"
    assert tinyggml_build.floor["result"] == "computed"
    assert libraries_with_code(tinyggml_build) == [
        "tinyggml/lib/libggml-base.tinyggml.so",
        "tinyggml/lib/libggml-cpu.so",
        "tinyggml/lib/libggml.tinyggml.so",
        "tinyggml/lib/libtiny.so",
    ]
    tops = {name.partition("/")[0] for name in tinyggml_build.names()}
    assert tops == {"tinyggml", "tinyggml-0.1+cpu.dist-info"}


def test_ggml_base_is_compiled_once_for_the_wheel_and_its_plugins(tinyggml, cli):
    edited = shutil.copytree(tinyggml, cli.cwd / "edited")
    with (edited / "vendor/ggml/src/ggml-threading.cpp").open("a") as file:
        file.write('const char *edited = "a part of ggml-base";\n')
    built = cli.build(edited, "--backend", "cpu")
    steps = (built.stage(name)["steps"][-1] for name in ("wheel", "deps"))
    assert [step["compiler_cache"]["misses"] for step in steps] == [1, 0]


def test_the_deps_stage_compiles_with_the_projects_defines(tinyggml, cli):
    edited = shutil.copytree(tinyggml, cli.cwd / "edited")
    guard = (
        "#if GGML_MAX_NAME == 128 && TINYGGML_LATE_DEFINE\n#error both defines arrived\n#endif\n"
    )
    (edited / "vendor/ggml/src/ggml-cpu/ggml-cpu.c").write_text(guard)
    result = cli.run("build", edited, "--backend", "cpu")
    assert "failed in the deps stage" in result.stderr
    assert "#error both defines arrived" in result.stderr


def test_after_a_python_edit_deps_is_reused_and_nothing_compiles(tinyggml, tinyggml_build, cli):
    edited = shutil.copytree(tinyggml, cli.cwd / "edited")
    replace_in(edited / "tinyggml/__init__.py", "import ctypes", "import ctypes  # edited")
    # Nor does a backend that is not being built matter.
    replace_in(
        edited / "vendor/ggml/src/ggml-vulkan/CMakeLists.txt", "find_package", "FIND_PACKAGE"
    )
    built = cli.build(edited, "--backend", "cpu")
    assert built.stage("deps")["cached"]
    counts = built.stage("wheel")["steps"][-1]["compiler_cache"]
    assert counts["misses"] == 0 < counts["hits"]


def test_a_wheel_with_plugins_is_recorded_in_the_stages_order(tinyggml_build, cache):
    names = [stage["name"] for stage in tinyggml_build.record["stages"]]
    assert names == ["toolchain", "configure", "deps", "wheel", "repair", "check", "smoke"]
    assert any((cache / "v1/volumes/memos").iterdir())


@pytest.mark.parametrize("read_by_a_script", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_library_that_only_repair_would_see_is_not_compiled(
    cli, tinyggml, tinyggml_build, tmp_path, read_by_a_script
):
    project = shutil.copytree(tinyggml, tmp_path / "tinyggml")
    (project / "src/unshipped.c").write_text("#error It was compiled.\n")
    with (project / "CMakeLists.txt").open("a") as file:
        file.write("add_library(unshipped SHARED src/unshipped.c)\n")
        file.write("install(TARGETS unshipped LIBRARY)\n")
        file.write('install(CODE "message(anything)")\n' if read_by_a_script else "")
    result = cli.run("build", project, "-b", "cpu")
    assert result.returncode == read_by_a_script, result.stderr
    assert ("It was compiled" in result.stderr) == read_by_a_script, result.stderr


@pytest.mark.slow
def test_ggml_python_is_linked_and_builds_with_no_config(ggml_python_build):
    ggml = ggml_python_build.record["target"]["ggml"]
    assert ggml["found"]["mode"] == "linked"
    assert ggml["cpu"] == "avx2"
    assert ggml_python_build.floor["result"] == "computed"
    assert len(libraries_with_code(ggml_python_build)) == 3
    # libggml's two files: the backend came from the deps stage as objects.
    assert ggml_python_build.stage("wheel")["steps"][-1]["compiler_cache"]["misses"] == 2


@pytest.mark.parametrize("imports", ["ggml, tinyggml", "tinyggml, ggml"])
@pytest.mark.slow
def test_two_ggml_wheels_share_a_process(ggml_python_build, tinyggml_build, tmp_path, imports):
    for built in (ggml_python_build, tinyggml_build):
        with zipfile.ZipFile(built.wheel) as archive:
            archive.extractall(tmp_path / "site")
    code = f"""
import {imports}
print(tinyggml.tensor_overhead() - ggml.ggml_tensor_overhead(), tinyggml.backend_count())
tinyggml.tiny_init()
print(tinyggml.backend_count(), ggml.ggml_backend_reg_count())
"""
    env = {"PYTHONPATH": tmp_path / "site"}
    # tinyggml's names are 64 bytes longer, and each has a registry of its own.
    assert subprocess.check_output([sys.executable, "-c", code], env=env) == b"64 0\n1 1\n"


@pytest.mark.parametrize("opened", ["libtiny.so", "libtiny.so.7"])
def test_a_versioned_library_that_nothing_needs_opens_by_either_name(tinyggml, cli, opened):
    edited = shutil.copytree(tinyggml, cli.cwd / "edited")
    versioned = "set_target_properties(tiny PROPERTIES SOVERSION 7)\ninstall("
    replace_in(edited / "CMakeLists.txt", "install(", versioned)
    replace_in(edited / "tinyggml/__init__.py", "libtiny.so", opened)
    built = cli.build(edited, "--backend", "cpu")
    assert built.floor["result"] == "computed"
    assert [name for name in libraries_with_code(built) if "libtiny" in name] == [
        "tinyggml/lib/libtiny.tinyggml.so"
    ]
