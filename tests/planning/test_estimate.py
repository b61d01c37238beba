"""What `plan` says of a build's time, and the shards that it chooses."""

import json

import pytest

import gpuwheel
from gpuwheel import Config, UsageError
from gpuwheel.cli.pace import Pace
from support.cli import write_files

KERNEL = "int a;\n" * 2000


@pytest.fixture
def kernels(saxpy):
    return write_files(saxpy, {f"src/kernel{number}.cu": KERNEL for number in range(40)})


async def estimate(folder, backend="cuda", arch="86", **arguments):
    options = Config.from_options([backend], arch=[arch] if backend == "cuda" else ())
    (found,) = (await gpuwheel.plan(str(folder), options, **arguments)).estimates
    return found


async def test_only_the_files_and_architectures_that_are_built_count(kernels):
    one = await estimate(kernels)
    assert await estimate(kernels, arch="8.6+PTX") == one
    assert 2 * one.compiling < (await estimate(kernels, arch="75,86,90")).compiling
    assert (await estimate(kernels, "cpu")).compiling < one.compiling / 50
    write_files(kernels, {"tests/more.cu": KERNEL, "folder.cpp/notes.txt": KERNEL})
    assert await estimate(kernels) == one


async def test_a_time_gets_the_fewest_shards_that_keep_it(kernels):
    planned = await estimate(kernels, within="6 min")
    assert planned.seconds_in(planned.shards) <= 360 < planned.seconds_in(planned.shards - 1)
    assert (await estimate(kernels, within="5h")).shards == 1


def test_the_matrix_has_each_shard_of_the_builds_that_need_them(cli, kernels):
    result = cli.run("plan", kernels, "-b", "cpu,cuda", "--arch=86", "--within=6m", "--matrix")
    jobs = json.loads(result.stdout)["include"]
    assert {job["backend"] for job in jobs} == {"cuda12.9"}
    assert [job["shard"] for job in jobs] == [f"{n + 1}/{len(jobs)}" for n in range(len(jobs))]


def test_a_plan_names_an_architecture_that_adds_no_card_and_a_time_that_cannot_be_kept(
    cli, kernels
):
    result = cli.run("plan", kernels, "-b", "cuda", "--arch", "86,87,89,90+PTX,120", "--within=1m")
    assert result.stdout.count("adds no card") == 1
    assert "sm_89 adds no card beside sm_86" in result.stdout
    assert " shards\n" in result.stdout
    assert "min at best" in result.stderr


async def test_a_mac_build_is_not_split(saxpy):
    options = Config.from_options(["cpu"], platforms=["macos-arm64", "linux", "windows"])
    plan = await gpuwheel.plan(str(saxpy), options, shards=4)
    pairs = zip(plan.targets, plan.estimates, strict=True)
    assert {target.platform[:5]: own.shards for target, own in pairs} == {
        "macos": 1,
        "linux": 4,
        "windo": 4,
    }


@pytest.mark.parametrize(
    "arguments", [{"shards": 0}, {"shards": 257}, {"within": "30"}, {"shards": 2, "within": "1h"}]
)
async def test_a_bad_count_or_time_is_refused_before_the_source_is_fetched(arguments):
    with pytest.raises(UsageError, match=r"shards|length of time"):
        await gpuwheel.plan("absent-project==1", **arguments)


def test_the_time_left_forgets_the_cache_hits_at_the_start():
    times = iter([0, 1, *range(60, 1200, 60), 1200])
    pace = Pace(lambda: next(times))
    assert [pace.text(1, 200), pace.text(100, 200)] == ["1/200", "100/200"]
    *_, last = (pace.text(done, 200) for done in range(102, 140, 2))
    assert last == "138/200, about 31 min left"
    assert pace.text(1, 50) == "1/50"
