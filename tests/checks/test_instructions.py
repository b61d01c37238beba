"""The CPU level of binaries in which only a part of the code tells it."""

import pytest

LOOP = """(float *__restrict a, float *__restrict b) {
    if (!a) { fail(%s); return; }
    for (int i = 0; i < 999; i++) a[i] += b[i] * b[i];
}
"""
FAIL = """
int _fltused;
void (*volatile fail)(const char *file);
"""
CPUID = 'void asks(void) { __asm__("mov $1, %eax; cpuid"); }'


def with_ggml(target):
    """Return functions that assert as ggml's do, beside plain ones and one that runs cpuid."""
    asserting = LOOP % '"/src/ggml-cpu/ops.cpp"'
    own = (f'__attribute__((target("{target}"))) void op{at}{asserting}' for at in range(400))
    plain = (f"void plain{at}{LOOP % 0}" for at in range(10))
    return "".join([FAIL, *own, CPUID, *plain])


async def test_two_bytes_of_an_address_are_not_taken_for_cpuid(elf, findings):
    call = 'void g() { asm(".fill 64, 1, 0x90; .byte 0xe8, 0x0f, 0xa2, 0, 0"); }'
    library = await elf("-O3", "-march=haswell", code=f"{FAIL}void f{LOOP % 0}{call}")
    assert findings({"demo/libf.so": library}) == ["warning cpu-level"]


@pytest.mark.parametrize("system", ["linux", "windows", "macos"])
async def test_a_ggml_that_is_linked_in_has_its_own_level(system, elf, dll, dylib, findings):
    async def compiled(code):
        if system == "linux":
            return ({"demo/libf.so": await elf("-O3", "-s", code=code)},)
        if system == "windows":
            return {"a.dll": await dll("-Wl,/opt:noref,/opt:noicf", code)}, "py3-none-win_amd64"
        library = await dylib("-O2", "x86_64-apple-macos12", code=code)
        return {"a.so": library}, "py3-none-macosx_12_0_x86_64"

    fast, slow = await compiled(with_ggml("avx2,fma")), await compiled(with_ggml("sse2"))
    assert findings(*fast, asked={"cpu": "avx2"}) == ["warning cpu-level"]
    assert findings(*fast, asked={"cpu": "basic"}) == ["error cpu-level"]
    assert findings(*slow, asked={"cpu": "avx2"}) == ["error slow-cpu-code"]
    assert findings(*slow, asked={"cpu": "basic"}) == []


async def test_another_library_may_be_the_one_that_asks_the_processor(elf, findings):
    fast = f'__attribute__((target("avx512f"))) void fast{LOOP % 0}'
    asks = 'extern "C" int av_get_cpu_flags(); int asks() { return av_get_cpu_flags(); }'
    library = await elf("-O3", code=f"{FAIL}{fast}void plain{LOOP % 0}{asks}")
    assert findings({"demo/libf.so": library}) == []
