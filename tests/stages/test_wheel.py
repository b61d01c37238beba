"""The settings that other people's projects need, each in a real build."""

import base64
import hashlib
import shutil

import pytest

from support.cli import PROJECTS, commit_all, git, replace_in, write_files
from support.wheels import tagged_wheel


@pytest.fixture
def extension(tmp_path):
    return shutil.copytree(PROJECTS / "extension", tmp_path / "extension")


def add_config(project, text):
    replace_in(project / "gpuwheel.toml", "[smoke]", f"{text}\n[smoke]")


def compiles(built):
    return built.stage("wheel")["steps"][-1]["compiler_cache"]


@pytest.mark.slow
def test_meson_python_gets_its_settings_and_the_compiler_cache(cli, tmp_path):
    project = shutil.copytree(PROJECTS / "mesonic", tmp_path / "mesonic")
    assert cli.build(project).floor["result"] == "computed"
    (project / "README").write_text("An edit that no compiler reads.")
    assert compiles(cli.build(project))["misses"] == 0


def test_vulkans_headers_are_found_with_no_option_but_after_the_projects_own(cli, extension):
    includes = "#include <vulkan/vulkan.h>\n#include <vulkan/vk_icd.h>\nint own = OWN;\n"
    code = (extension / "answer.c").read_text()
    write_files(extension, {"own/vulkan/vk_icd.h": "#define OWN 1", "answer.c": code + includes})
    flags = '["answer.c"], extra_compile_args=["-isystem", "own"]'
    replace_in(extension / "setup.py", '["answer.c"]', flags)
    add_config(extension, 'check.ignore = "no-device-code"')
    replace_in(extension / "gpuwheel.toml", "command", "no-device-command")
    assert cli.build(extension, "-b", "vulkan").floor["result"] == "loaded"


@pytest.mark.slow
def test_a_version_from_git_changes_with_each_commit_and_compiles_nothing(cli, extension):
    replace_in(extension / "setup.py", 'version="2.0+local"', "use_scm_version=True")
    requires = '[build-system]\nrequires = ["setuptools==84.2.1", "setuptools-scm==10.3.4"]\n'
    write_files(extension, {"pyproject.toml": requires})
    commit_all(extension)
    git(extension, "tag", "v3.1")
    assert cli.build(extension).wheel.name.startswith("answer_ext-3.1+cpu-")
    git(extension, "commit", "--quiet", "--allow-empty", "--message=Another")
    built = cli.build(extension)
    short = git(extension, "rev-parse", "HEAD")[:9]
    assert built.wheel.name.startswith(f"answer_ext-3.2.dev1+g{short}.cpu-")
    assert compiles(built) == {"hits": 1, "misses": 0}


@pytest.mark.slow
def test_manylinux2014_is_built_and_tested_on_glibc_2_17(cli, saxpy):
    built = cli.build(saxpy, "-b", "cpu", "--floor", "manylinux2014")
    assert built.wheel.name.endswith("-manylinux2014_x86_64.manylinux_2_17_x86_64.whl")
    assert built.floor["result"] == "computed"
    assert built.floor["libc"] == "glibc 2.17"
    result = cli.run("plan", saxpy, "-b", "cuda13.2", "--floor", "manylinux2014")
    assert result.returncode == 2
    assert "needs glibc 2.28" in result.stderr


def test_an_extra_index_takes_a_login_that_is_kept_nowhere(cli, extension, server, cache):
    (folder := server.folder / "simple/gpuwheel-test-helper").mkdir(parents=True)
    tagged_wheel(folder, {"helper.py": b"SIX = 6"}, "py3-none-any", name="gpuwheel_test_helper")
    address = server.url.replace("//", "//user:${GPUWHEEL_TOKEN}@")
    add_config(
        extension, f'extra-index = "{address}/simple"\nbuild-requires = "gpuwheel-test-helper"'
    )
    replace_in(extension / "setup.py", "from setuptools", "import helper\nfrom setuptools")
    result = cli.run("build", extension)
    assert result.returncode == 2
    assert "GPUWHEEL_TOKEN" in result.stderr

    result = cli.run("build", extension, "-v", GPUWHEEL_TOKEN="s3cr3t/word")
    assert result.returncode == 0, result.stderr
    assert f"Basic {base64.b64encode(b'user:s3cr3t/word').decode()}" in server.logins
    kept = [*cli.cwd.glob("dist/*.json"), *cache.glob("v1/logs/*"), *cache.glob("v1/results/**/*")]
    texts = [result.stderr.encode(), *(path.read_bytes() for path in kept if path.is_file())]
    assert not any(b"s3cr3t" in text for text in texts)


def test_variables_and_downloads_reach_the_build_and_the_test(cli, extension, server):
    write_files(server.folder, {"answer.txt": "42"})
    pin = f"{server.url}/answer.txt#sha256={hashlib.sha256(b'42').hexdigest()}"
    code = "import answer, os; assert answer.answer() == int(open(os.environ['FILE']).read())"
    config = f"""
        backends = "cpu"
        environment = {{ CFLAGS = "-DSIX=5", CPPFLAGS = "-I{{project}}/headers" }}
        when.linux.cpu.environment.CFLAGS = "$CFLAGS -DSIX=6"
        when.vulkan.environment.CFLAGS = "-DSIX=7"
        smoke.command = ["python", "-c", "{code}"]
        smoke.downloads."data/expected" = "{pin}"
        smoke.environment = "FILE=data/expected"
    """
    write_files(extension, {"gpuwheel.toml": config, "headers/seven.h": "#define SEVEN 7\n"})
    replace_in(extension / "answer.c", "6 * 7", "SIX * SEVEN")
    replace_in(extension / "answer.c", "<Python.h>", "<Python.h>\n#include <seven.h>")
    assert [test["result"] for test in cli.build(extension).record["wheels"][0]["smoke"]] == [
        "computed",
        "computed",
    ]


@pytest.mark.slow
def test_a_toolchain_package_is_linked_and_bundled_unless_it_is_left_out(cli, extension):
    add_config(extension, 'toolchain-packages = "lz4-c"')
    replace_in(extension / "setup.py", '["answer.c"]', '["answer.c"], libraries=["lz4"]')
    replace_in(extension / "answer.c", "6 * 7", "LZ4_compressBound(26)")
    replace_in(extension / "answer.c", "<Python.h>", "<Python.h>\n#include <lz4.h>")
    built = cli.build(extension)
    assert built.floor["result"] == "computed"
    assert any(".libs/liblz4-" in name for name in built.names())
    assert any("/licenses/bundled/lz4-c/" in name for name in built.names())

    # Nothing provides it then, and the smoke test finds that out.
    add_config(extension, 'repair.exclude = "liblz4*"')
    result = cli.run("build", extension)
    assert result.returncode == 1
    assert "failed in the smoke stage" in result.stderr
    assert "liblz4.so.1" in result.stderr


def test_a_project_that_puts_ccache_before_the_compiler_is_cached_once(cli, saxpy):
    built = cli.build(saxpy, "-b", "cpu", "-D", "CMAKE_CXX_COMPILER_LAUNCHER=ccache")
    assert sum(compiles(built).values()) == 3


@pytest.mark.parametrize("python", ["3.12", "cp312", "3.10,3.12"])
def test_config_from_windows_in_an_odd_folder_is_planned_as_usual(cli, tmp_path, python):
    project = shutil.copytree(PROJECTS / "layered", tmp_path / "mein Prøjekt 项目")
    text = (project / "pyproject.toml").read_text().replace("\n", "\r\n")
    (project / "pyproject.toml").write_bytes(text.encode("utf-8-sig"))
    result = cli.run("plan", project, "-b", "cpu", "--python", python)
    assert result.returncode == 0, result.stderr
    assert "layered-cpu" in result.stdout, result.stderr
    assert ("3.10" in result.stdout) == ("," in python)
    assert "3.12" in result.stdout


def test_a_pyproject_with_a_byte_order_mark_builds(cli, saxpy):
    text = (saxpy / "pyproject.toml").read_text().replace("\n", "\r\n")
    (saxpy / "pyproject.toml").write_bytes(text.encode("utf-8-sig"))
    assert cli.build(saxpy, "-b", "cpu").floor["result"] == "computed"


def test_cmake_finds_no_library_that_only_the_tools_need(cli, saxpy):
    searches = """
        find_package(OpenSSL)
        find_package(zstd CONFIG QUIET)
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(CURL libcurl)
        if(OpenSSL_FOUND OR zstd_FOUND OR CURL_FOUND)
            message(FATAL_ERROR "found: ${OpenSSL_FOUND}, ${zstd_FOUND}, ${CURL_FOUND}")
        endif()
    """
    replace_in(saxpy / "CMakeLists.txt", "install(", f"{searches}\ninstall(")
    assert cli.build(saxpy, "-b", "cpu").floor["result"] == "computed"
