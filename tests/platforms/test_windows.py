"""Windows wheels, cross-built with MinGW-w64 and run by a Windows Python under Wine."""

import re
import shutil
import zipfile

import pefile
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpuwheel.programs.repair.windows.private_names import forwarder
from gpuwheel.programs.repair.windows.search import _at_start
from gpuwheel.programs.smoke.windows.stubs import driver_with_no_device
from support.cli import PROJECTS, replace_in
from support.engines import ISOLATING_ENGINES
from support.wine import wine_python

WINDOWS = ("--platform", "windows")


def test_a_vulkan_wheel_computes_under_wine_and_can_be_tested_again_with_no_record(cli, saxpy):
    built = cli.build(saxpy, "-b", "vulkan", *WINDOWS)
    assert built.wheel.name == "saxpy-1.2.3+vulkan-py3-none-win_amd64.whl"
    floor, device = built.record["wheels"][0]["smoke"]
    assert floor["result"] == "computed"
    assert floor["libc"].startswith("Wine")
    assert device["result"] == "not run"
    assert floor["device"].startswith("llvmpipe")
    dlls = [re.sub("-[0-9a-f]{32}", "", name) for name in built.names() if name.endswith(".dll")]
    assert sorted(dlls) == [
        "saxpy.libs/libgcc_s_seh-1.dll",
        "saxpy.libs/libstdc++-6.dll",
        "saxpy/lib/lengths.dll",
        "saxpy/lib/saxpy.dll",
    ]
    assert built.record["wheels"][0]["needs"] == ["vulkan-1.dll"]
    assert built.record["wheels"][0]["findings"] == []
    cli.cwd = saxpy
    result = cli.run("smoke", shutil.copy(built.wheel, saxpy.parent), "--python", "3.10")
    assert "computed on llvmpipe" in result.stdout, result.stderr


@pytest.mark.parametrize("engine_name", ISOLATING_ENGINES[1:])
def test_every_engine_gives_the_same_windows_wheel(cli, saxpy, engine_name):
    ours, theirs = (
        cli.build(saxpy, "-b", "vulkan", *WINDOWS, "--engine", name)
        for name in ("local", engine_name)
    )
    assert ours.record["wheels"][0]["sha256"] == theirs.record["wheels"][0]["sha256"]
    assert theirs.floor["result"] == "computed"


def test_an_extension_gets_its_dependencys_dll_and_windows_requirements(cli, tmp_path):
    project = shutil.copytree(PROJECTS / "layered", tmp_path / "layered")
    # Here the library is shared, and has its kernel inside.
    replace_in(project / "vendor/engine/CMakeLists.txt", "(BUILD_SHARED_LIBS)", "(FALSE)")
    replace_in(
        project / "vendor/engine/CMakeLists.txt", "lib PUBLIC", "lib RUNTIME DESTINATION bin PUBLIC"
    )
    replace_in(
        project / "pyproject.toml", "when.dynamic.", "smoke.requires = 'tqdm'\nwhen.linux.dynamic."
    )
    built = cli.build(project, "-b", "cpu", "--link", "dynamic", "--python", "3.12", *WINDOWS)
    assert built.floor["result"] == "computed"
    assert "layered/_native.pyd" in built.names()
    (bundled,) = (name for name in built.names() if name.startswith("layered.libs/engine-"))
    assert bundled in built.read("layered_cpu-0.4.0.dist-info/sboms/gpuwheel.cdx.json").decode()
    fetched = built.record["requirements"]["smoke requirements 3.12"]
    assert [wheel["name"].partition("-")[0] for wheel in fetched] == ["colorama", "tqdm"]


@pytest.mark.slow
def test_numpy_works_under_wine_and_python_finds_processors(cli, saxpy):
    replace_in(
        saxpy / "pyproject.toml", "smoke.command", "smoke.requires = 'numpy>=2'\nsmoke.command"
    )
    uses = "import multiprocessing, numpy\nassert numpy.ones(multiprocessing.cpu_count()).sum()\n"
    (saxpy / "smoke.py").write_text((saxpy / "smoke.py").read_text() + uses)
    assert cli.build(saxpy, "-b", "cpu", *WINDOWS).floor["result"] == "computed"


def test_a_wrong_answer_under_wine_leaves_no_wheel(cli, saxpy):
    replace_in(saxpy / "smoke.py", "2 * i + 0.5", "3 * i")
    result = cli.run("build", saxpy, "-b", "vulkan", *WINDOWS)
    assert result.returncode == 1
    assert "wrong answer" in result.stderr
    assert not list(cli.cwd.glob("dist/*.whl"))


def test_setuptools_extensions_are_rejected_with_the_reason(cli):
    result = cli.run("build", PROJECTS / "extension", *WINDOWS)
    assert result.returncode == 1, result.stderr
    assert "CMake's FindPython" in result.stderr


@pytest.mark.slow
def test_ggmls_plugins_are_found_beside_its_dll(cli, tinyggml):
    built = cli.build(tinyggml, "-b", "cpu", *WINDOWS)
    assert "tinyggml/lib/ggml-cpu.dll" in built.names()
    assert built.floor["detail"].startswith("ggml computes a matrix-vector product, a quantised")


@pytest.mark.slow
@pytest.mark.timeout(3600)
async def test_two_ggml_wheels_share_a_process_but_no_dll(cli, tinyggml, cache, tmp_path):
    other = shutil.copytree(tinyggml, tmp_path / "other")
    (other / "tinyggml").rename(other / "otherggml")
    for name in ("CMakeLists.txt", "pyproject.toml"):
        replace_in(other / name, "tinyggml", "otherggml")
    python = await wine_python(cache, tmp_path / "another machine")
    for project in (tinyggml, other):
        with zipfile.ZipFile(cli.build(project, "-b", "cpu", *WINDOWS).wheel) as archive:
            archive.extractall(python.cwd)
    code = "import tinyggml as a, otherggml as b\nfor first in a, b:\n"
    code += "    first.tiny_init(); print(a.backend_count(), b.backend_count())"
    done = python.run("-c", code)
    assert done.stdout.split() == ["1", "0", "1", "1"], done.stderr


def test_a_forwarder_has_the_exports_of_the_dll_that_it_imports():
    with pefile.PE(data=forwarder("ggml.dll", "ggml_demo.dll", ["ggml_init", "ggml_add"])) as dll:
        exported = {own.name: own.forwarder for own in dll.DIRECTORY_ENTRY_EXPORT.symbols}
        assert [entry.dll for entry in dll.DIRECTORY_ENTRY_IMPORT] == [b"ggml_demo.dll"]
    assert exported == {b"ggml_add": b"ggml_demo.ggml_add", b"ggml_init": b"ggml_demo.ggml_init"}


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_ggml_python_computes_on_vulkan_under_wine(cli):
    floor = cli.build("ggml-python==0.0.45", "-b", "vulkan", *WINDOWS).floor
    assert floor["result"] == "computed"
    assert floor["device_kind"] == "software"


@given(
    st.sampled_from(["", "# coding: latin-1\n", "#!python\n# A comment"]),
    st.sampled_from(["", '\n"""One.\n\nTwo \xe9."""', "\n'One.'; x = 1"]),
    st.sampled_from(["", "\nfrom __future__ import (\n    annotations,\n)"]),
    st.sampled_from(["", "\n", "\ny = found\n"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_package_looks_for_its_dlls_before_its_own_code_runs(head, text, future, rest, end):
    assume(not (future and ";" in text))
    encoding = "latin-1" if "latin" in head else "utf-8"
    source = f"{head}{text}{future}{rest}".replace("\n", end).encode(encoding)
    before, after = {"found": 1}, {}
    exec(source, before)
    exec(_at_start(source, "found = 1"), after)
    assert after == before


@settings(max_examples=15)
@given(st.sets(st.text("cuMemAlloc_v2", min_size=1, max_size=90), max_size=200))
def test_the_stub_driver_exports_what_is_asked_for(functions):
    with pefile.PE(data=driver_with_no_device("nvcuda.dll", functions)) as dll:
        names = [symbol.name.decode() for symbol in dll.DIRECTORY_ENTRY_EXPORT.symbols]
    assert names == sorted({"cuInit", "cuGetErrorName", "cuGetErrorString", *functions})
