"""After any edit, a build from the cache gives the same bytes as a build from nothing."""

import os
import random
from contextlib import asynccontextmanager

import pytest

from gpuwheel.commands.run_until import product
from gpuwheel.commands.shard import build_shard
from gpuwheel.commands.shard_files import find_shard_files, take_shards
from gpuwheel.engines import open_engine
from gpuwheel.engines.lockfile import load_lock
from gpuwheel.model.shard import Shard
from support.cli import write_files
from support.context import context_of, plan_folder
from support.object_store import object_store
from support.wheels import write_header_package

CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(edited C)
find_package(Vulkan REQUIRED COMPONENTS glslc)
add_custom_command(OUTPUT shader.inc
    COMMAND Vulkan::glslc -mfmt=c -I/src/include -o shader.inc /src/shader.comp)
if(GENERATE EQUAL 11)
    file(WRITE ${PROJECT_BINARY_DIR}/generated.h "#define GENERATED 11")
endif()
file(GLOB sources *.c nested/*.c)
add_library(edited SHARED ${sources} shader.inc)
target_include_directories(edited PRIVATE ${PROJECT_BINARY_DIR} include $ENV{VULKAN_SDK}/include)
target_compile_definitions(edited PRIVATE OPTION=${OPTION} VARIABLE=$ENV{VARIABLE})
install(TARGETS edited DESTINATION edited)
"""
PYPROJECT = """
build-system = {requires = ["scikit-build-core==1.2.1"], build-backend = "scikit_build_core.build"}
project = {name = "edited", version = "1"}
"""
MAIN = """
#include <locked.h>
#include "own.h"
#include "shadowed.h"
#include "generated.h"
int values[] = {%d, OWN, LOCKED, OPTION, VARIABLE, SHADOWED, GENERATED};
#if __has_include(<optional.h>)
int has_header = 1;
#endif
unsigned shader[] =
#include "shader.inc"
;
"""
# Nothing that this file searches by folder holds the header that it asks for.
NESTED = """
#if __has_include("../beside/parent.h")
int has_parent = 1;
#endif
"""
BINARY = r'__asm__(".data\n.globl data\ndata: .incbin\t\"/src/data.bin\"\n.text");'
SHADER = """#version 450
#extension GL_GOOGLE_include_directive : require
#include "own.glsl"
#include "shadowed.glsl"
layout(local_size_x = WIDTH, local_size_y = HEIGHT) in;
void main() {}
"""
#: The kinds of edit that add or remove one file, with its name and text.
FILES = {
    "deletion": ("optional.c", "int optional = 1;"),
    "shadow": ("shadowed.h", "#define SHADOWED 11\n"),
    "has_include": ("include/optional.h", ""),
    "parent": ("beside/parent.h", ""),
    "shader shadow": ("shadowed.glsl", "#define HEIGHT 2\n"),
}
SWITCHES = (*FILES, "generated", "mode")
KINDS = ("source", "header", "shader", "binary", "option", "lock", "environment", *SWITCHES)


class Project:
    """Each kind of edit changes its wheel, and keeps every file's size and time."""

    def __init__(self, folder, cache):
        self.folder, self.cache, self.numbers = folder, cache, dict.fromkeys(KINDS, 10)
        self.write()

    def edit(self, kind, choose):
        # Few values, so that a build often returns to a state that the cache has seen.
        others = {10, 11} if kind in SWITCHES else {10, 11, 12}
        self.numbers[kind] = choose(sorted(others - {self.numbers[kind]}))
        self.write()

    def write(self):
        numbers, lock = self.numbers, load_lock("vulkan", "linux-64")
        header = write_header_package(self.cache, f"#define LOCKED {numbers['lock']}\n")
        sdk = {"sdk": (*lock.environments["sdk"], header)}
        files = {
            "CMakeLists.txt": CMAKE,
            "pyproject.toml": PYPROJECT,
            "main.c": MAIN % numbers["source"],
            "own.h": f"#define OWN {numbers['header']}\n",
            "shader.comp": SHADER,
            "own.glsl": f"#define WIDTH {numbers['shader']}\n",
            "nested/nested.c": NESTED,
            "binary.c": BINARY,
            "data.bin": str(numbers["binary"]),
            "include/shadowed.h": "#define SHADOWED 10\n",
            "include/generated.h": "#define GENERATED 10\n",
            "include/shadowed.glsl": "#define HEIGHT 1\n",
            "edited/__init__.py": "",
            "edited/tool.sh": "",
            "gpuwheel-locks/vulkan.linux-64.lock.json": lock.model_copy(
                update={"environments": sdk}
            ).text(),
        }
        for kind, (name, text) in FILES.items():
            if (numbers[kind] == 11) == (kind == "deletion"):
                (self.folder / name).unlink(missing_ok=True)
            else:
                files[name] = text
        for name, text in files.items():
            if not (path := self.folder / name).exists() or path.read_text() != text:
                write_files(self.folder, {name: text})
                os.utime(path, (1e9, 1e9))
        (self.folder / "edited/tool.sh").chmod(0o755 if numbers["mode"] == 11 else 0o644)

    @asynccontextmanager
    async def planned(self, cache):
        options = {
            "backends": "vulkan",
            "define": {"OPTION": self.numbers["option"], "GENERATE": self.numbers["generated"]},
            "environment": {"VARIABLE": str(self.numbers["environment"])},
        }
        async with open_engine("local", cache) as engine:
            context = context_of(engine, cache)
            yield context, await plan_folder(context, self.folder, **options)

    async def shard(self, cache, shard, output):
        async with self.planned(cache) as (context, plan):
            await build_shard(context, plan, shard, output)

    async def wheel(self, cache, shards=()):
        async with self.planned(cache) as (context, plan):
            if shards:
                await take_shards(context, shards)
            tree = await product(context, plan, "repair")
            (name,) = await context.engine.paths(tree)
            return await context.engine.read(tree, name)


@pytest.mark.timeout(1800)
@pytest.mark.slow
@pytest.mark.parametrize(("seed", "more"), [(1, 0), (2, 16)], ids=["each", "many"])
async def test_a_cached_build_equals_a_cold_one(
    cache, cold_cache, tmp_path, monkeypatch, seed, more
):
    # The hashes of files that were written a moment ago would otherwise never be remembered.
    monkeypatch.setattr("gpuwheel.engines.stat_cache._SETTLED", 0)
    chance, project = random.Random(seed), Project(tmp_path / "project", cache)
    last = await project.wheel(cache)
    for kind in (*chance.sample(KINDS, len(KINDS)), *chance.choices(KINDS, k=more)):
        project.edit(kind, chance.choice)
        cached = await project.wheel(cache)
        assert cached != last, kind
        assert cached == await project.wheel(cold_cache()), kind
        last = cached


@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_stale_shards_and_a_shared_cache_never_change_a_wheel(
    engine, cache, cold_cache, tmp_path, monkeypatch
):
    chance, project = random.Random(3), Project(tmp_path / "project", cache)
    async with object_store(engine, tmp_path / "store", "webdav") as variables:
        for number, kind in enumerate(chance.sample(KINDS, len(KINDS))):
            project.edit(kind, chance.choice)
            # The join also gets the shards of every earlier state, in any order.
            shard = Shard(chance.randint(1, 2), 2)
            await project.shard(cache, shard, tmp_path / f"shards/{number}")
            chance.shuffle(files := find_shard_files(tmp_path / "shards"))
            with monkeypatch.context() as sharing:
                for name, value in variables.items():
                    sharing.setenv(name, value)
                joined = await project.wheel(cold_cache(), files)
            assert joined == await project.wheel(cold_cache()), kind
