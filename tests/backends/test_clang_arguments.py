"""nvcc's flags become clang's, and one with no translation is an error."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel.backends.cuda_scripts import clang_arguments
from gpuwheel.backends.cuda_scripts.clang_arguments import (
    UntranslatableError,
    for_clang,
    for_host,
    has_cuda,
    read_options,
)

CMAKE = "-forward-unknown-to-host-compiler"


@pytest.fixture(autouse=True, scope="module")
def no_toolchain():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clang_arguments, "_target", lambda _: ())
        yield


def translated(flags, code=("sm_86",)):
    words = for_clang(read_options([*shlex.split(flags), "-c", "a.cu"]), set(code), {})
    return f" {' '.join(words)} "


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--use_fast_math", "-fgpu-approx-transcendentals -fgpu-flush-denormals-to-zero"),
        ("-use_fast_math --prec-div=true", "-nvptx-prec-divf32=2"),
        ("", "-nvvm-reflect-add=__CUDA_PREC_SQRT=1"),
        ("--fmad false", "-Xcuda-ptxas --fmad=false"),
        ("-compress-mode=size", "-Xcuda-fatbinary --compress-mode=size"),
        ("-Xptxas -v,-O2", "-Xcuda-ptxas -v -Xcuda-ptxas -O2"),
        ("--maxrregcount 64", "-Xcuda-ptxas --maxrregcount=64"),
        ("--default-stream per-thread", "-fgpu-default-stream=per-thread"),
        ("-Xcompiler '-Wall -fopenmp' -Xcompiler=-fPIC,-pthread", "-Wall -fopenmp -fPIC -pthread"),
        (r"-DLIST=a\,b -D B=c -Ifirst,second -std c++20", "-DLIST=a,b -DB=c -Ifirst -Isecond"),
        ("-O0", "-Xarch_device -O3"),
        (f"{CMAKE} -Wextra -Werror -fvisibility=hidden", "-Wextra -Werror -fvisibility=hidden"),
        ("-Werror all-warnings -Xcudafe --diag_suppress=177", "-Werror"),
    ],
)
def test_a_usual_flag_is_translated(flags, words):
    assert f" {words} " in translated(flags)


def test_fast_maths_never_assumes_that_values_are_finite():
    assert "-ffast-math" not in translated("--use_fast_math")


def test_ptx_is_embedded_only_where_it_is_asked_for():
    words = translated("", ["sm_86", "sm_120a", "compute_86"])
    assert words.count("--cuda-include-ptx") == 1
    assert "-Xarch_sm_120a -D__CUDA_ARCH_SPECIFIC__=1200" in words


@pytest.mark.parametrize(
    "flags",
    [
        *("-rdc=true", "-dc", "-dlink", "-dlto", "--extra-device-vectorization", "-Wall"),
        *(f"{CMAKE} --restrict", f"{CMAKE} -fatbin", f"{CMAKE} -ltoir", "-ccbin /usr/bin/g++"),
        *("-Xcudafe --no_exceptions", "-gencode arch=compute_75,code=sm_86"),
    ],
)
def test_a_flag_with_no_translation_is_an_error(flags):
    with pytest.raises(UntranslatableError):
        translated(flags)


def test_a_file_that_is_not_cuda_and_a_file_of_options_go_to_the_hosts_compiler(tmp_path):
    (file := tmp_path / "includes.rsp").write_text('-I"my headers" -arch=sm_86')
    options = read_options(["--options-file", str(file), "-g", "-c", "a.cpp", "-o", "a.o"])
    assert not has_cuda(options)
    assert for_host(options) == ["-Imy headers", "-g", "-c", "a.cpp", "-o", "a.o"]


@given(st.from_regex(r"--[a-z][a-z_-]{3,12}(=\w{1,4})?", fullmatch=True), st.booleans())
def test_no_unknown_long_flag_is_ever_dropped(flag, from_cmake):
    if flag.partition("=")[0] not in clang_arguments._SHORT:
        with pytest.raises(UntranslatableError):
            translated(f"{CMAKE * from_cmake} {flag}")
