"""A new kind of project is one class, and needs no edit to planning or to the pipeline."""

import pytest

from gpuwheel import kinds
from gpuwheel.kinds.plain import PlainProject
from gpuwheel.pipeline import stages_of
from gpuwheel.planning.ci_matrix import matrix
from support.context import context_of, plan_folder


class Flavoured(PlainProject):
    stages = ("configure",)

    @classmethod
    async def detect(cls, package):
        return cls() if "flavours.txt" in await package.engine.paths(package.tree) else None

    @classmethod
    def of_target(cls, target):
        return cls() if "FLAVOUR" in target.defines else None

    def plan(self, target, config):
        return target.model_copy(update={"defines": {"FLAVOUR": "sweet"}})


@pytest.fixture
def context(engine, cache, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", (*kinds.KINDS, Flavoured))
    return context_of(engine, cache)


async def test_a_kind_completes_its_targets_and_adds_its_stages(context, saxpy):
    (saxpy / "flavours.txt").touch()
    plan = await plan_folder(context, saxpy, backends="cpu")
    (target,) = plan.targets
    assert type(kinds.kind_of(target)) is Flavoured
    assert "configure" in stages_of(plan.part(target), target)


async def test_a_project_that_no_kind_recognises_is_plain_and_has_no_variant(context, saxpy):
    plan = await plan_folder(context, saxpy, backends="cpu")
    (target,) = plan.targets
    assert type(kinds.kind_of(target)) is PlainProject
    assert "variant" not in target.model_dump()
    assert list(matrix(plan)["include"][0]) == ["backend", "platform", "runner"]
