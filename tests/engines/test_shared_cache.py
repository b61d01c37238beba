"""The cache that several machines share, on a real server."""

import shutil
import socket
import time
import uuid

import pytest

from gpuwheel.base.network import with_variables
from gpuwheel.base.shared_cache import shared_cache_settings
from gpuwheel.engines.caches.remote import RemoteStore
from gpuwheel.errors import UsageError
from support.cli import PROJECTS, replace_in, write_files
from support.engines import SECOND_ENGINE, VARIABLES
from support.object_store import SECRET, object_store

NAME = "GPUWHEEL_SHARED_CACHE"


def remote_store(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return RemoteStore(shared_cache_settings())


@pytest.mark.slow
async def test_another_machine_takes_the_results_and_after_an_edit_the_compiled_files(
    engine, cli, cold_cache, tmp_path
):
    project = shutil.copytree(PROJECTS / "extension", tmp_path / "project")
    # The project's build must see nothing of the store.
    look = f"import os; assert '{SECRET}' not in str(os.environ)\n"
    (project / "setup.py").write_text(look + (project / "setup.py").read_text())
    async with object_store(engine, tmp_path / "store", "s3") as variables:
        first, second = (
            cli.build(project, **variables, GPUWHEEL_CACHE_DIR=cold_cache()) for _ in range(2)
        )
        sent = time.time()
        assert not first.stage("wheel")["cached"]
        assert second.stage("wheel")["steps"][-1]["cached"]
        assert second.stage("repair")["cached"]
        assert second.record["wheels"][0]["sha256"] == first.record["wheels"][0]["sha256"]

        # A machine that has compiled nothing must still pass every entry on.
        replace_in(project / "setup.py", "import os;", "import os, re;")
        third = cli.build(project, **variables, GPUWHEEL_CACHE_DIR=cold_cache())
        assert third.stage("wheel")["steps"][-1]["compiler_cache"] == {"hits": 1, "misses": 0}
        (entries,) = tmp_path.glob("store/files/bucket/team/*compiled*")
        assert entries.stat().st_mtime > sent

        stored = {file: file.read_bytes() for file in tmp_path.glob("store/files/bucket/team/*")}
        assert not any(SECRET.encode() in content for content in stored.values())
        for file in (file for file in stored if "result" in file.name):
            file.write_bytes(stored[file][:-30])
        before = {file: file.read_bytes() for file in stored}
        replace_in(project / "setup.py", "import os, re;", "import os, sys;")
        variables |= {f"{NAME}_READ_ONLY": "true", "GPUWHEEL_CACHE_DIR": cold_cache()}
        result = cli.run("build", project, **variables)
    assert result.returncode == 0, result.stderr
    assert "1 of 1 compiles from the cache" in result.stderr
    assert "is damaged, and is not used" in result.stderr
    assert {
        file: file.read_bytes() for file in tmp_path.glob("store/files/bucket/team/*")
    } == before


@pytest.mark.dagger
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not SECOND_ENGINE, reason="GPUWHEEL_TEST_SECOND_ENGINE names no engine")
async def test_two_dagger_engines_share_results_and_compiled_files(engine, cli, saxpy, tmp_path):
    for file in saxpy.rglob("*.cpp"):  # No engine has compiled these files before.
        file.write_text(f'{file.read_text()}\nstatic const char *mark = "{uuid.uuid4()}";\n')
    build, other = (saxpy, "-b", "cpu", "--engine=dagger"), {VARIABLES[1]: SECOND_ENGINE}
    async with object_store(engine, tmp_path / "store", "s3") as variables:
        first, second = cli.build(*build, **variables), cli.build(*build, **variables, **other)
        write_files(saxpy, {"saxpy/edit.py": ""})
        third = cli.build(*build, **variables, **other)
    assert first.stage("wheel")["steps"][-1]["compiler_cache"] == {"hits": 0, "misses": 3}
    assert second.stage("wheel")["steps"][-1]["cached"]
    assert second.record["wheels"][0]["sha256"] == first.record["wheels"][0]["sha256"]
    assert third.stage("wheel")["steps"][-1]["compiler_cache"] == {"hits": 3, "misses": 0}


@pytest.mark.parametrize("protocol", ["s3", "webdav"])
async def test_a_store_needs_its_login(engine, tmp_path, monkeypatch, caplog, protocol):
    (file := tmp_path / "file").write_bytes(content := bytes(range(256)) * 50_000)
    async with object_store(engine, tmp_path / "store", protocol) as variables:
        store = remote_store(monkeypatch, **variables)
        assert not store.download("a.zip", tmp_path / "copy")
        store.upload("a.zip", file)
        assert store.download("a.zip", tmp_path / "copy")
        assert (tmp_path / "copy").read_bytes() == content
        assert caplog.messages == []

        wrong = {name: value.replace(SECRET, "guessed") for name, value in variables.items()}
        store = remote_store(monkeypatch, **wrong)
        assert not store.download("a.zip", tmp_path / "copy")
        store.upload("b.zip", file)
    (message,) = caplog.messages
    assert "refuses these credentials" in message
    assert "guessed" not in message


def test_a_token_goes_as_a_bearers(server, tmp_path, monkeypatch):
    (server.folder / "a.zip").write_text("stored")
    store = remote_store(monkeypatch, **{NAME: server.url, f"{NAME}_TOKEN": " t0ken\r\n"})
    assert store.download("a.zip", tmp_path / "copy")
    assert server.logins == {"Bearer t0ken"}


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_store_that_is_down_costs_seconds_once(tmp_path, monkeypatch, caplog, listens):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        store = remote_store(monkeypatch, **{NAME: f"http://127.0.0.1:{port.getsockname()[1]}"})
        start = time.monotonic()
        assert not any(store.download(f"{number}.zip", tmp_path / "copy") for number in range(20))
        store.upload("a.zip", tmp_path / "never read")
    assert time.monotonic() - start < 12
    (message,) = caplog.messages
    assert "is not used in this run" in message


@pytest.mark.parametrize(
    ("address", "token", "read_only", "cause"),
    [
        ("cache.example/pw", "", "", "not the address"),
        ("https://cache.example/a?sig=pw", "", "", "no query"),
        ("s3://me:pw@bucket", "", "", "AWS_ACCESS_KEY_ID"),
        ("https://me:pw@cache.example", "pw", "", "only one"),
        ("https://cache.example", "Bearer pw", "", "token alone"),
        ("https://cache.example", "pw", "maybe", "neither true nor false"),
    ],
)
def test_bad_settings_are_refused_without_their_secret(
    monkeypatch, address, token, read_only, cause
):
    variables = {NAME: address, f"{NAME}_TOKEN": token, f"{NAME}_READ_ONLY": read_only}
    with pytest.raises(UsageError) as raised:
        remote_store(monkeypatch, **variables)
    assert cause in f"{raised.value.message} {raised.value.hint}"
    assert "pw" not in raised.value.message


@pytest.mark.parametrize("name", ["GPUWHEEL_REMOTE_CACHE_LOGIN", f"{NAME}_OF_MINE"])
def test_an_index_may_use_any_other_variable(monkeypatch, name):
    monkeypatch.setenv(name, "word")
    assert with_variables([f"https://me:${{{name}}}@index.invalid"]) == {name: "word"}


def test_a_config_cannot_send_the_token_to_an_index(cli, saxpy):
    index = f"https://me:${{{NAME}_TOKEN}}@index.invalid/simple"
    replace_in(
        saxpy / "pyproject.toml", "[tool.gpuwheel]", f'[tool.gpuwheel]\nextra-index = "{index}"'
    )
    result = cli.run("plan", saxpy, **{f"{NAME}_TOKEN": SECRET})
    assert result.returncode == 2
    assert "for the cache's server alone" in result.stderr
