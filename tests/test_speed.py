"""What makes builds quick, and what explains them. No test here is timed."""

import io
import json
import re
import shutil
import zipfile

import pytest
from benchmarks import ours
from benchmarks.report import chart, table
from hypothesis import given, settings
from hypothesis import strategies as st

from driving import replace_in
from gpuwheel.engines import stamps
from gpuwheel.engines.store import Store
from gpuwheel.programs import zipping


def stages(cli, *arguments):
    (forecasts,) = json.loads(cli.run("plan", *arguments, "--json").stdout)["forecasts"]
    return {each["stage"]: f"{each['outcome']} {each['reason']}".strip() for each in forecasts}


def test_the_plan_names_what_has_changed_and_the_trace_has_each_compile(cli, saxpy, cold_cache):
    replace_in(saxpy / "src/cpu.cpp", "the CPU", f"the CPU of {saxpy.parent.name}")
    cli.build(saxpy, "-b", "cpu", "--trace", saxpy / "my traces/first.json")
    trace = json.loads((saxpy / "my traces/first.json").read_bytes())
    spans = {
        (e["cat"], e["name"]): (e["ts"], e["ts"] + e["dur"])
        for e in trace["traceEvents"]
        if "ts" in e
    }
    step, unit = spans["steps", "wheel 3.12"], spans["ninja", "CMakeFiles/saxpy.dir/src/cpu.cpp.o"]
    assert step[0] < unit[0] < unit[1] <= step[1]
    assert len(trace["slowest"]) == sum(kind == "ninja" for kind, _ in spans)

    assert set(stages(cli, saxpy, "-b", "cpu").values()) == {"cached"}
    replace_in(saxpy / "src/cpu.cpp", "CPU", "processor")
    assert stages(cli, saxpy, "-b", "cpu", "-D", "SAXPY_OPENMP=ON") == {
        "toolchain": "cached",
        "wheel": "runs changed: src/cpu.cpp, SAXPY_OPENMP",
        "repair": "depends wheel",
        "check": "depends repair",
        "smoke": "depends repair",
    }
    empty = cold_cache(toolchains=False)
    shown = cli.run("plan", saxpy, "-b", "cpu", GPUWHEEL_CACHE_DIR=empty).stdout
    assert re.search(r"toolchain +runs \(system is not installed\)\n +wheel +depends on", shown)
    assert not (empty / "v1/environments").exists()


def test_a_trace_that_cannot_be_written_is_refused_before_the_build(cli, saxpy):
    result = cli.run("build", saxpy, "-b", "cpu", "--trace", saxpy)
    assert (result.returncode, "is a folder" in result.stderr) == (2, True)


def test_a_file_that_has_not_changed_is_not_read_again(tmp_path, monkeypatch):
    store, read = Store(tmp_path / "cache"), []
    monkeypatch.setattr(stamps, "_SETTLED", 0)
    monkeypatch.setattr(
        store, "add_path", lambda p: read.append(p.name) or Store.add_path(store, p)
    )
    for name in "ab":
        (tmp_path / name).write_text("1")
    first = stamps.add_folder(store, tmp_path, "ab")
    (tmp_path / "b").write_text("22")
    second = stamps.add_folder(store, tmp_path, "ab")
    assert (read, second["a"], second["b"].size) == (["a", "b", "b"], first["a"], 2)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.binary(max_size=40), st.integers(0, 4000)), max_size=4))
def test_a_zip_in_pieces_reads_back_and_is_the_same_on_any_number_of_cores(tmp_path_factory, parts):
    files = [(f"ü/{n}", piece * times, bool(n % 2)) for n, (piece, times) in enumerate(parts)]
    path, written = tmp_path_factory.getbasetemp() / "pieces.zip", set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipping, "_PIECE", 4000)
        for cores in "13":
            patch.setenv("GPUWHEEL_JOBS", cores)
            zipping.write_zip(path, files, zipfile.ZIP_DEFLATED)
            written.add(path.read_bytes())
    (content,) = written
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        assert [
            (m.filename, archive.read(m), bool(m.external_attr >> 16 & 1)) for m in members
        ] == files


@pytest.mark.parametrize("read_by_a_script", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_library_that_only_repair_would_see_is_not_compiled(
    cli, tinyggml, tinyggml_build, tmp_path, read_by_a_script
):
    project = shutil.copytree(tinyggml, tmp_path / "tinyggml")
    (project / "src/unshipped.c").write_text("#error It was compiled.\n")
    with (project / "CMakeLists.txt").open("a") as file:
        file.write("add_library(unshipped SHARED src/unshipped.c)\n")
        file.write("install(TARGETS unshipped LIBRARY)\n")
        file.write('install(CODE "message(anything)")\n' * read_by_a_script)
    result = cli.run("build", project, "-b", "cpu")
    assert (result.returncode, "It was compiled" in result.stderr) == (
        read_by_a_script,
        read_by_a_script,
    ), result.stderr


@pytest.mark.slow
def test_one_more_cuda_architecture_compiles_only_that_one(tmp_path):
    assert ours.one_more_architecture(None, tmp_path) == {"compiled again": 0}


def test_the_benchmark_says_what_it_has_not_measured():
    figures = {"gpuwheel": {"cold": 60.0, "python": 2.0}, "ccache": {"python": 30.0}}
    assert "| 2.0s | `ccache` 30.0s (15.00 times ours) |" in table(figures)
    assert "| 1m 00s | `floor` not measured;" in table(figures)
    assert chart(figures).count("<rect x=") == 2
