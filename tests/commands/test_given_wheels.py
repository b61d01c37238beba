"""Repair, the check and the smoke tests take the wheels that the stage before has made."""

import shutil

import pytest

from gpuwheel import UsageError
from gpuwheel.commands.run_until import examine_set, product
from support.cli import PROJECTS, replace_in
from support.context import context_of, plan_folder


async def test_a_wheel_gets_its_suffix_and_is_tested_on_the_pythons_that_it_fits(
    engine, cache, tmp_path
):
    context, project = context_of(engine, cache), PROJECTS / "layered"
    plan = await plan_folder(context, project, python=["3.12"])
    await engine.export(await product(context, plan, "wheel"), tmp_path / "raw")
    (raw,) = tmp_path.glob("raw/layered-*.whl")
    await engine.export(await product(context, plan, "repair", raw), tmp_path / "repaired")
    (repaired,) = tmp_path.glob("repaired/layered_cpu-*.whl")
    with pytest.raises(UsageError, match="is no wheel of layered"):
        await examine_set(context, plan, "smoke", [repaired, raw])

    plan = await plan_folder(context, project, python=["3.11", "3.12"])
    (found,) = await examine_set(context, plan, "smoke", [repaired])
    assert not found.error
    assert {(own.python, own.result) for own in found.wheels[0].smoke} >= {("3.12", "computed")}
    assert {own.python for own in found.wheels[0].smoke} == {"3.12"}
    plan = await plan_folder(context, project, python=["3.11"])
    with pytest.raises(UsageError, match=r"is not for Python 3\.11"):
        await examine_set(context, plan, "smoke", [repaired])


@pytest.mark.slow
async def test_a_package_is_tested_with_the_given_wheel_of_the_one_before(engine, cache, cli):
    project = shutil.copytree(PROJECTS / "family", cli.cwd / "family")
    wheels = [built.wheel for built in cli.build_all(project)]
    # A base that was built from the source again would now give another sum.
    replace_in(project / "value.c", "(VALUE)", "(VALUE + 1)")
    plan = await plan_folder(context := context_of(engine, cache), project)
    found = await examine_set(context, plan, "smoke", wheels)
    assert [own.error for own in found] == [None, None]
    assert [own.wheels[0].smoke[0].result for own in found] == ["computed", "computed"]


async def test_a_wheel_without_the_planned_backends_code_fails(engine, cache, cli, saxpy):
    wheel = cli.build(saxpy, "--backend", "cpu").wheel
    plan = await plan_folder(context := context_of(engine, cache), saxpy, backends=["vulkan"])
    (found,) = await examine_set(context, plan, "check", [wheel])
    assert found.error
    assert "vulkan" in " ".join(own.message for own in found.wheels[0].findings).lower()


@pytest.mark.slow
async def test_a_base_and_its_plugin_are_each_tested_as_what_they_are(
    engine, cache, cli, quick_ggml
):
    settings = 'split = true\nbackends = "cuda"\narch = "8.6"\nruntime = "system"\n'
    replace_in(quick_ggml / "pyproject.toml", "[tool.gpuwheel]\n", f"[tool.gpuwheel]\n{settings}")
    wheels = [built.wheel for built in cli.build_all(quick_ggml)]
    plan = await plan_folder(context := context_of(engine, cache), quick_ggml)
    found = await examine_set(context, plan, "smoke", wheels)
    assert [own.error for own in found] == [None, None]
    assert [own.wheels[0].smoke[0].result for own in found] == ["computed", "loaded"]
