"""`gpuwheel cache`, a compiler cache on a server, and builds that stop at a deadline."""

import hashlib
import http.server
import json
import shutil
import time
import uuid
import zipfile

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel import GpuwheelError, UsageError, export_cache, import_cache
from gpuwheel.base.immutable import digest_of
from gpuwheel.commands.cache import bytes_in
from gpuwheel.engines import open_engine
from gpuwheel.engines.caches.archive import CONTENTS, export_store, import_store
from gpuwheel.engines.caches.steps import remember_step
from gpuwheel.engines.caches.usage import in_use, measure, prune
from gpuwheel.engines.store import Entry, Store
from gpuwheel.runner.deadline import deadline_after
from support.cli import PROJECTS, Cli, replace_in, snapshot, write_files
from support.fake_github import serving
from support.wheels import bare_step

OLD, NEW = "a" * 64, "b" * 64


def compiles(built):
    return built.stage("wheel")["steps"][-1]["compiler_cache"]


def content(store):
    return {path: path.read_bytes() for path in store.root.rglob("*") if path.is_file()}


@pytest.fixture
def store(tmp_path):
    """A store with, from oldest to newest, two results that share a file and a ccache file."""
    store = Store(tmp_path / "full")
    shared = store.add_bytes(hashlib.shake_128(b"shared").digest(10_000), executable=True)
    for key in (OLD, NEW):
        own = store.add_bytes(hashlib.shake_128(key.encode()).digest(20_000))
        files = {"bin/tool": shared, "own": own, "link": Entry("link", "own")}
        remember_step(store, key, files, 1)
        time.sleep(0.02)
    write_files(store.root, {"volumes/ccache/a/object": b"compiled", "volumes/memos/a": b"stays"})
    return store


@pytest.mark.parametrize("bare", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_new_runner_compiles_nothing_after_an_edit_to_python(
    cli, saxpy, cold_cache, tmp_path, bare
):
    first, archive = {"GPUWHEEL_CACHE_DIR": cold_cache()}, saxpy / "gpuwheel-cache.zip"
    built = cli.build(saxpy, "-b", "vulkan", **first)
    assert cli.run("cache", "export", archive, **first).returncode == 0
    assert archive.stat().st_size < 10e6

    runner = Cli(shutil.copytree(saxpy, tmp_path / "new runner"))
    second = {"GPUWHEEL_CACHE_DIR": cold_cache(toolchains=not bare)}
    assert runner.run("cache", "import", archive.name, **second).returncode == 0
    same = runner.build("-b", "vulkan", **second)
    assert same.stage("toolchain")["cached"] == (not bare)
    assert same.stage("repair")["cached"]
    assert same.stage("wheel")["steps"][-1]["cached"]
    assert same.record["wheels"][0]["sha256"] == built.record["wheels"][0]["sha256"]
    replace_in(runner.cwd / "saxpy/__init__.py", "whichever", "any")
    assert compiles(runner.build("-b", "vulkan", **second)) == {"hits": 3, "misses": 0}

    if not bare:
        return  # This cache shares its toolchains with the other tests, so it must not be pruned.
    # The next build recreates whatever was pruned.
    pruned = json.loads(runner.run("cache", "prune", "--max-size=1GB", "--json", **second).stdout)
    assert pruned["total"] <= 1e9 < pruned["total"] + pruned["freed"]
    assert json.loads(runner.run("cache", "info", "--json", **second).stdout)["total"] <= 1e9
    assert runner.build("-b", "vulkan", **second).floor["result"] == "computed"


def test_an_archive_comes_back_whole_and_adds_to_what_is_there(store, tmp_path):
    export_store(store, archive := tmp_path / "cache.zip", 10**9)
    write_files((other := Store(tmp_path / "other")).root, {"volumes/ccache/mine": "kept"})
    for _ in range(2):
        assert import_store(other, archive, "it").results == 2
    assert [other.recall_manifest(key) for key in (OLD, NEW)] == [
        store.recall_manifest(key) for key in (OLD, NEW)
    ]
    assert sorted(
        path.read_text() for path in other.root.glob("volumes/**/*") if path.is_file()
    ) == [
        "compiled",
        "kept",
    ]


def test_an_export_omits_results_that_do_not_fit_or_were_not_used(store, tmp_path):
    done = export_store(store, archive := tmp_path / "cache.zip", 45_000)
    assert done.results == 1
    assert done.left_out == 1
    assert archive.stat().st_size <= 45_000
    import_store(other := Store(tmp_path / "other"), archive, "it")
    assert export_store(other, archive, 10**9).results == 0
    assert other.recall_manifest(OLD) is None
    assert len(other.recall_manifest(NEW)) == 3
    assert export_store(other, archive, 10**9).results == 1


def test_damage_anywhere_is_rejected_or_harmless(store, tmp_path):
    export_store(store, archive := tmp_path / "cache.zip", 10**9)
    whole, target = archive.read_bytes(), Store(tmp_path / "target")
    offsets = [*range(0, len(whole), 997), *range(len(whole) - 1200, len(whole), 7)]
    flipped = (
        whole[:offset] + bytes([whole[offset] ^ 0x55]) + whole[offset + 1 :] for offset in offsets
    )
    rejected = 0
    for damaged in [*flipped, b"", whole[:-30], whole[: len(whole) // 2]]:
        archive.write_bytes(damaged)
        try:
            import_store(target, archive, "it")
        except UsageError:
            rejected += 1
            assert content(target) == {}
        else:  # The byte was a time, or another field that nothing reads.
            assert target.recall_manifest(NEW) == store.recall_manifest(NEW)
            shutil.rmtree(target.root)
    assert rejected > len(offsets) / 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ccache/a/object", "../../outside"),
        ('"bin/tool"', '"/tmp/tool"'),
        ('"bin/tool"', '"link/tool"'),
        pytest.param("a/object", "a/" * 1500 + "b", id="deep"),
        pytest.param("a/object", "a" * 300, id="long"),
        (OLD, "../key"),
        ('"cache_archive_version":1', '"cache_archive_version":2'),
        (",20000]", ",20001]"),
    ],
)
def test_an_archive_with_a_wrong_list_harms_nothing(cli, store, old, new):
    export_store(store, cli.cwd / "good.zip", 10**9)
    with (
        zipfile.ZipFile(cli.cwd / "good.zip") as good,
        zipfile.ZipFile(cli.cwd / "bad", "w") as bad,
    ):
        for name in good.namelist():
            data = good.read(name)
            bad.writestr(
                name, data.replace(old.encode(), new.encode()) if name == CONTENTS else data
            )
    store.tag()
    before = content(store)
    result = cli.run("cache", "import", "bad", GPUWHEEL_CACHE_DIR=store.root.parent)
    assert result.returncode == 2
    assert "The cache is as it was" in result.stderr
    after = {path: data for path, data in content(store).items() if "users" not in path.parts}
    assert after == before


def test_an_export_replaces_only_an_archive(cli, store):
    (cli.cwd / "notes.txt").write_text("mine")
    before, env = snapshot(cli.cwd).get(cli.cwd / "notes.txt"), {"GPUWHEEL_CACHE_DIR": "full"}
    codes = [
        cli.run("cache", "export", name, **env).returncode
        for name in ("a.zip", "a.zip", "notes.txt")
    ]
    assert codes == [0, 0, 2]
    assert snapshot(cli.cwd)[cli.cwd / "notes.txt"] == before


async def test_prune_removes_the_least_recently_used_but_not_during_a_build(store):
    store.recall(OLD)
    total = measure(store).total
    async with in_use(store):
        with pytest.raises(GpuwheelError, match="A build is using"):
            prune([store], 0)
    assert prune([store], total).freed == 0
    assert prune([store], total - 1).total == measure(store).total < total - 20_000
    assert len(store.recall_manifest(OLD)) == 3
    assert store.recall_manifest(NEW) is None
    assert prune([store], 0).total == measure(store).total == 0


@pytest.mark.parametrize("text", ["2.5GB", "2.5 gb", " 2500\N{NO-BREAK SPACE}MB", "2.5G"])
def test_a_size_is_read_as_people_write_it(text):
    assert bytes_in(text) == 2_500_000_000


@pytest.mark.parametrize("text", ["20", "2,5GB", "-1GB", "large", "1e999GB", "2 GB more"])
def test_an_unclear_size_is_rejected(text):
    with pytest.raises(UsageError):
        bytes_in(text)


@given(st.integers(0, 99), st.integers(0, 999), st.sampled_from(["{}h{}m", "{} Hours {} MIN "]))
def test_a_deadline_is_read_as_people_write_it(hours, minutes, form):
    async def seconds():
        return deadline_after(form.format(hours, minutes)) - anyio.current_time()

    assert anyio.run(seconds) == pytest.approx(hours * 3600 + minutes * 60, abs=1)


@pytest.mark.parametrize("text", ["330", "5:30", "-1h", "soon", ""])
def test_an_unclear_deadline_is_rejected(text):
    with pytest.raises(UsageError, match="with its unit"):
        deadline_after(text)


@pytest.mark.slow
def test_a_build_that_meets_its_deadline_goes_on_where_it_stopped(cli, saxpy):
    # This fetches all that the build needs, so that downloads do not use up the deadline.
    cli.run("shell", saxpy, "-b", "cpu", "--stage", "wheel")
    replace_in(saxpy / "src/cpu.cpp", "#include", f"char edit_{uuid.uuid4().hex};\n#include")
    slow = "add_custom_command(TARGET saxpy POST_BUILD COMMAND sleep 600)\n"
    whole = (saxpy / "CMakeLists.txt").read_text()
    (saxpy / "CMakeLists.txt").write_text(whole + slow)
    result = cli.run("build", saxpy, "-b", "cpu", "--deadline", "20s", "--json")
    (record,) = json.loads(result.stdout)
    assert result.returncode == 75
    assert record["status"] == "interrupted"
    assert "cpu stopped in the wheel stage" in result.stderr
    (saxpy / "CMakeLists.txt").write_text(whole)
    assert compiles(cli.build(saxpy, "-b", "cpu")) == {"hits": 3, "misses": 0}


def test_a_second_machine_compiles_nothing_that_a_server_has(cli, cold_cache):
    objects, logins = {}, set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            logins.add(self.headers["Authorization"])
            if self.command == "PUT":
                objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            body = objects.get(self.path, b"") if self.command == "GET" else b""
            self.send_response(200 if self.path in objects else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = answer

        def log_message(self, *_):
            pass

    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        url = f"http://127.0.0.1:{server.server_port}/ccache @bearer-token=s3cr3t"
        caches = [cold_cache(), cold_cache()]
        first, second = (
            cli.build(PROJECTS / "extension", GPUWHEEL_REMOTE_CACHE=url, GPUWHEEL_CACHE_DIR=folder)
            for folder in caches
        )
    assert compiles(first)["misses"] == 1
    assert compiles(second) == {"hits": 1, "misses": 0}
    assert logins == {"Bearer s3cr3t"}
    kept = [*content(Store(caches[0])).values(), json.dumps(first.record).encode()]
    assert not any(b"s3cr3t" in data for data in kept)
    assert cli.build(PROJECTS / "extension", GPUWHEEL_CACHE_DIR=caches[0]).stage("wheel")["cached"]
    result = cli.run("build", PROJECTS / "extension", GPUWHEEL_REMOTE_CACHE="https://me:pw@host")
    assert result.returncode == 2
    assert "pw@" not in result.stderr


@pytest.mark.dagger
async def test_a_step_that_dagger_has_never_run_comes_from_an_imported_archive(cache, tmp_path):
    async with open_engine("dagger", cache) as engine:
        step = await bare_step(engine, argv=("bash", "-c", f"exit 1 # {uuid.uuid4().hex}"))
        other = Store(tmp_path / "other")
        files = {"a/file": other.add_bytes(b"made elsewhere"), "link": Entry("link", "a/file")}
        remember_step(other, digest_of("dagger", step.key), files, 100)
        export_store(other, archive := tmp_path / "in.zip", 10**9)
        await import_cache(archive, engine="dagger")
        outcome = await engine.run(step)
        assert outcome.cached
        assert await engine.read(outcome.tree, "link") == b"made elsewhere"
    await export_cache(archive, engine="dagger")
    import_store(third := Store(tmp_path / "third"), archive, "it")
    assert third.recall_manifest(digest_of("dagger", step.key)) == files
