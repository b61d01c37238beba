"""A build that is spread over machines. Each machine here is a cache of its own."""

import json
import os
import shutil
import socket
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel.engines import hosts_of
from gpuwheel.errors import UsageError
from gpuwheel.model.shard import MAX_SHARDS, Shard
from support.cli import PROJECTS, replace_in, write_files
from support.engines import SECOND_ENGINE, VARIABLES

GENERATED = {
    "pyproject.toml": """
        build-system.requires = ["scikit-build-core==1.2.1"]
        build-system.build-backend = "scikit_build_core.build"
        project = { name = "generated", version = "1" }
        tool.gpuwheel = { backends = "cpu", smoke.device = false }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.24)
        project(generated C)
        add_executable(generator generator.c)
        add_custom_command(OUTPUT answer.h COMMAND generator > answer.h)
        add_library(inner STATIC inner.c)
        add_library(outer SHARED outer.c large.c answer.h)
        target_include_directories(outer PRIVATE ${PROJECT_BINARY_DIR})
        target_link_libraries(outer inner)
        add_executable(tool tool.c)
        target_link_libraries(tool outer)
        install(TARGETS outer tool DESTINATION generated)
    """,
    "generated/__init__.py": "",
    "generator.c": '#include <stdio.h>\nint main() { puts("#define ANSWER 42"); }',
    "inner.c": "int inner() { return 1; }",
    "outer.c": '#include "answer.h"\nint inner(); int outer() { return ANSWER + inner(); }',
    "large.c": "int large() { return 2; }" + "\nint large();" * 1000,
    "tool.c": "int outer(); int main() { return outer(); }",
}


def run_shards(cli, caches, *arguments):
    files = []
    for number, cache in enumerate(caches, 1):
        shard = f"--shard={number}/{len(caches)}"
        result = cli.run(
            "build", *arguments, shard, "-o", "shards", "--json", GPUWHEEL_CACHE_DIR=cache
        )
        assert result.returncode == 0, result.stderr
        files += json.loads(result.stdout)
    return files


def misses(built):
    steps = (step for stage in built.record["stages"] for step in stage["steps"])
    return sum(step["compiler_cache"]["misses"] for step in steps if step["compiler_cache"])


def hashes(built):
    return [wheel["sha256"] for wheel in built.record["wheels"]]


def test_the_join_compiles_only_what_no_shard_has_and_gives_the_same_wheel(cli, cold_cache, cache):
    project = write_files(cli.cwd / "my project", GENERATED)
    # The second shard has a warm cache, and must still deliver its files.
    whole = cli.build(project)
    files = run_shards(cli, [cold_cache(), cache], project)
    assert [(made["compiles"], made["total"]) for made in files] == [(1, 5), (4, 5)]
    assert [made["notes"] for made in files] == [[], []]
    assert not list(cli.cwd.glob("shards/*.whl"))

    large, rest = (cli.cwd / made["file"] for made in files)
    shutil.copy(rest, rest.with_stem(f"{rest.stem} (1)"))
    large.write_bytes(large.read_bytes()[:-40])
    arguments = ("build", project, "--from-shards", "shards", "--json")
    result = cli.run(*arguments, GPUWHEEL_CACHE_DIR=cold_cache())
    assert "shard-1-of-2.zip is damaged" in result.stderr
    assert "lacks 1/2" in result.stderr
    assert "4 of 5 compiles from the cache" in result.stderr
    assert [wheel["sha256"] for wheel in json.loads(result.stdout)[0]["wheels"]] == hashes(whole)


@pytest.mark.slow
def test_a_file_that_does_not_compile_is_left_to_the_join(cli, cache):
    project = write_files(cli.cwd / "project", GENERATED | {"inner.c": "int broken = oops;"})
    (made,) = run_shards(cli, [cache], project)
    assert made["notes"] == ["build/cmake/CMakeFiles/inner.dir/inner.c.o did not compile"]
    result = cli.run("build", project, "--from-shards", "shards")
    assert result.returncode == 1
    assert "'oops' undeclared" in result.stderr

    replace_in(project / "CMakeLists.txt", "add_library(inner", "misspelt(inner")
    result = cli.run("build", project, "--shard", "1/1")
    assert result.returncode == 1
    assert 'Unknown CMake command "misspelt"' in result.stderr


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("project", "arguments", "left"),
    [
        ("saxpy", "-b cuda --arch 86", 0),
        ("saxpy", "-b rocm --arch gfx1100", 0),
        ("saxpy", "-b sycl", 0),
        # One file includes the compiled shader, which no shard has at the time.
        ("saxpy", "-b vulkan", 1),
        ("saxpy", "-b cpu --platform windows", 0),
        ("saxpy", "-b cuda --arch 86 --platform windows-mingw", 0),
        ("saxpy", "-b cuda --arch 90 --platform linux-aarch64", 0),
        ("layered", "-b cpu --python 3.12,3.13", 0),
        ("mesonic", "-b cpu", 0),
        ("torchop", "-b cuda --arch 86 --torch 2.11", 0),
    ],
)
def test_every_backend_and_build_system_gives_the_same_wheel_in_shards(
    cli, cold_cache, project, arguments, left
):
    arguments = (PROJECTS / project, *arguments.split())
    files = run_shards(cli, [cold_cache(), cold_cache()], *arguments)
    assert [made["notes"] for made in files] == [[], []]
    assert sum(made["compiles"] for made in files) == files[0]["total"] > 0
    joined = cli.build(*arguments, "--from-shards", "shards", GPUWHEEL_CACHE_DIR=cold_cache())
    assert misses(joined) == left
    assert hashes(joined) == hashes(cli.build(*arguments, GPUWHEEL_CACHE_DIR=cold_cache()))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["local", "host"])
def test_a_build_runs_its_own_shards(cli, cold_cache, engine):
    arguments = (write_files(cli.cwd / "project", GENERATED), "--engine", engine)
    joined = cli.build(*arguments, "--shards", "2", GPUWHEEL_CACHE_DIR=(own := cold_cache()))
    assert misses(joined) == 0
    assert [path.suffix for path in sorted((cli.cwd / "dist").iterdir())] == [".whl", ".json"]
    for name in ("results", "volumes"):
        shutil.rmtree(own / "v1" / name)
    assert hashes(joined) == hashes(cli.build(*arguments, GPUWHEEL_CACHE_DIR=own))


@pytest.mark.dagger
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not SECOND_ENGINE, reason="GPUWHEEL_TEST_SECOND_ENGINE names no engine")
def test_several_dagger_engines_share_a_build_and_one_that_is_down_is_passed_over(cli):
    # No engine has compiled these files before.
    mark = f'\nstatic const char *mark = "{uuid.uuid4()}";'
    files = {name: text + mark * name.endswith(".c") for name, text in GENERATED.items()}
    project = write_files(cli.cwd / "project", files)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        hosts = f"{os.environ[VARIABLES[1]]}, {down}, {SECOND_ENGINE}"
        result = cli.run("build", project, "--engine=dagger", "--engine-host", hosts, "--json")
    assert result.returncode == 0, result.stderr
    assert f"No Dagger engine answers at {down}. The other engines take" in result.stderr
    assert "has failed" not in result.stderr
    assert "cpu wheel:" in result.stderr
    assert "5 of 5 compiles from the cache" in result.stderr.partition("cpu wheel:")[2]
    (wheel,) = json.loads(result.stdout)[0]["wheels"]
    assert [wheel["sha256"]] == hashes(cli.build(project))


def test_engine_hosts_are_read_as_people_type_them():
    given = [" TCP://a:1, tcp://b:2;", "tcp://a:1\r\nunix:///run/Engine.sock"]
    assert hosts_of("Dagger", given) == ["tcp://a:1", "tcp://b:2", "unix:///run/Engine.sock"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shard", "0/8"], "count from 1"),
        (["--shard", ""], "names no shard"),
        (["--from-shards", "absent"], "is no folder"),
        (["--shard", "1/2", "--from-shards", "."], "Give one of them"),
        (["--shard", "1/2", "--shards", "2"], "Give one of them"),
        (["--shards", "0"], "Give 1 to 256"),
        (["--engine-host", "tcp://127.0.0.1:1"], "Add --engine dagger"),
        (["--engine", "dagger", "--engine-host", "server:1234"], "tcp://HOST:PORT"),
    ],
)
def test_bad_options_are_refused_before_the_source_is_fetched(cli, arguments, cause):
    result = cli.run("build", "absent-project==1", *arguments)
    assert result.returncode == 2
    assert cause in result.stderr


@given(st.integers(0, 300), st.integers(0, 300), st.sampled_from(["/", " / ", " OF ", "-of-"]))
def test_a_shard_is_read_as_people_type_it(number, total, between):
    text = f" {number}{between}{total}\r\n"
    if 1 <= number <= total <= MAX_SHARDS:
        assert Shard.parse(text) == (number, total)
    else:
        with pytest.raises(UsageError):
            Shard.parse(text)
