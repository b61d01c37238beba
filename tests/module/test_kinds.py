"""Extensions of torch, split wheels and changed dependencies, through the module."""

import json
import zipfile

import pytest

from support.cli import PROJECTS, replace_in

# An engine that has never loaded a Python module takes minutes over the first.
pytestmark = [pytest.mark.dagger, pytest.mark.timeout(1800)]

EXPORT = ("build", "verified", "export", "--path=dist")


def wheels_of(folder):
    return {wheel.name: wheel.read_bytes() for wheel in folder.glob("dist/*.whl")}


@pytest.mark.slow
def test_an_extension_of_torch_has_the_bytes_of_the_local_one(dagger, cli):
    project = ("call", "project", f"--source={PROJECTS / 'torchop'}", "with-backend", "--name=cuda")
    project += ("with-arch", "--name=8.6", "with-torch", "--version=2.11")
    dagger.passing(*project, *EXPORT)
    assert "loaded" in dagger.passing(*project, "smoke", "--wheels=dist", "summary").stdout
    local = cli.build(PROJECTS / "torchop", "-b", "cuda", "--arch", "8.6", "--torch", "2.11")
    assert wheels_of(dagger.cwd) == {local.wheel.name: local.wheel.read_bytes()}


@pytest.mark.slow
def test_split_wheels_have_the_bytes_of_the_local_ones_and_are_tested_as_a_set(
    dagger, cli, quick_ggml
):
    settings = 'split = true\nbackends = "cuda"\narch = "8.6"\nruntime = "system"\n'
    replace_in(quick_ggml / "pyproject.toml", "[tool.gpuwheel]\n", f"[tool.gpuwheel]\n{settings}")
    project = ("call", "project", f"--source={quick_ggml}")
    dagger.passing(*project, *EXPORT)
    base, plugin = (built.wheel.name for built in cli.build_all(quick_ggml))
    assert wheels_of(dagger.cwd) == wheels_of(cli.cwd)

    dagger.passing(*project, "smoke", "--wheels=dist", "verified", "export", "--path=tested")
    results = {
        name: json.loads((dagger.cwd / f"tested/{name}.smoke.json").read_text())["smoke"][0]
        for name in (base, plugin)
    }
    assert [own["result"] for own in results.values()] == ["computed", "loaded"]
    dagger.passing(*project, "kit", "--dist=dist", f"--wheel={plugin}", "export", "--path=kit.pyz")
    assert f"wheel/{base}" in zipfile.ZipFile(dagger.cwd / "kit.pyz").namelist()


def test_the_wheel_stage_takes_changed_dependencies(dagger):
    project = (
        "call",
        "project",
        f"--source={PROJECTS / 'layered'}",
        "with-python",
        "--version=3.12",
    )
    dagger.passing(*project, "deps", "export", "--path=deps")
    assert "layered" in dagger.passing(*project, "repair", "--deps=deps", "entries").stdout
    (dagger.cwd / "deps/thirdparty/include/engine.h").write_text("#error the changed header")
    changed = dagger.run(*project, "wheel", "--deps=deps", "entries")
    assert changed.returncode == 1
    assert "#error the changed header" in changed.stderr
