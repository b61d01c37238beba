"""The cores that a shard's steps share."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from gpuwheel.programs.shard.cores import one_core
from gpuwheel.programs.shard.deferred import Deferred
from gpuwheel.programs.shard.main import _compile


def test_no_more_compiles_run_than_there_are_cores(tmp_path):
    running = set()

    def compile_one(number):
        with one_core(tmp_path, 2):
            running.add(number)
            time.sleep(0.05)
            at_once = len(running)
            running.remove(number)
        return at_once

    with ThreadPoolExecutor(6) as pool:
        assert max(pool.map(compile_one, range(6))) == 2


def test_compiles_of_one_output_never_run_together(tmp_path, monkeypatch):
    for name in ("CCACHE", "OUT", "BUILD"):
        monkeypatch.setenv(f"GPUWHEEL_MOUNT_{name}", str(tmp_path))
    monkeypatch.setenv("GPUWHEEL_JOBS", "2")
    argv = ["/bin/sh", "-c", "mkdir busy && sleep 0.1 && rmdir busy"]
    job = Deferred(tmp_path, tmp_path / "shared.o", argv, {"PATH": os.defpath})
    failed, spans = _compile([job, job])
    assert (failed, len(spans)) == ([], 2)
