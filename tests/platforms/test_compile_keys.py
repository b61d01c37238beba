"""What a compile's key covers. Each test runs a real compiler several times in one step.

The source's names never change here, so every file counts as one that the build has generated.
"""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel.engines.values import Step
from gpuwheel.platforms.preprocess import split_messages
from gpuwheel.programs.source_names import name_variables
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.toolchain import toolchain
from support.cli import PROJECTS, write_files
from support.context import context_of, plan_folder

OLD, NEW = "the_old_value", "the_new_value"
USES_HEADER = '#include "value.h"\nconst char *value = VALUE;\n'
USES_MACRO = "const char *value = VALUE;\n"
HEADERS = {"old.h": f'#define VALUE "{OLD}"\n', "new.h": f'#define VALUE "{NEW}"\n'}
SHADOWED = {"code/main.c": USES_HEADER, "last/value.h": HEADERS["old.h"]}
SHADOW = "mkdir -p first; cp new.h first/value.h"
ASKS = """
#if __has_include(<extra/flag.h>)
const char *value = "%s";
#else
const char *value = "%s";
#endif
"""
KERNEL = "__attribute__((global)) void kernel(int *out) { *out = 1; }\n"
GCC = "$CC -c code/main.c -o main.o"
NVCC = "nvcc -c code/main.cu -o main.o"


@pytest.fixture
def compiles(engine, cache, tmp_path):
    """Run a command after each edit. Return each `main.o`, and how the cache answered."""

    async def run(files, command, *edits, backend="cpu", platform="linux-x86_64"):
        context = context_of(engine, cache)
        plan = await plan_folder(context, PROJECTS / "saxpy", backends=backend, platforms=platform)
        tools = await toolchain(Runner(context, backend), plan.targets[0])
        rounds = (
            f"{edit}\n: >$CCACHE_STATSLOG\n{command}\nmv main.o /out/{number}\n"
            f"cp $CCACHE_STATSLOG /out/{number}.log\n"
            for number, edit in enumerate(("", *edits))
        )
        texts = HEADERS | files | {"script": "".join(rounds)}
        source = await engine.create({name: text.encode() for name, text in texts.items()})
        step = Step(
            name="compiles",
            root=tools.root,
            argv=("bash", "-e", "script"),
            env={**tools.platform.env, **tools.compile_env(sdk=True), **name_variables(tmp_path)},
            mounts={"src": source, **tools.mounts("system", "tools")}
            | tools.compile_mounts(sdk=True),
            writable=("src",),
            scratch=("build", "ccache"),
            workdir="src",
        )
        tree = (await Runner(context, backend).run(step)).tree
        numbers = range(len(edits) + 1)
        logs = [(await engine.read(tree, f"{number}.log")).decode() for number in numbers]
        answers = [re.findall(r"(?m)^(\w+)_cache_hit$|^cache_(miss)$", log) for log in logs]
        objects = [await engine.read(tree, str(number)) for number in numbers]
        return objects, ["".join(found[0]) if found else "uncached" for found in answers]

    return run


def values(objects):
    return [[value for value in (OLD, NEW) if value.encode() in data] for data in objects]


def assembly(text):
    return f'__asm__(R"({text})");\n'


EDITS = {
    "beside the source": (SHADOWED, f"{GCC} -Ilast", "cp new.h code/value.h"),
    "-I": (SHADOWED, f"{GCC} -Ifirst -Ilast", SHADOW),
    "-iquote": (SHADOWED | {"first/other": ""}, f"{GCC} -iquote first -Ilast", SHADOW),
    "-Wp,-I": (SHADOWED | {"first/other": ""}, f"{GCC} -Wp,-Ifirst -idirafter last", SHADOW),
    "CPATH": (SHADOWED | {"first/other": ""}, f"CPATH=first:last {GCC}", SHADOW),
    "response file": (
        SHADOWED | {"flags": "-Ifirst -Ilast", "first/a": ""},
        f"{GCC} @flags",
        SHADOW,
    ),
    "linked folder": (
        SHADOWED | {"first/other": ""},
        f"ln -sfn first link; {GCC} -Ilink -Ilast",
        SHADOW,
    ),
    "include_next": (
        SHADOWED | {"front/value.h": "#include_next <value.h>\n", "first/other": ""},
        f"{GCC} -Ifront -Ifirst -Ilast",
        SHADOW,
    ),
    "forced include": (
        SHADOWED | {"code/main.c": USES_MACRO},
        f"{GCC} -Ilast -include value.h",
        "cp new.h value.h",
    ),
    "precompiled header": (
        SHADOWED,
        f"{GCC} -Ilast",
        "$CC -c -x c-header new.h -o last/value.h.gch",
    ),
    "has_include appears": (
        {"code/main.c": ASKS % (NEW, OLD), "last/extra/other.h": ""},
        f"{GCC} -Ilast",
        "touch last/extra/flag.h",
    ),
    "has_include vanishes": (
        {"code/main.c": ASKS % (OLD, NEW), "last/extra/flag.h": ""},
        f"{GCC} -Ilast",
        "rm last/extra/flag.h",
    ),
    "incbin": (
        {"code/main.c": assembly('.incbin\t"old.h"')},
        GCC,
        "cp new.h old.h",
    ),
    "include in assembly": (
        {"main.s": '.include "part"\n', "part": f'.ascii "{OLD}"\n'},
        "$CC -c main.s -o main.o",
        f"sed -i s/{OLD}/{NEW}/ part",
    ),
    "the assembler's options file": (
        {"code/main.c": "", "flags": f"--defsym {OLD}=1"},
        f"{GCC} -Wa,@flags",
        f"sed -i s/{OLD}/{NEW}/ flags",
    ),
    "an assembler of the project's": (
        {"code/main.c": "", "own/as": f'#!/bin/sh\nexec as --defsym {OLD}=1 "$@"\n'},
        f"chmod +x own/as; COMPILER_PATH=/src/own {GCC}",
        f"sed -i s/{OLD}/{NEW}/ own/as",
    ),
    "prefix map": (
        {"code/main.c": "const char *file = __FILE__;"},
        f"{GCC} -ffile-prefix-map=code=${{TO:-{OLD}}}",
        f"TO={NEW}",
    ),
    "the project's ccache settings": (
        SHADOWED,
        "CCACHE_DEPEND=1 CCACHE_SLOPPINESS=system_headers CCACHE_IGNOREHEADERS=last"
        f" {GCC} -MMD -isystem last",
        "cp new.h last/value.h",
    ),
    "the project's own ccache": (
        SHADOWED,
        "ccache x86_64-conda-linux-gnu-gcc -c code/main.c -o main.o -Ilast",
        "cp new.h code/value.h",
    ),
}


@pytest.mark.parametrize("case", EDITS)
async def test_gcc_sees_an_edit_to_anything_that_it_reads_or_looks_for(compiles, case):
    objects, _ = await compiles(*EDITS[case])
    assert values(objects) == [[OLD], [NEW]]


async def test_debug_information_follows_an_edit_to_the_spacing(compiles):
    files = {"code/main.c": "int f(void) { return 1; }\n"}
    (first, second), _ = await compiles(files, f"{GCC} -g", "sed -i 's/{/  {/' code/main.c")
    assert first != second


@pytest.mark.parametrize(
    ("backend", "platform", "command"),
    [
        ("cpu", "linux-x86_64", GCC),
        pytest.param("cpu", "linux-aarch64", GCC, marks=pytest.mark.slow),
        pytest.param("cpu", "windows-x86_64", GCC, marks=pytest.mark.slow),
        pytest.param("cuda", "linux-x86_64", f"{NVCC} -MD -t2", marks=pytest.mark.slow),
        pytest.param("cuda", "linux-x86_64", f"{NVCC} -ccbin $CXX", marks=pytest.mark.slow),
        pytest.param("cuda", "linux-x86_64", "nvcc -c code/main.c", marks=pytest.mark.slow),
    ],
)
async def test_a_new_file_costs_only_the_preprocessor(compiles, backend, platform, command):
    edits = ("touch code/main.py", "touch last/unused.h", "", "cp new.h code/value.h")
    files = SHADOWED | {"code/main.cu": USES_HEADER}
    objects, answers = await compiles(
        files, f"{command} -Ilast", *edits, backend=backend, platform=platform
    )
    assert answers == ["miss", "direct", "preprocessed", "direct", "miss"]
    assert values(objects)[-1] == [NEW]


async def test_without_the_locked_tools_as_on_a_mac_every_file_is_preprocessed(compiles):
    command = f"env -u GPUWHEEL_MOUNT_SYSTEM {GCC} -Ilast"
    _, answers = await compiles(SHADOWED, command, "", "cp new.h code/value.h")
    assert answers == ["miss", "preprocessed", "miss"]


async def test_a_project_can_turn_the_compiler_cache_off(compiles):
    _, answers = await compiles(SHADOWED, f"CCACHE_DISABLE=1 {GCC} -Ilast", "")
    assert answers == ["uncached", "uncached"]


@pytest.mark.slow
async def test_nvcc_follows_its_variables_and_the_code_that_only_the_host_compiles(compiles):
    code = f"{KERNEL}#ifndef __CUDA_ARCH__\n{USES_HEADER}#endif\n"
    objects, _ = await compiles(
        {"code/main.cu": code, "code/value.h": HEADERS["old.h"]},
        "export NVCC_APPEND_FLAGS=-arch=sm_75 NVCC_PREPEND_FLAGS=-Dkernel=${NAME:-first}\n"
        f"GPUWHEEL_CUDA_CODE=sm_80 {NVCC}; cuobjdump -lelf main.o >>main.o",
        "NAME=renamed",
        "cp new.h code/value.h",
        backend="cuda",
    )
    assert [b"renamed" in data for data in objects] == [False, True, True]
    assert re.findall(rb"(sm_\d+)\.cubin\n", objects[0]) == [b"sm_80"]
    assert values(objects) == [[OLD], [OLD], [NEW]]


NVCC_EDITS = {
    "options file": (
        {"code/main.cu": "int NAME;", "flags": f"-DNAME={OLD}"},
        f"{NVCC} --options-file=flags",
        f"sed -i s/{OLD}/{NEW}/ flags",
    ),
    "incbin": ({"code/main.cu": r'asm(".incbin \"old.h\"");'}, NVCC, "cp new.h old.h"),
    "the host compiler's options": (
        {"code/main.cu": ""},
        f"{NVCC} -Xcompiler -frandom-seed=${{TO:-{OLD}}},-frecord-gcc-switches",
        f"TO={NEW}",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", NVCC_EDITS)
async def test_neither_ccache_nor_sccache_hides_an_edit_from_nvcc(compiles, case):
    objects, _ = await compiles(*NVCC_EDITS[case], backend="cuda")
    assert values(objects) == [[OLD], [NEW]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "command", "condition", "variable"),
    [
        (
            "cuda",
            "nvcc -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90"
            " -gencode=arch=compute_86,code=sm_86",
            "__CUDA_ARCH__ == 900",
            "PTXAS_FLAGS=-O0",
        ),
        (
            "rocm",
            "$HIPCXX -x hip --offload-arch=gfx1030,gfx1100",
            "defined(__gfx1100__)",
            "CCC_OVERRIDE_OPTIONS=+-g",
        ),
        ("sycl", "icpx -x c++ -fsycl", "defined(__SYCL_DEVICE_ONLY__)", "__INTEL_POST_CFLAGS=-g"),
    ],
    ids=["cuda", "rocm", "sycl"],
)
async def test_a_header_of_one_devices_pass_and_the_compilers_variables_are_in_the_key(
    compiles, backend, command, condition, variable
):
    files = {
        "code/main.cu": f'#if {condition}\n#include "value.h"\n#endif\n',
        "last/value.h": "int first(int);\n",
    }
    edits = (
        *("", "touch code/unused.h"),
        "echo 'int second(int);' >last/value.h",
        "echo 'int third(int);' >code/value.h",
        f"export {variable}",
    )
    command += " -c code/main.cu -o main.o -Ilast"
    _, answers = await compiles(files, command, *edits, backend=backend)
    assert answers == ["miss", "direct", "preprocessed", "miss", "miss", "miss"]


@pytest.mark.slow
async def test_clang_in_nvccs_place_follows_a_header_of_one_devices_pass_and_a_flag(compiles):
    files = {
        "code/main.cu": '#if __CUDA_ARCH__ == 900\n#include "value.h"\n#endif\n',
        "last/value.h": "int first(int);\n",
    }
    edits = (
        *("", "touch code/unused.h"),
        "echo 'int second(int);' >last/value.h",
        "echo 'int third(int);' >code/value.h",
        "FLAG=--use_fast_math",
    )
    command = "nvcc -c code/main.cu -o main.o -Ilast $FLAG"
    _, answers = await compiles(files, command, *edits, backend="cuda", platform="windows-mingw")
    assert answers == ["miss", "direct", "preprocessed", "miss", "miss", "miss"]


@pytest.mark.slow
async def test_clang_sees_an_edit_to_an_embedded_file(compiles):
    files = {"code/main.c": 'const char value[] = {\n#embed "../old.h"\n};\n'}
    command = "amdclang -c code/main.c -o main.o"
    objects, _ = await compiles(files, command, "cp new.h old.h", backend="rocm")
    assert values(objects) == [[OLD], [NEW]]


async def test_a_shader_is_compiled_again_only_if_a_new_file_shadows_its_include(compiles):
    shader = '#version 450\n#include "value.glsl"\nlayout(local_size_x = 1) in;\nvoid main() {}\n'
    files = {"code/main.comp": shader, "last/value.glsl": f"shared int {OLD};\n"}
    command = "glslc -Ilast code/main.comp -o main.o -MD -MF main.d"
    command += "; ls /ccache/shaders/*.list | wc -l >>main.o"
    edits = ("touch code/unused.glsl", f"echo 'shared int {NEW};' >code/value.glsl")
    objects, _ = await compiles(files, command, *edits, backend="vulkan")
    assert values(objects) == [[OLD], [OLD], [NEW]]
    assert [data[-2:] for data in objects] == [b"1\n", b"1\n", b"2\n"]


def test_the_sources_names_follow_files_and_links_but_not_contents_or_python(tmp_path):
    def digest():
        return name_variables(tmp_path)["GPUWHEEL_SOURCE_NAMES"]

    write_files(tmp_path, {"a/one.h": "1"})
    first = digest()
    write_files(tmp_path, {"a/one.h": "2", "b/new.py": "", ".git/objects/ab": ""})
    assert digest() == first
    write_files(tmp_path, {"b/vector": ""})
    digests = [first, digest()]
    for target in "ab":
        (tmp_path / "link").unlink(missing_ok=True)
        (tmp_path / "link").symlink_to(target)
        digests.append(digest())
    assert len(set(digests)) == 4


FOLDERS = st.lists(st.text('/ab ."é', min_size=1), max_size=3)


@given(st.lists(st.tuples(FOLDERS, FOLDERS, FOLDERS, st.text("ab: \n")), min_size=1, max_size=3))
def test_the_search_folders_of_every_pass_are_told_from_its_warnings(passes):
    messages = ""
    for missing, quoted, angled, warning in passes:
        lines = [f'ignoring nonexistent directory "{folder}"' for folder in missing]
        lines += ['#include "..." search starts here:', *(f" {folder}" for folder in quoted)]
        lines += ["#include <...> search starts here:", *(f" {folder}" for folder in angled)]
        messages += "\n".join([*lines, "End of search list.", warning, ""])
    folders, rest = split_messages(messages)
    assert set(folders) == {folder for *lists, _ in passes for found in lists for folder in found}
    assert rest == "".join(f"{warning}\n" for *_, warning in passes)


@pytest.mark.slow
async def test_nvcc_gives_a_file_that_exports_nothing_the_same_names_every_time(compiles):
    used = "static auto *used __attribute__((used)) = kernel;"
    files = {"code/main.cu": f"namespace {{ {KERNEL} }} {used}"}
    command = f"GPUWHEEL_MOUNT_LAUNCHER= CCACHE_RECACHE=1 {NVCC} && strip --strip-unneeded main.o"
    (first, second), _ = await compiles(files, command, "", backend="cuda")
    assert b"_GLOBAL__N_" in first
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize(("code", "answer"), [("", "preprocessed"), (USES_HEADER, "miss")])
async def test_another_python_compiles_only_the_cuda_that_has_its_headers(compiles, code, answer):
    headers = {"include/python3.12/value.h": "old.h", "include/python3.13/value.h": "new.h"}
    files = {"code/main.cu": code} | {path: HEADERS[name] for path, name in headers.items()}
    command = f"{NVCC} -I/src/include/python3.${{MINOR:-12}}"
    _, answers = await compiles(files, command, "MINOR=13", backend="cuda")
    assert answers == ["miss", answer]
