"""The config's `patches`."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unidiff import PatchSet

from gpuwheel import UsageError
from gpuwheel.sources.patches import with_hunks
from support.cli import commit_all, git, replace_in, write_files
from support.context import context_of, plan_folder

FILES = {
    "pyproject.toml": '[project]\nname = "demo"\nversion = "1"\n',
    "a folder/text.c": "".join(f"line {number}\n" for number in range(20)),
    "old.txt": "kept\n",
    "gone.txt": "gone\n",
}


@pytest.fixture
def planned(engine, cache, tmp_path):
    async def plan(patch, files=FILES):
        config = 'source = "source"\nbackends = "cpu"\npatches = "fix.patch"\n'
        write_files(tmp_path / "own", {"gpuwheel.toml": config, "fix.patch": patch})
        write_files(tmp_path / "own/source", files)
        made = await plan_folder(context_of(engine, cache), tmp_path / "own")
        await engine.export(made.source.tree, tmp_path / "patched")
        return made, tmp_path / "patched"

    return plan


@pytest.fixture
def from_git(tmp_path):
    commit_all(folder := write_files(tmp_path / "checkout", FILES))
    replace_in(folder / "pyproject.toml", "demo", "renamed")
    replace_in(folder / "a folder/text.c", "line 10\n", "ten\n")
    (folder / "old.txt").rename(folder / "new.txt")
    (folder / "gone.txt").unlink()
    write_files(folder, {"run.sh": "no end of line"})
    (folder / "run.sh").chmod(0o755)
    git(folder, "add", "--all")
    return folder, git(folder, "diff", "--cached") + "\n"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {
        path.relative_to(folder): (path.read_bytes(), path.stat().st_mode & 0o100) for path in files
    }


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
async def test_a_patch_from_git_gives_the_same_files_before_they_are_read(planned, from_git, saved):
    plan, folder = await planned(saved(from_git[1]))
    assert plan.project.name == "renamed"
    assert contents(folder) == contents(from_git[0])


async def test_a_hunk_may_have_moved_and_a_file_keeps_its_line_ends(planned, from_git):
    text = ("one more\n" + FILES["a folder/text.c"]).replace("\n", "\r\n")
    _, folder = await planned(from_git[1], FILES | {"a folder/text.c": text})
    assert (folder / "a folder/text.c").read_bytes().decode() == text.replace("line 10", "ten")


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("Just words.\n", "it is not a unified diff"),
        ("--- a/old.txt\n+++ b/old.txt\n@@ -1 +1 @@\n-other\n+new\n", "old.txt lacks the lines"),
        ("--- a/absent\n+++ b/absent\n@@ -1 +1 @@\n-a\n+b\n", "the source has no absent"),
        ("--- /dev/null\n+++ b/../x\n@@ -0,0 +1 @@\n+a\n", "is outside the source"),
        ("--- /dev/null\n+++ b/old.txt\n@@ -0,0 +1 @@\n+a\n", "already has old.txt"),
        ("--- a/old.txt\n+++ b/old.txt\n@@ -1,3 +1,3 @@\n-kept\n", "Hunk is shorter"),
    ],
)
async def test_a_patch_that_does_not_apply_is_refused_by_name(planned, patch, message):
    with pytest.raises(UsageError, match=f"The patch fix.patch does not apply: .*{message}"):
        await planned(patch)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "\f\n"]), max_size=25)


@given(LINES, LINES, st.integers(0, 3))
def test_the_difference_of_two_files_turns_one_into_the_other(before, after, context):
    for file in PatchSet(difflib.unified_diff(before, after, "a/f", "b/f", n=context)):
        assert with_hunks(before, file, "f") == after
