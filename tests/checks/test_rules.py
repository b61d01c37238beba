"""Each rule, on a compiled wheel that violates it and on one that does not."""

import re
import struct
import zipfile
from pathlib import Path

import pytest

from gpuwheel.checks.rule import Subject
from gpuwheel.checks.rules import RULES, apply_rules
from gpuwheel.checks.rules.__main__ import reference
from gpuwheel.checks.torch_abi import TorchSymbols
from gpuwheel.checks.wheel import read_wheel
from support.cli import REPOSITORY
from support.wheels import TAG, tagged_wheel, write_wheel

LIB, WINDOWS, MAC = "demo/libf.so", "py3-none-win_amd64", "py3-none-macosx_12_0_arm64"
LOOP = (
    "void f(float *restrict a, float *restrict b)"
    " { for (int i = 0; i < 999; i++) a[i] += b[i] * b[i]; }"
)
CXX_LOOP = LOOP.replace("restrict", "__restrict")
BESIDE = "-Wl,-rpath,$ORIGIN"
MIT = {"demo-1.0.dist-info/LICENSE": b"The ggml authors; GCC Runtime; LLVM; NVIDIA; Vulkan"}


def findings_in(path, **fields):
    return [
        f"{finding['severity']} {finding['rule']}"
        for finding in apply_rules(Subject(read_wheel(path), **fields))
    ]


def test_every_rule_is_tested_and_in_the_reference():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    assert set(re.findall(r'"(?:error|warning) ([a-z-]+)"', tests)) == set(RULES)
    assert (REPOSITORY / "docs/rules.md").read_text() == reference()


async def test_corrupt_archive(elf, tmp_path):
    path = tagged_wheel(tmp_path, {LIB: await elf()})
    assert findings_in(path) == []
    path.write_bytes(path.read_bytes().replace(b".text", b".texT"))
    assert findings_in(path) == ["error corrupt-archive"]
    with (
        zipfile.ZipFile(tagged_wheel(tmp_path, {LIB: await elf()}), "a") as archive,
        pytest.warns(UserWarning, match="Duplicate"),
    ):
        archive.writestr(LIB, await elf())
    assert findings_in(path) == ["error corrupt-archive"]


async def test_identity_and_record(elf, tmp_path):
    files = {LIB: await elf()}
    assert (
        findings_in(write_wheel(tmp_path, files, name=f"demo-1.1-{TAG}.whl"))
        == ["error identity"] * 2
    )
    assert findings_in(write_wheel(tmp_path, files, unrecorded={"demo/a": b""})) == ["error record"]


async def test_too_large(elf, tmp_path):
    path = tagged_wheel(tmp_path, {LIB: await elf(), "demo/weights": bytes(101 << 20)})
    assert findings_in(path) == ["warning too-large"]
    assert findings_in(path, max_size=10**8) == ["error too-large"]
    assert findings_in(path, max_size=10**9) == []


async def test_missing_licence(elf, findings):
    files = {"demo.libs/libgomp-0123abcd.so.1": await elf()}
    assert findings(files) == ["warning missing-licence"]
    assert findings(files | MIT) == []


async def test_corrupt_binary(elf, dll, dylib, findings):
    for name, content, tag in [
        (LIB, await elf(), TAG),
        ("a.dll", await dll(), WINDOWS),
        ("a.dylib", await dylib(), MAC),
    ]:
        assert findings({name: content}, tag) == []
        assert findings({name: content[:100]}, tag) == ["error corrupt-binary"]
        assert findings({"demo/data": content[:100]}, tag) == []


async def test_damaged_binary(elf, findings):
    content = bytearray(await elf())
    address = struct.unpack_from("<Q", content, 32)[0] + 56 + 16  # The second segment's p_vaddr.
    content[address] += 8
    assert findings({LIB: bytes(content)}) == ["error damaged-binary"]


async def test_platform_tag(elf, dylib, findings):
    files = {LIB: await elf()}
    assert findings(files, "py3-none-linux_x86_64") == ["error platform-tag"]
    assert findings(files, "py3-none-manylinux_2_28_aarch64") == ["error platform-tag"]
    assert findings(files, "py3-none-any") == ["warning platform-tag"]
    assert findings(files, asked={"tag": "manylinux_2_34_x86_64"}) == ["error platform-tag"]
    assert findings({"a.so": await dylib()}, "py3-none-macosx_12_0_universal2") == [
        "error platform-tag"
    ]
    assert findings(files | {"demo/for-macs.dylib": await dylib()}) == []


async def test_python_tag(elf, findings):
    files = {"demo/a.cpython-312-x86_64-linux-gnu.so": await elf()}
    assert (
        findings(files)
        == findings(files, "cp312-abi3-manylinux_2_28_x86_64")
        == ["error python-tag"]
    )
    assert findings(files, "cp312-cp312-manylinux_2_28_x86_64") == []


async def test_glibc_version(elf, findings):
    glibc = {
        LIB: await elf(
            code="#include <sys/random.h>\nint f(char *a) { return getrandom(a, 1, 0); }"
        )
    }
    assert findings(glibc) == []
    assert findings(glibc, "py3-none-manylinux2014_x86_64.manylinux_2_28_x86_64") == [
        "error glibc-version"
    ]
    assert findings(glibc, "py3-none-musllinux_1_2_x86_64") == [
        "error glibc-version",
        "error missing-library",
    ]
    cxx = {
        LIB: await elf(
            code='#include <filesystem>\nint f() { return std::filesystem::exists("/"); }'
        )
    }
    assert findings(cxx) == ["error glibc-version"]
    assert findings(cxx, "py3-none-manylinux_2_35_x86_64") == []


async def test_macos_version_and_signature(dylib, findings):
    assert findings({"a.so": await dylib()}, "py3-none-macosx_11_0_arm64") == [
        "error macos-version"
    ]
    assert findings({"a.so": await dylib("-Wl,-no_adhoc_codesign")}, MAC) == [
        "error unsigned-binary"
    ]


async def test_a_metal_wheel_has_to_ask_the_driver_for_kernels(dylib, findings):
    asked = {"backends": [{"backend": "metal", "architectures": [], "runtimes": []}]}
    selector = await dylib(code='const char *f() { return "newLibraryWithSource:options:error:"; }')
    assert findings({"a.so": selector}, MAC, asked=asked) == []
    assert findings({"a.so": await dylib()}, MAC, asked=asked) == ["error no-device-code"]


async def test_cpu_level(elf, dll, dylib, findings):
    avx2, avx512 = [
        await elf("-O3", f"-march=x86-64-v{level}", "-mprefer-vector-width=512", code=CXX_LOOP)
        for level in (3, 4)
    ]
    assert findings({LIB: avx2}) == ["warning cpu-level"]
    assert findings({LIB: avx512}) == ["error cpu-level"]
    assert findings(
        {"a.dll": await dll("-mavx2", f"int _fltused; __declspec(dllexport) {LOOP}")}, WINDOWS
    ) == ["warning cpu-level"]
    assert findings({LIB: avx2}, asked={"cpu": "avx"}) == ["error cpu-level"]
    assert findings({LIB: avx2}, asked={"cpu": "avx2"}) == ["warning cpu-level"]
    assert findings({LIB: avx512}, asked={"cpu": "avx512"}) == ["warning cpu-level"]


async def test_code_behind_run_time_dispatch_is_allowed(elf, findings):
    clones = f'__attribute__((target_clones("default", "avx2", "avx512f"))) {CXX_LOOP}'
    plain, avx2 = await elf("-O3", code=CXX_LOOP), await elf("-O3", "-mavx2", code=CXX_LOOP)
    assert findings({LIB: await elf("-O3", "-s", code=clones)}) == []
    assert findings({LIB: plain, "demo/libf_avx2.so": avx2}) == []
    variants = {"demo/libggml-cpu-alderlake.so": avx2} | MIT
    assert findings(variants) == ["warning cpu-level"]
    assert findings(variants | {"demo/libggml-cpu-x64.so": plain}) == []


async def test_slow_cpu_code(elf, findings):
    plain = {"demo/libggml-cpu.so": await elf("-O3", code=CXX_LOOP)} | MIT
    both = plain | {
        "demo/libggml-cpu-haswell.so": await elf("-O3", "-march=haswell", code=CXX_LOOP)
    }
    assert findings(plain) == findings(plain, asked={"cpu": "basic"}) == []
    assert findings(plain, asked={"cpu": None}) == ["warning slow-cpu-code"]
    for level in ("avx", "avx2", "dispatch"):
        assert findings(plain, asked={"cpu": level}) == ["error slow-cpu-code"]
        assert findings(both, asked={"cpu": level}) == []
    assert findings(both, asked={"cpu": "avx512"}) == ["error slow-cpu-code"]


async def test_a_runtime_must_be_declared_and_reachable(elf, findings):
    needs, runtime = (
        ["libcudart.so.12", "libcuda.so.1"],
        "Requires-Dist: nvidia-cuda-runtime-cu12\n",
    )
    bare, with_rpath = (
        {LIB: await elf(needs=needs)},
        {LIB: await elf("-Wl,-rpath,$ORIGIN/../nvidia/cuda_runtime/lib", needs=needs)},
    )
    assert findings(with_rpath) == findings(bare, metadata=runtime) == ["error missing-library"]
    assert findings(with_rpath, metadata=runtime.replace("12", "11")) == ["error missing-library"]
    optional = "Requires-Dist: torch; extra == 'convert'\n"
    assert findings(bare, metadata=optional) == ["error missing-library"]
    assert findings(with_rpath, metadata="Requires-Dist: nvidia-curand-cu12\n") == [
        "error missing-library"
    ]
    assert (
        findings(with_rpath, metadata=runtime)
        == findings(bare, metadata="Requires-External: libcudart.so.12\n")
        == []
    )
    assert findings(bare | {"demo/__init__.py": b"ctypes.CDLL(cudart)"}, metadata=runtime) == []


async def test_a_missing_library_on_windows_and_macos(dll, dylib, findings):
    user = {"demo/a.pyd": await dll(needs="Other.dll")}
    assert (
        findings(user, WINDOWS)
        == findings(user | {"libs/other.dll": await dll()}, WINDOWS)
        == ["error missing-library"]
    )
    assert findings(user | {"demo/other.dll": await dll()}, WINDOWS) == []
    assert (
        findings(
            {"a.pyd": await dll(needs="nvcuda.dll"), "b.pyd": await dll(needs="KERNEL32.dll")},
            WINDOWS,
        )
        == []
    )
    other = {"libo.dylib": await dylib("-install_name @rpath/libo.dylib")}
    user = {"a.so": await dylib("libo.dylib -Wl,-rpath,@loader_path", beside=other)}
    assert findings(user, MAC) == ["error missing-library"]
    assert findings(user | other, MAC) == []


async def test_bundled_driver(elf, findings):
    for name in ("libcuda-0123abcd.so.1", "libvulkan.so.1"):
        files = {LIB: await elf(BESIDE, needs=[name]), f"demo/{name}": await elf(soname=name)}
        assert findings(files | MIT) == ["error bundled-driver"]
    assert findings({LIB: await elf(needs=["libvulkan.so.1"])}) == []


async def test_only_an_opencl_loader_for_every_vendor_may_be_bundled(elf, findings):
    name = "libOpenCL-0123abcd.so.1"
    driver = 'extern "C" { void clBuildProgram() {} void clIcdGetPlatformIDsKHR() {} }'
    loader = f'{driver} const char *variable = "OCL_ICD_VENDORS";'
    user = {LIB: await elf(BESIDE, needs=[name]), "demo-1.0.dist-info/LICENSE": b"OpenCL"}
    assert findings(user | {f"demo/{name}": await elf(code=loader, soname=name)}) == []
    assert findings(user | {f"demo/{name}": await elf(code=driver, soname=name)}) == [
        "error bundled-driver"
    ]


async def test_two_openmp(elf, findings):
    names = ["libgomp-0123abcd.so.1", "libiomp5.so"]
    files = {f"demo/{name}": await elf(soname=name) for name in names} | MIT
    one, other = [await elf(BESIDE, needs=[name]) for name in names]
    assert findings(files | {LIB: await elf(BESIDE, needs=names)}) == ["error two-openmp"]
    assert findings(files | {LIB: one, "demo/b.so": other}) == ["warning two-openmp"]
    assert findings(files | {LIB: one}) == []


@pytest.mark.parametrize(
    ("name", "expected"), [("libggml.so.0", ["warning library-clash"]), ("libggml.demo.so", [])]
)
async def test_library_clash(elf, findings, name, expected):
    files = {LIB: await elf(BESIDE, needs=[name]), f"demo/{name}": await elf(soname=name)}
    assert findings(files | MIT) == expected


async def test_old_msvc_runtime(dll, findings):
    name = "msvcp140-0123abcd.dll"
    user = bytearray(await dll(needs=name))
    assert findings({"a.pyd": bytes(user), name: await dll()}, WINDOWS) == []
    user[user.index(b"PE\0\0") + 27] = 44  # The linker's minor version.
    assert findings({"a.pyd": bytes(user), name: await dll()}, WINDOWS) == [
        "warning old-msvc-runtime"
    ]


async def test_framework_abi(elf, findings):
    files = {
        LIB: await elf(
            code="namespace c10 { int g(); } int f() { return c10::g(); }", needs=["libc10.so"]
        )
    }
    assert findings(files, metadata="Requires-Dist: torch>=2.4\n") == ["warning framework-abi"]
    pinned = "Requires-Dist: torch==2.9.*\n"
    assert findings(files, metadata=pinned, version="1.0+torch2.9") == []
    assert findings(files, metadata=pinned, version="1.0+torch2.8") == ["error framework-abi"]


async def test_a_build_that_excludes_torch_has_the_same_findings(elf, tmp_path):
    code = "namespace at { struct T { int g() const; }; } int f(at::T t) { return t.g(); }"
    files = {LIB: await elf(code=code, needs=["libc10.so"])}
    path = tagged_wheel(tmp_path, files, metadata="Requires-Dist: torch>=2.4\n")
    assert findings_in(path) == ["warning framework-abi"]
    assert findings_in(path, asked={}, outside=["libc10.so"]) == ["warning framework-abi"]


async def test_a_binary_on_torchs_stable_abi_is_tied_to_no_release(elf, findings):
    code = 'extern "C" int aoti_torch_x(); namespace c10 { int g() { return aoti_torch_x(); } }'
    files = {LIB: await elf(code=code, needs=["libc10.so"])}
    assert findings(files, metadata="Requires-Dist: torch>=2.10\n") == []


@pytest.mark.parametrize(
    ("requirement", "is_found"),
    [
        ("demo-core==1.0", True),
        ("Demo_Core>=1", True),
        ("engine==1.0", True),
        ("demo-cpu==1.0; extra == 'cpu' and sys_platform == 'linux'", True),
        ("demo-metal==1.0; platform_system == 'Darwin'", False),
        ("demo-docs; extra == 'cpu'", False),
        ("numpy==2.0", False),
    ],
)
async def test_a_split_project_may_have_a_library_in_its_other_part(
    elf, findings, requirement, is_found
):
    files = {LIB: await elf("-Wl,-rpath,$ORIGIN/lib", needs=["libkernels.so"])}
    metadata = f"Provides-Extra: cpu\nRequires-Dist: {requirement}\n"
    assert findings(files, metadata=metadata) == ([] if is_found else ["error missing-library"])


async def test_the_other_part_has_no_library_off_the_search_path_or_of_a_vendor(elf, findings):
    for library in (
        await elf(needs=["libkernels.so"]),
        await elf(BESIDE, needs=["libcudart.so.12"]),
    ):
        found = findings({LIB: library}, metadata="Requires-Dist: demo-core==1.0\n")
        assert found == ["error missing-library"]


async def test_builder_path(elf, dylib, findings):
    assert findings({LIB: await elf("-Wl,-rpath,/project/build")}) == ["error builder-path"]
    assert findings({"a.so": await dylib("-Wl,-rpath,/opt/homebrew/lib")}, MAC) == [
        "warning builder-path"
    ]


@pytest.mark.parametrize(
    ("folder", "needs", "expected"),
    [
        ("/opt/rocm/lib:/opt/rocm/core/lib:/opt/rocm/core-7.14/lib", ["libamdhip64.so.7"], []),
        ("/opt/rocm/lib", [], ["error builder-path"]),
        ("/opt/rocm-6.4.1/lib", ["libamdhip64.so.7"], ["error builder-path"]),
    ],
)
async def test_only_a_binary_that_needs_rocm_may_search_its_folders(
    elf, findings, folder, needs, expected
):
    files = {LIB: await elf(f"-Wl,-rpath,{folder}", needs=needs)}
    assert findings(files, asked={}, metadata="Requires-External: libamdhip64.so.7\n") == expected


async def test_no_device_code(elf, cuda, findings):
    plain = {LIB: await elf()}
    assert (
        findings(plain, version="1.0+cu124")
        == findings(plain, name="demo_vulkan")
        == ["error no-device-code"]
    )
    assert "error no-device-code" not in findings({LIB: await cuda()}, version="1.0+cu124")
    nvrtc = await elf(code='const char *f() { return "nvrtcCompileProgram"; }')
    assert findings({LIB: nvrtc}, version="1.0+cu124") == []


async def test_plugin_not_loaded(elf, findings):
    plugin, files = (
        await elf(code='extern "C" void ggml_backend_init() {}'),
        {"demo/lib/libggml.so": await elf()} | MIT,
    )
    assert findings(files | {"bin/libggml-cpu.so": plugin}) == ["error plugin-not-loaded"]
    assert findings(files | {"demo/lib/libggml-cpu.so": plugin}) == []


async def test_gpu_coverage_and_ptx(cuda, findings):
    assert findings({LIB: await cuda("-gencode=arch=compute_86,code=sm_86")}) == [
        "warning card-not-covered"
    ]
    assert findings({LIB: await cuda()}) == ["warning ptx-driver"]
    assert findings({LIB: await cuda("-arch=sm_90")}) == []


async def test_architectures(cuda, findings):
    def asking(*names):
        return {"backends": [{"backend": "cuda", "architectures": names, "runtimes": []}]}

    files = {LIB: await cuda()}
    always = "warning ptx-driver"
    assert findings(files, asked=asking("sm_75", "compute_75")) == [always]
    assert findings(files, asked=asking("sm_75")) == [always, "warning architectures"]
    assert findings(files, asked=asking("sm_75", "sm_86")) == ["error architectures", always]


async def test_link_mode(elf, findings):
    files = {"demo/libggml.so": await elf()} | MIT
    assert findings(files, asked={"link": "static"}) == ["warning link-mode"]
    assert findings(files, asked={}) == []


async def test_duplicate_library(elf, findings):
    files = dict.fromkeys([LIB, f"{LIB}.1"], await elf(soname="libf.so.1"))
    assert findings(files) == ["warning duplicate-library"]
    assert findings(files, asked={}) == ["error duplicate-library"]


async def test_debug_sections(elf, findings):
    assert findings({LIB: await elf("-g")}) == ["warning debug-sections"]


async def test_development_files(elf, findings):
    files = {LIB: await elf(), "demo/include/f.h": b"int f();", "demo/lib/libf.a": b"!<arch>\n"}
    assert findings(files) == ["warning development-files"]
    assert findings(files | {"demo/__init__.py": b"def get_include(): ..."}) == []


async def test_uncompressed_device_code(cuda, findings):
    table = "__device__ int table[400000] = {1};"
    assert findings({LIB: await cuda("-arch=sm_90", table)}) == ["warning uncompressed-device-code"]
    assert findings({LIB: await cuda("-arch=sm_90 -Xfatbin=-compress-all", table)}) == []


async def test_torch_symbols(elf, tmp_path):
    code = 'extern "C" int aoti_torch_new(); int f() { return aoti_torch_new(); }'
    library = await elf(code=code, needs=["libtorch_cpu.so"])
    path = tagged_wheel(tmp_path, {LIB: library}, metadata="Requires-Dist: torch>=2.10\n")

    def beside(libraries):
        return findings_in(path, torches=[TorchSymbols("2.10.0", libraries)])

    assert beside({"libtorch_cpu.so": frozenset({"aoti_torch_new"})}) == []
    assert beside({"libtorch_cpu.so": frozenset({"aoti_torch_old"})}) == ["error torch-symbols"]
    assert beside({"libc10.so": frozenset({"aoti_torch_new"})}) == ["error torch-symbols"]
