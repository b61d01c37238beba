"""The wheel and repair stages take a changed copy of what the deps stage has made."""

import io
import zipfile

import pytest

from gpuwheel import UsageError
from gpuwheel.commands.run_until import product
from gpuwheel.runner.failure import StepFailedError
from support.cli import PROJECTS, write_files
from support.context import context_of, plan_folder


@pytest.fixture
def stage_of(engine, cache, tmp_path):
    """Returns a function that exports a project's deps, and one that repairs with a folder."""

    async def start(project, **options):
        context = context_of(engine, cache)
        plan = await plan_folder(context, project, backends=["cpu"], python=["3.12"], **options)

        async def repaired(deps):
            tree = await product(context, plan, "repair", deps=deps)
            return await engine.read(tree, *await engine.paths(tree))

        await engine.export(await product(context, plan, "deps"), tmp_path / "deps")
        return tmp_path / "deps", repaired

    return start


async def test_the_outputs_of_a_deps_command_are_replaced_whole(stage_of):
    deps, repaired = await stage_of(PROJECTS / "layered")
    assert await repaired(deps) == await repaired(None)
    write_files(deps, {"thirdparty/include/engine.h": "#error the changed header"})
    with pytest.raises(StepFailedError) as changed:
        await repaired(deps)
    assert "the changed header" in changed.value.excerpt
    (deps / "thirdparty/lib/libengine.a").unlink()
    with pytest.raises(StepFailedError) as removed:
        await repaired(deps)
    assert "Could not find ENGINE" in removed.value.excerpt


async def test_repair_adds_the_plugins_that_it_is_given(stage_of, tinyggml):
    deps, repaired = await stage_of(tinyggml)
    assert await repaired(deps) == await repaired(None)
    (plugin,) = deps.glob("*/libggml-cpu*.so")
    plugin.rename(plugin.with_name("libggml-cpu-mine.so"))
    names = zipfile.ZipFile(io.BytesIO(await repaired(deps))).namelist()
    assert [name for name in names if "ggml-cpu" in name] == ["tinyggml/lib/libggml-cpu-mine.so"]


async def test_deps_are_refused_if_there_are_none_or_the_project_has_no_such_stage(
    engine, cache, saxpy, tmp_path
):
    plan = await plan_folder(context := context_of(engine, cache), saxpy, backends=["cpu"])
    with pytest.raises(UsageError, match="is empty"):
        await product(context, plan, "wheel", deps=tmp_path / "absent")
    with pytest.raises(UsageError, match="no deps stage"):
        await product(context, plan, "wheel", deps=saxpy)
