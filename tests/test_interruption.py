"""Builds that are killed, interrupted, or run at the same time."""

import contextlib
import json
import signal

import psutil
import pytest

from support.cli import replace_in, wait_for


def descendants_once_running(process, text):
    """Wait until a descendant has `text` in its command line, and return them all."""

    def found():
        assert process.poll() is None, process.stderr.read()
        with contextlib.suppress(psutil.NoSuchProcess):
            descendants = psutil.Process(process.pid).children(recursive=True)
            return any(text in " ".join(child.cmdline()) for child in descendants) and descendants

    return wait_for(found)


def all_dead(processes):
    def is_dead(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_for(lambda: all(map(is_dead, processes)), 5)


@pytest.mark.slow
def test_after_a_kill_in_every_stage_the_next_run_succeeds(cli, saxpy, cold_cache):
    fresh = cold_cache(toolchains=False)
    arguments = (saxpy, "--backend", "cpu")
    with cli.start("build", *arguments, GPUWHEEL_CACHE_DIR=fresh) as process:
        wait_for(lambda: any(fresh.glob("v1/environments/*-tools-*/lib")))
        process.kill()
    for program in (
        "programs.requirements",
        "cc1plus",
        "linux.repair",
        "programs.check",
        "linux.smoke",
    ):
        with cli.start("build", *arguments, GPUWHEEL_CACHE_DIR=fresh) as process:
            children = descendants_once_running(process, program)
            process.kill()
        assert all_dead(children)
        assert not list(cli.cwd.glob("dist/*.whl"))
    survivor = cli.build(*arguments, GPUWHEEL_CACHE_DIR=fresh)
    assert (
        survivor.record["wheels"][0]["sha256"]
        == cli.build(*arguments).record["wheels"][0]["sha256"]
    )


# The dagger engine's steps are not child processes, so engines/test_dagger.py tests them.
@pytest.mark.parametrize("engine_name", ["local", "host"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_every_child(cli, saxpy, engine_name, number):
    hang = "add_custom_target(hang ALL COMMAND sleep 987)\ninstall("
    replace_in(saxpy / "CMakeLists.txt", "install(", hang)
    with cli.start("build", saxpy, "--backend", "cpu", "--engine", engine_name) as process:
        children = descendants_once_running(process, "sleep 987")
        process.send_signal(number)
        _, stderr = process.communicate(timeout=10)
    assert all_dead(children)
    assert "Traceback" not in stderr
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        (record,) = cli.cwd.glob("dist/*.record.json")
        assert json.loads(record.read_text())["status"] == "interrupted"


@pytest.mark.slow
def test_two_runs_at_once_share_a_cache_and_run_each_step_once(cli, saxpy, cold_cache):
    fresh = cold_cache(toolchains=False)
    runs = [
        cli.start("build", saxpy, "-b", "cpu", "--json", GPUWHEEL_CACHE_DIR=fresh) for _ in "ab"
    ]
    outputs = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    first, second = (json.loads(stdout)[0] for stdout, _ in outputs)
    assert first["wheels"] == second["wheels"]
    steps = [
        step for record in (first, second) for stage in record["stages"] for step in stage["steps"]
    ]
    steps = [step for step in steps if not step["name"].startswith("device ")]
    ran = sorted(step["key"] for step in steps if not step["cached"])
    assert ran == sorted({step["key"] for step in steps})
