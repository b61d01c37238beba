"""The cores that a shard's steps share."""

import time
from concurrent.futures import ThreadPoolExecutor

from gpuwheel.programs.shard.cores import one_core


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
