"""What makes builds quick, and what explains them. No test here is timed."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import anyio
import pytest
from benchmarks import ours
from benchmarks.report import chart, table
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwheel.engines import stat_cache
from gpuwheel.engines.caches import sizes, usage
from gpuwheel.engines.store import Store, entry_of
from gpuwheel.errors import GpuwheelError
from gpuwheel.programs import memos
from gpuwheel.programs.repair import zipping
from gpuwheel.runner.runner import Runner
from support.cli import replace_in, write_files
from support.context import context_of


def stages(cli, *arguments):
    (forecasts,) = json.loads(cli.run("plan", *arguments, "--json").stdout)["forecasts"]
    return {stage["stage"]: f"{stage['outcome']} {stage['reason']}".strip() for stage in forecasts}


def test_the_plan_names_what_has_changed_and_the_trace_has_each_compile(cli, saxpy, cold_cache):
    replace_in(saxpy / "src/cpu.cpp", "the CPU", f"the CPU of {saxpy.parent.name}")
    cli.build(saxpy, "-b", "cpu", "--trace", saxpy / "my traces/first.json")
    trace = json.loads((saxpy / "my traces/first.json").read_bytes())
    spans = {
        (event["cat"], event["name"]): (event["ts"], event["ts"] + event["dur"])
        for event in trace["traceEvents"]
        if "ts" in event
    }
    step, unit = spans["steps", "wheel 3.12"], spans["ninja", "CMakeFiles/saxpy.dir/src/cpu.cpp.o"]
    assert step[0] < unit[0] < unit[1] <= step[1]
    assert len(trace["slowest"]) == sum(kind == "ninja" for kind, _ in spans)

    unchanged = stages(cli, saxpy, "-b", "cpu")
    assert unchanged.pop("smoke") == "runs the device test is never cached"
    assert set(unchanged.values()) == {"cached"}
    replace_in(saxpy / "src/cpu.cpp", "CPU", "processor")
    assert stages(cli, saxpy, "-b", "cpu", "-D", "SAXPY_OPENMP=ON") == {
        "toolchain": "cached",
        "wheel": "runs changed: src/cpu.cpp, SAXPY_OPENMP",
        "repair": "depends wheel",
        "check": "depends repair",
        "smoke": "runs the device test is never cached",
    }
    empty = cold_cache(toolchains=False)
    shown = cli.run("plan", saxpy, "-b", "cpu", GPUWHEEL_CACHE_DIR=empty).stdout
    assert re.search(r"toolchain +runs \(system is not installed\)\n +wheel +depends on", shown)
    assert not (empty / "v1/environments").exists()


def test_a_trace_that_cannot_be_written_is_refused_before_the_build(cli, saxpy):
    result = cli.run("build", saxpy, "-b", "cpu", "--trace", saxpy)
    assert result.returncode == 2
    assert "is a folder" in result.stderr


def test_a_file_that_has_not_changed_is_not_read_again(tmp_path, monkeypatch):
    store, read = Store(tmp_path / "cache"), []
    monkeypatch.setattr(stat_cache, "_SETTLED", 0)
    monkeypatch.setattr(
        store, "add_path", lambda p: read.append(p.name) or Store.add_path(store, p)
    )
    for name in "ab":
        (tmp_path / name).write_text("1")
    first = stat_cache.add_folder(store, tmp_path, "ab")
    (tmp_path / "b").write_text("22")
    # The smoke test's files are a few of the same folder.
    assert stat_cache.add_folder(store, tmp_path, "b")["b"].size == 2
    second = stat_cache.add_folder(store, tmp_path, "ab")
    assert read == ["a", "b", "b"]
    assert second["a"] == first["a"]
    assert second["b"].size == 2


@pytest.mark.parametrize("pruned", [True, False])
def test_the_lost_copy_of_an_unchanged_file_is_made_again(tmp_path, monkeypatch, pruned):
    store = Store(tmp_path / "cache")
    monkeypatch.setattr(stat_cache, "_SETTLED", 0)
    write_files(tmp_path, {"a": "1", "b": "2"})
    files = stat_cache.add_folder(store, tmp_path, "ab")
    for entry in files.values():
        store.blob(entry).unlink()
    if pruned:
        store.note_pruning()
    for name in "ab":  # Reading a part of the folder must not vouch for the rest.
        stat_cache.add_folder(store, tmp_path, name, mend=not pruned)
        assert store.has(files[name])


def test_a_toolchain_is_measured_once_until_it_is_installed_again(tmp_path, monkeypatch):
    store = Store(tmp_path)
    files = {"environments/a/conda-meta/inventory": "", "packages/b/file": "12345"}
    write_files(store.root, files)
    (store.root / "environments/a/same").hardlink_to(store.root / "packages/b/file")
    first = usage.measure(store)
    assert first.total == sum(store.root.joinpath(name).stat().st_size for name in files)
    with monkeypatch.context() as patch:
        patch.setattr(
            sizes,
            "_below",
            lambda folder: pytest.fail(folder) if "/environments/" in folder else (),
        )
        assert usage.measure(store) == first
    (memo,) = (store.root / sizes.REMEMBERED).iterdir()
    memo.write_bytes(memo.read_bytes()[:-24])
    assert usage.measure(store) == first
    shutil.rmtree(store.root / "environments/a")
    write_files(store.root, files | {"environments/a/more": "1"})
    assert usage.measure(store).total > first.total


def test_a_command_imports_only_its_own_code():
    code = "import sys, gpuwheel.cli.app, gpuwheel.cli.caches; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gpuwheel.commands.cache" in imported
    assert {"gpuwheel.api", "gpuwheel.config.schema"}.isdisjoint(imported)


@pytest.fixture
def memo_folder(tmp_path, monkeypatch):
    write_files(tmp_path, {"program/a.py": "1", "tools/conda-meta/zlib-1.json": ""})
    (tmp_path / "memos").mkdir()
    for name in ("program", "tools", "memos"):
        monkeypatch.setenv(f"GPUWHEEL_MOUNT_{name.upper()}", str(tmp_path / name))
    memos._code.cache_clear()
    return tmp_path / "memos"


@pytest.mark.parametrize("changed", ["program/a.py", "tools/conda-meta/zlib-2.json", "the memo"])
def test_a_memo_serves_only_the_same_bytes_code_and_packages(memo_folder, changed):
    assert memos.remembered(b"file", lambda: b"first") == b"first"
    (memo,) = memo_folder.iterdir()
    assert memos.remembered(b"file", lambda: b"second") == b"first"
    assert memos.remembered(b"another", lambda: b"second") == b"second"
    if changed == "the memo":
        memo.write_bytes(memo.read_bytes()[:-1])
    else:
        write_files(memo_folder.parent, {changed: "2"})
    memos._code.cache_clear()
    assert memos.remembered(b"file", lambda: b"third") == b"third"


def test_the_memos_that_went_unused_the_longest_make_room(memo_folder, monkeypatch):
    for subject in (b"a", b"b"):
        memos.remembered(subject, lambda: bytes(100))
    for path in memo_folder.iterdir():
        os.utime(path, (0, 0))
    memos.remembered(b"a", bytes)
    monkeypatch.setattr(memos, "MOST_BYTES", 200)
    memos.trim()
    assert [len(memos.remembered(subject, bytes)) for subject in (b"a", b"b")] == [100, 0]


def test_a_library_is_compressed_once_and_gives_the_same_zip(memo_folder, monkeypatch):
    files = [("lib.so", bytes(range(256)) * 1000, True)]
    zipping.write_zip(first := memo_folder.with_name("1.zip"), files, zipfile.ZIP_DEFLATED)
    monkeypatch.setattr(zipping, "_deflated", lambda *_: pytest.fail("compressed again"))
    zipping.write_zip(second := memo_folder.with_name("2.zip"), files, zipfile.ZIP_DEFLATED)
    assert first.read_bytes() == second.read_bytes()


def test_libdeflate_packs_smaller_and_an_old_records_tools_keep_zlib(tmp_path, monkeypatch):
    content = Path(sys.executable).read_bytes()[:100_000]

    def packed_size():
        zipping.write_zip(tmp_path / "a.zip", [("python", content, True)], zipfile.ZIP_DEFLATED)
        with zipfile.ZipFile(tmp_path / "a.zip") as archive:
            assert archive.read("python") == content
            return archive.getinfo("python").compress_size

    with_zlib = zlib.compress(content, wbits=-zlib.MAX_WBITS)
    assert packed_size() < len(with_zlib)
    monkeypatch.setitem(sys.modules, "deflate", None)
    assert packed_size() == len(with_zlib)
    assert with_zlib in (tmp_path / "a.zip").read_bytes()


def test_an_export_writes_only_what_differs(tmp_path):
    store, out = Store(tmp_path / "cache"), tmp_path / "out"
    manifest = {name: store.add_bytes(b"right") for name in ("same", "content", "mode")}
    store.export(manifest, out)
    (out / "content").write_bytes(b"wrong")
    (out / "mode").chmod(0o755)
    os.utime(out / "same", (1, 1))
    store.export(manifest, out)
    assert {name: entry_of(out / name) for name in manifest} == manifest
    assert (out / "same").stat().st_mtime == 1


@pytest.mark.parametrize("slower", ["configure", "wheel"])
@pytest.mark.parametrize(
    ("failing", "ends_in", "recorded"),
    [
        ("", "wheel", ["configure", "deps", "wheel"]),
        ("wheel", "wheel", ["configure", "wheel"]),
        ("configure", "configure", ["configure"]),
        ("configure wheel", "configure", ["configure"]),
        ("deps", "deps", ["configure", "deps"]),
    ],
)
async def test_a_stage_that_runs_ahead_leaves_one_record_whichever_ends_first(
    slower, failing, ends_in, recorded
):
    async def stage(runner, name):
        with runner.stage(name):
            await anyio.sleep(0.02 * (name == slower))
            if name in failing:
                raise GpuwheelError(name)
        return name

    runner = Runner(context_of(None, Path()), "cpu")
    try:
        async with runner.ahead(lambda runner: stage(runner, "wheel")) as built:
            await stage(runner, "configure")
        await stage(runner, "deps")
        outcome = await built()
    except GpuwheelError as error:
        outcome = error.message
    assert outcome == ends_in
    assert runner.current_stage == ends_in
    assert [passed.name for passed in runner.stages] == recorded


async def test_a_deadline_names_the_stage_that_ran_ahead():
    async def endless(runner):
        with runner.stage("wheel"):
            await anyio.sleep_forever()

    runner = Runner(context_of(None, Path()), "cpu")
    with anyio.move_on_after(0.02):
        async with runner.ahead(endless):
            with runner.stage("configure"):
                pass
    assert [runner.current_stage, *(stage.name for stage in runner.stages)] == [
        "wheel",
        "configure",
        "wheel",
    ]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.binary(max_size=40), st.integers(0, 4000)), max_size=4))
def test_a_zip_in_pieces_reads_back_and_is_the_same_on_any_number_of_cores(tmp_path_factory, parts):
    files = [
        (f"ü/{number}", piece * times, bool(number % 2))
        for number, (piece, times) in enumerate(parts)
    ]
    path, written = tmp_path_factory.getbasetemp() / "pieces.zip", set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipping, "_PIECE", 4000)
        patch.setattr(zipping, "_LIBDEFLATE_MOST_BYTES", 2000)
        for cores in "13":
            patch.setenv("GPUWHEEL_JOBS", cores)
            zipping.write_zip(path, files, zipfile.ZIP_DEFLATED)
            written.add(path.read_bytes())
    (content,) = written
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        assert [
            (member.filename, archive.read(member), bool(member.external_attr >> 16 & 1))
            for member in members
        ] == files


@pytest.mark.slow
def test_one_more_cuda_architecture_compiles_only_that_one(tmp_path):
    assert ours.one_more_architecture(None, tmp_path) == {"compiled again": 0}


def test_the_benchmark_says_what_it_has_not_measured():
    figures = {"gpuwheel": {"cold": 60.0, "python": 2.0}, "ccache": {"python": 30.0}}
    assert "| 2.0s | `ccache` 30.0s (15.00 times ours) |" in table(figures)
    assert "| 1m 00s | `floor` not measured;" in table(figures)
    assert chart(figures).count("<rect x=") == 2
