"""Whole builds of the small test projects, through the command line."""

import io
import json
import shutil
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import deflate
import pytest

from gpuwheel import BuildRecord
from gpuwheel.checks.formats.elf import read_elf
from support.cli import PROJECTS, commit_all, replace_in, snapshot, write_files
from support.engines import EVERY_ENGINE, ISOLATING_ENGINES

OFFLINE = dict.fromkeys(("https_proxy", "HTTPS_PROXY", "all_proxy"), "http://127.0.0.1:9")


@pytest.mark.parametrize("engine_name", EVERY_ENGINE)
def test_a_vulkan_wheel_computes_on_lavapipe(cli, saxpy, engine_name):
    write_files(saxpy, dict.fromkeys(["a.cpp/COPYING.txt", "a.cpp/license.py", "docs/LICENSE"], ""))
    before = snapshot(saxpy)
    built = cli.build(saxpy, "--backend", "vulkan", "--engine", engine_name)
    assert built.wheel.name == "saxpy-1.2.3+vulkan-py3-none-manylinux_2_28_x86_64.whl"
    floor = built.floor
    assert floor["result"] == "computed"
    assert floor["device_kind"] == "software"
    assert floor["libc"] == "glibc 2.28"
    assert floor["device"].startswith("llvmpipe")
    assert snapshot(saxpy) == before

    info = "saxpy-1.2.3+vulkan.dist-info"
    assert b"\nVersion: 1.2.3+vulkan\n" in built.read(f"{info}/METADATA")
    texts = [
        name.removeprefix(f"{info}/licenses/") for name in built.names() if "/licenses/" in name
    ]
    assert [text for text in texts if "bundled/" not in text] == [
        "a.cpp/COPYING.txt",
        "vendor/lengths/LICENSE",
    ]
    for package in ("libstdcxx", "libvulkan-headers", "spirv-headers"):
        assert any(text.startswith(f"bundled/{package}/") for text in texts)
    libraries = {name: built.read(name) for name in built.names() if ".so" in name}
    with_code = [name for name, data in libraries.items() if read_elf(io.BytesIO(data)).has_code]
    assert with_code == ["saxpy/lib/liblengths.so.1", "saxpy/lib/libsaxpy.so"]
    assert not any(b".symtab" in data for data in libraries.values())
    with zipfile.ZipFile(built.wheel) as archive:
        packed = archive.getinfo("saxpy/lib/libsaxpy.so").compress_size
    assert packed <= len(deflate.deflate_compress(libraries["saxpy/lib/libsaxpy.so"], 9))

    (written,) = built.output.glob("*.record.json")
    assert (
        BuildRecord.model_validate_json(written.read_bytes()).model_dump(mode="json")
        == built.record
    )


def test_pip_installs_a_wheel_that_works_from_any_folder(cli, saxpy, tmp_path):
    wheel = cli.build(saxpy, "--backend", "cpu").wheel
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "a venv"], check=True)
    python = tmp_path / "a venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-index", wheel], check=True)
    code = "import saxpy; print(saxpy.saxpy(2, [3], [4]))"
    assert (
        subprocess.check_output([python, "-c", code], cwd="/", env={}) == b"([10.0], 'the CPU')\n"
    )


@pytest.mark.parametrize("engine_name", EVERY_ENGINE)
def test_a_second_build_runs_only_the_device_test_and_needs_no_network(cli, saxpy, engine_name):
    arguments = (saxpy, "--backend", "vulkan", "--engine", engine_name)
    first = cli.build(*arguments)
    first.wheel.unlink()
    second = cli.build(*arguments, **OFFLINE)
    steps = [step for stage in second.record["stages"] for step in stage["steps"]]
    assert {step["name"] for step in steps if not step["cached"]} <= {"device 3.12"}
    assert second.record["wheels"] == first.record["wheels"]
    assert second.wheel.exists()


@pytest.mark.parametrize("engine_name", ISOLATING_ENGINES)
def test_an_edit_compiles_only_what_it_touches(cli, saxpy, engine_name):
    arguments = (saxpy, "--backend", "vulkan", "--engine", engine_name)
    cli.build(*arguments)
    # A Dagger engine outlives the tests, so each edit has to be a new one.
    edit = uuid.uuid4().hex
    replace_in(saxpy / "saxpy/__init__.py", "whichever", edit)
    built = cli.build(*arguments, **OFFLINE)
    assert built.stage("wheel")["steps"][-1]["compiler_cache"] == {"hits": 3, "misses": 0}
    assert edit.encode() in built.read("saxpy/__init__.py")
    replace_in(saxpy / "src/vulkan.cpp", "no Vulkan device", edit)
    assert cli.build(*arguments).stage("wheel")["steps"][-1]["compiler_cache"] == {
        "hits": 2,
        "misses": 1,
    }


@pytest.mark.slow
def test_cold_builds_from_a_folder_an_sdist_and_git_give_the_same_bytes(
    cli, saxpy, cold_cache, tmp_path
):
    elsewhere = shutil.copytree(saxpy, tmp_path / "a b/prøject")
    sdist = shutil.make_archive(tmp_path / "saxpy-1.2.3", "gztar", tmp_path, "saxpy")
    commit_all(saxpy)
    hashes = set()
    for source in (elsewhere, sdist, f"git+{saxpy.as_uri()}@main"):
        built = cli.build(source, "--backend", "vulkan", GPUWHEEL_CACHE_DIR=cold_cache())
        assert built.stage("wheel")["steps"][-1]["compiler_cache"]["hits"] == 0
        hashes.add(built.record["wheels"][0]["sha256"])
    assert len(hashes) == 1


@pytest.mark.parametrize("engine_name", EVERY_ENGINE[1:])
def test_every_engine_gives_the_bytes_of_the_local_one(cli, saxpy, engine_name):
    ours, theirs = (
        cli.build(saxpy, "-b", "vulkan", "--engine", name) for name in ("local", engine_name)
    )
    assert ours.record["wheels"][0]["sha256"] == theirs.record["wheels"][0]["sha256"]
    assert ours.record["source"]["tree"] == theirs.record["source"]["tree"]


def test_a_runtime_from_the_toolchain_is_bundled_with_its_licence(cli, saxpy):
    # A program of the project's needs it too, through its library.
    (saxpy / "main.cpp").write_text('extern "C" bool saxpy();\nint main() { return saxpy(); }\n')
    program = "add_executable(main main.cpp)\ntarget_link_libraries(main saxpy)\n"
    replace_in(saxpy / "CMakeLists.txt", "install(TARGETS l", f"{program}install(TARGETS l")
    built = cli.build(saxpy, "--backend", "cpu", "-DSAXPY_OPENMP=ON")
    assert built.floor["result"] == "computed"
    assert any(name.startswith("saxpy.libs/libgomp-") for name in built.names())
    assert any("/licenses/bundled/libgomp/" in name for name in built.names())


def test_a_py3_wheel_is_built_once_and_tested_on_every_python(cli, saxpy):
    (wheel,) = cli.build(saxpy, "--backend", "cpu", "--python", "3.12,cp310").record["wheels"]
    floors = [
        (test["python"], test["result"]) for test in wheel["smoke"] if test["test"] == "floor"
    ]
    assert floors == [("3.10", "computed"), ("3.12", "computed")]


@pytest.mark.slow
def test_an_extension_is_built_for_each_python(cli):
    built = cli.build(PROJECTS / "extension", "--python", "3.10", "--python", "3.12")
    assert [wheel["name"] for wheel in built.record["wheels"]] == [
        f"answer_ext-2.0+local.cpu-{abi}-{abi}-manylinux_2_28_x86_64.whl"
        for abi in ("cp310", "cp312")
    ]
    assert built.record["wheels"][0]["smoke"][1]["result"] == "not run"
    # The record of a build for one Python leaves that of the other wheel in place.
    cli.build(PROJECTS / "extension", "--python", "3.12")
    assert cli.run("publish", "--index", "site").stdout.count("added") == 2


def test_what_a_backend_asks_for_at_build_time_is_fetched_and_recorded(cli, tmp_path):
    project = shutil.copytree(PROJECTS / "extension", tmp_path / "project")
    replace_in(project / "setup.py", "name=", 'setup_requires=["iniconfig"], name=')
    replace_in(project / "gpuwheel.toml", "[smoke]", "local-version = false\n[smoke]")
    built = cli.build(project)
    assert built.wheel.name.startswith("answer_ext-2.0+local-")
    files = built.record["requirements"]["build requirements 3.12"]
    assert [file["name"].split("-")[0] for file in files] == ["iniconfig", "setuptools"]


def test_a_define_reaches_cmake_as_it_was_typed(cli, saxpy):
    text = 'a b;"c" ${HOME} {src} ]=] \\ é $(id)'
    write_files(saxpy, {"CMakeLists.txt": 'project(p NONE)\nmessage("<${TEXT}>")\nstop()'})
    assert f"<{text}>" in cli.run("build", saxpy, "-b", "cpu", "-v", "-D", f"TEXT={text}").stderr


@pytest.mark.parametrize("engine_name", ISOLATING_ENGINES)
def test_a_failing_compile_shows_its_first_error_and_stops_no_other_target(cli, saxpy, engine_name):
    replace_in(saxpy / "src/vulkan.cpp", "VkInstance instance;", "VkInstance instance = oops;")
    result = cli.run("build", saxpy, "--backend", "vulkan,cpu", "--engine", engine_name)
    assert result.returncode == 1
    assert "error: vulkan failed in the wheel stage" in result.stderr
    assert "\n  src/vulkan.cpp:" in result.stderr
    assert "error: 'oops' was not declared" in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name[:15] for path in cli.cwd.glob("dist/*.whl")] == ["saxpy-1.2.3+cpu"]
    record = json.loads((cli.cwd / "dist/saxpy-vulkan-linux-x86_64.record.json").read_text())
    assert record["status"] == "failed"
    assert record["failure"]["stage"] == "wheel"
    assert record["failure"]["log"] in result.stderr
    assert "gpuwheel reproduce dist/saxpy-vulkan-linux-x86_64.record.json\n" in result.stderr
    assert "ninja: build stopped" in Path(record["failure"]["log"]).read_text()


def test_a_shader_with_the_wrong_answer_leaves_no_wheel(cli, saxpy):
    replace_in(saxpy / "src/saxpy.comp", "+= a *", "-= a *")
    result = cli.run("build", saxpy, "--backend", "vulkan")
    assert result.returncode == 1
    assert "failed in the smoke stage" in result.stderr
    assert "wrong answer: [0.5, -1.5, -3.5]" in result.stderr
    assert not list(cli.cwd.glob("dist/*.whl"))


def test_a_project_that_compiles_for_the_builders_cpu_is_stopped(cli, saxpy):
    replace_in(
        saxpy / "CMakeLists.txt",
        "set(CMAKE_CXX",
        "add_compile_options(-march=native)\nset(CMAKE_CXX",
    )
    result = cli.run("build", saxpy, "--backend", "cpu")
    assert result.returncode == 1
    assert "the project compiles with -march=native" in result.stderr


def test_a_compiler_that_is_killed_is_reported_as_out_of_memory(cli, saxpy):
    # This kills gcc's own child, as the kernel does.
    (saxpy / "kill.sh").write_text("kill -9 $$\n")
    killer = 'add_compile_options("SHELL:-wrapper /bin/sh,${PROJECT_SOURCE_DIR}/kill.sh")'
    replace_in(saxpy / "CMakeLists.txt", "# Versioned", f"{killer}\n# Versioned")
    result = cli.run("build", saxpy, "-b", "cpu")
    assert result.returncode == 1
    assert "ran out of memory" in result.stderr
    assert "GPUWHEEL_JOBS" in result.stderr


@pytest.mark.slow
def test_a_cpu_level_reaches_a_project_without_ggml(cli, saxpy):
    guard = "#if !defined(__AVX__) || defined(__AVX2__)\n#error another level\n#endif\n"
    replace_in(saxpy / "src/cpu.cpp", "#include", f"{guard}#include")
    assert cli.build(saxpy, "-b", "cpu", "--cpu", "AVX").floor["result"] == "computed"


def test_repair_drops_headers_and_archives_unless_they_are_kept(cli, saxpy):
    installs = (
        "add_library(extra STATIC src/cpu.cpp)\ninstall(TARGETS extra DESTINATION saxpy/lib)\n"
        "install(FILES src/cpu.cpp DESTINATION saxpy/include RENAME api.h)\n"
    )
    replace_in(saxpy / "CMakeLists.txt", "install(TARGETS l", f"{installs}install(TARGETS l")
    replace_in(
        saxpy / "pyproject.toml", "[tool.gpuwheel]", '[tool.gpuwheel]\nkeep = "saxpy/include"'
    )
    names = cli.build(saxpy, "-b", "cpu").names()
    assert "saxpy/include/api.h" in names
    assert "saxpy/lib/libextra.a" not in names


def test_a_build_is_held_to_its_size_limit_unless_that_rule_is_ignored(cli, saxpy):
    config = cli.cwd / "limits.toml"
    config.write_text('check.max-size = "10 kB"')
    result = cli.run("build", saxpy, "-b", "cpu", "--config", config)
    assert result.returncode == 1
    assert "check.max-size is 10.0 kB [too-large]" in result.stderr
    config.write_text('check = { max-size = "10 kB", ignore = "too-large" }')
    assert cli.build(saxpy, "-b", "cpu", "--config", config).record["wheels"][0]["findings"] == []
