"""`pylock.toml`, which pins the Python requirements."""

import hashlib
import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.markers import Marker

from gpuwheel import UsageError
from gpuwheel.engines.values import File
from gpuwheel.locks.python import FILE, lock_text, parse_pins
from support.cli import replace_in
from support.wheels import tagged_wheel

FILES = st.builds(
    lambda name, version, tag: File(name=f"{name}-{version}-{tag}.whl", sha256=version[0] * 64),
    st.sampled_from(["a", "b_c"]),
    st.sampled_from(["1.0", "2.0+cpu"]),
    st.just("py3-none-any"),
)


@given(st.dictionaries(st.sampled_from(["a-build-3-12", "a-test-3-14t"]), st.sets(FILES)))
def test_a_lock_is_read_as_it_was_written_and_its_markers_are_standard(pins):
    text = lock_text({group: tuple(files) for group, files in pins.items()})
    assert {group: set(own) for group, own in parse_pins(text.encode(), FILE).items()} == pins
    for package in tomllib.loads(text)["packages"]:
        groups = {"dependency_groups": frozenset(pins)}
        assert Marker(package["marker"]).evaluate(groups, context="lock_file")


@pytest.mark.parametrize("text", ["", 'lock-version = "2.0"', 'lock-version = 1\npackages = "a"'])
def test_a_damaged_lock_is_refused_by_name(text):
    with pytest.raises(UsageError, match=r"pylock\.toml is damaged"):
        parse_pins(text.encode(), FILE)


@pytest.mark.slow
def test_a_later_release_or_file_changes_no_locked_or_repeated_build(
    cli, saxpy, server, cold_cache
):
    def release(version, tag="py3-none-any"):
        (folder := server.folder / "gpuwheel-test-tool").mkdir(exist_ok=True)
        wheel = tagged_wheel(folder, {}, tag, name="gpuwheel_test_tool", version=version)
        with (folder / "index.html").open("a") as page:
            sha256 = hashlib.sha256(wheel.read_bytes()).hexdigest()
            page.write(f'<a href="{wheel.name}#sha256={sha256}">{wheel.name}</a>')
        return wheel.name

    def tools(record):
        files = record["requirements"]["build requirements 3.12"]
        return [file["name"] for file in files if "tool" in file["name"]]

    first = release("1.0")
    settings = f'build-requires = "gpuwheel-test-tool"\nextra-index = "{server.url}"'
    replace_in(saxpy / "pyproject.toml", "[tool.gpuwheel]", f"[tool.gpuwheel]\n{settings}")
    locking = cli.run("lock", saxpy, "-b", "cpu")
    assert locking.returncode == 0, locking.stderr
    assert "http" not in (saxpy / FILE).read_text()

    release("2.0")
    release("1.0", "cp312-none-any")
    built = cli.build(saxpy, "-b", "cpu")
    assert tools(built.record) == [first]
    (record,) = cli.cwd.glob("dist/*.record.json")
    again = cli.run("reproduce", record, saxpy, "--json", GPUWHEEL_CACHE_DIR=cold_cache())
    assert json.loads(again.stdout)["verdict"] == "same"
    assert tools(json.loads(again.stdout)["record"]) == [first]

    (server.folder / "gpuwheel-test-tool/index.html").unlink()
    release("1.0", "cp312-none-any")
    result = cli.run("build", saxpy, "-b", "cpu", GPUWHEEL_CACHE_DIR=cold_cache())
    assert "has no file of gpuwheel-test-tool==1.0 that pylock.toml pins" in result.stderr
