"""Tags in `sources` and `deps.sources`, their lock, and the `.git` folders of a deps command."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel.sources.pins import GitPin, git_pin, read_pin
from support.cli import PROJECTS, commit_all, git, replace_in, write_files

COMMIT = "ab" * 20
LOCK = "gpuwheel-locks/sources.json"
SCRIPT = """
set -e
cd outside/six
test "$(git describe --tags)" = v1.0
test -z "$(git status --porcelain)"
git fsck --no-dangling
mkdir -p ../../made
{ cat six.h; echo "// $(git rev-parse HEAD) $(git log -1 --format=%s)"; } > ../../made/six.h
grep "$1 A commit" ../../made/six.h
"""


@pytest.fixture
def upstream(tmp_path):
    folder = write_files(tmp_path / "up stream", {"six.h": "#define SIX 6\n", "ä b/c.sh": "true\n"})
    (folder / "ä b/c.sh").chmod(0o755)
    (folder / "link").symlink_to("six.h")
    commit_all(folder)
    git(folder, "tag", "--annotate", "--message=One", "v1.0")
    return folder


def project_with(folder, config):
    shutil.copytree(PROJECTS / "extension", folder)
    replace_in(folder / "gpuwheel.toml", "[smoke]", f"{config}\n[smoke]")
    return folder


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("https://host/a.git@v1.2", ("https://host/a.git", "", "v1.2")),
        (" GIT+https://me@host/a@refs/tags/pkg/b@2 ", ("https://me@host/a", "", "pkg/b@2")),
        ("git@host:a/b.git@b1027", ("git@host:a/b.git", "", "b1027")),
        (f"https://host/a@{COMMIT.upper()}", ("https://host/a", COMMIT, "")),
        ({"git": "https://host/a", "Tag": "v1"}, ("https://host/a", "", "v1")),
        (
            {"git": "https://host/a", "tag": "v1", "commit": COMMIT},
            ("https://host/a", COMMIT, "v1"),
        ),
    ],
)
def test_a_pin_is_read_as_people_write_it(written, expected):
    assert git_pin(read_pin(written)) == GitPin(*expected)


@pytest.mark.parametrize(
    "written", ["https://host/a", "https://me@host/a", "https://host/a@-x", "https://host/a@v1..2"]
)
def test_what_names_no_tree_is_rejected(written):
    with pytest.raises(ValueError, match=r"pin it|not the name of a tag"):
        read_pin(written)


@given(st.text("av1./@#-_=:", max_size=12))
def test_a_pin_that_was_read_reads_the_same_again(tag):
    try:
        once = read_pin(f"https://host/a@{tag}")
    except ValueError:
        return
    assert read_pin(once) == once


@pytest.mark.slow
def test_a_locked_tag_keeps_its_commit_when_it_moves(cli, upstream, tmp_path):
    project = project_with(tmp_path / "project", f'sources.six = "{upstream.as_uri()}@v1.0"')
    replace_in(project / "answer.c", "6 * 7", "SIX * 7")
    replace_in(project / "answer.c", "<Python.h>", '<Python.h>\n#include "six/six.h"')
    first = git(upstream, "rev-parse", "HEAD")
    assert "can move until `gpuwheel lock` pins it" in cli.run("plan", project).stderr
    assert cli.run("lock", project).returncode == 0
    replace_in(upstream / "six.h", "6", "5")
    commit_all(upstream)
    git(upstream, "tag", "--force", "v1.0")
    assert cli.run("lock", project).returncode == 0
    pins = {f"{upstream.as_uri()}@v1.0": first}
    assert json.loads((project / LOCK).read_text()) == {"version": 1, "tags": pins}
    built = cli.build(project)
    assert built.floor["result"] == "computed"
    assert git_pin(built.record["config"]["sources"]["six"]).commit == first
    assert cli.run("reproduce", *built.output.glob("*.record.json"), project).returncode == 0


def test_a_branch_is_no_tag(cli, upstream, tmp_path):
    project = project_with(tmp_path / "project", f'sources.six = "{upstream.as_uri()}@main"')
    result = cli.run("build", project)
    assert result.returncode == 2
    assert "has no tag 'main'" in result.stderr


def test_a_damaged_lock_is_named(cli, tmp_path):
    project = write_files(project_with(tmp_path / "project", ""), {LOCK: '{"version": 2}'})
    result = cli.run("plan", project)
    assert result.returncode == 2
    assert "sources.json is damaged, or comes from a newer gpuwheel" in result.stderr


@pytest.mark.slow
def test_a_deps_command_finds_a_clone_at_the_tag(cli, upstream, tmp_path, cold_cache):
    config = f"""
        deps.command = "sh deps.sh {git(upstream, "rev-parse", "HEAD")}"
        deps.outputs = "made"
        deps.sources."outside/six" = "{upstream.as_uri()}@v1.0"
        deps.git-folders = true
    """
    project = write_files(project_with(tmp_path / "project", config), {"deps.sh": SCRIPT})
    builds = [cli.build(project), cli.build(project, GPUWHEEL_CACHE_DIR=cold_cache())]
    assert len({built.stage("deps")["steps"][-1]["key"] for built in builds}) == 1
