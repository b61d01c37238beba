"""Which architectures a call of nvcc ends up with."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel.backends.cuda_scripts.nvcc_arguments import (
    _ARCHITECTURE_OPTIONS,
    code_named,
    settled,
    split,
)


def named(flags):
    return code_named(split(flags.split(), _ARCHITECTURE_OPTIONS)[1])


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("-gencode arch=compute_80,code=sm_86", "sm_86"),
        ('-gencode=arch=compute_80,code="sm_80,compute_80"', "compute_80 sm_80"),
        ("--generate-code=arch=compute_75,code=[compute_75,sm_75]", "compute_75 sm_75"),
        ("-arch sm_70", "compute_70 sm_70"),
        ("--gpu-architecture=compute_70", "compute_70"),
        ("-arch=compute_80 -code=sm_80,sm_86", "sm_80 sm_86"),
        ("-Xcompiler -arch -o -code -c a.cu", ""),
    ],
)
def test_every_spelling_of_an_architecture_is_read(flags, code):
    assert sorted(named(flags)) == code.split()


@pytest.mark.parametrize(
    ("own", "asked", "from_cmake", "code"),
    [
        ("", "sm_86", False, "sm_86"),
        ("sm_75 sm_80 sm_90", "sm_86 compute_86", False, "compute_86 sm_86"),
        ("native", "sm_86", False, "sm_86"),
        ("sm_86", "sm_75 sm_86", False, "sm_75 sm_86"),
        ("sm_86", "sm_75 sm_86", True, "sm_86"),
        ("sm_70", "sm_86", True, "sm_86"),
        ("sm_80 sm_90a", "sm_86 sm_90", False, "sm_86 sm_90a"),
        ("sm_90a", "sm_86", False, "sm_90a"),
        ("lto_80", "sm_86", False, "lto_80"),
    ],
)
def test_the_asked_ones_win_unless_a_file_is_for_its_own_chips(own, asked, from_cmake, code):
    assert sorted(settled(set(own.split()), asked.split(), from_cmake=from_cmake)) == code.split()


CODE = st.sets(st.from_regex(r"(sm|compute)_(75|86|90|120)[af]?", fullmatch=True))


@given(CODE, CODE.filter(bool), st.booleans())
def test_settling_twice_changes_nothing_more_and_invents_no_architecture(own, asked, from_cmake):
    once = settled(own, sorted(asked), from_cmake=from_cmake)
    assert once <= own | asked
    assert settled(once, sorted(asked), from_cmake=from_cmake) == once
