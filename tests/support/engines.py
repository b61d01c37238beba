"""Finds the Dagger engine that Dagger's own variables name. No test uses a fake engine."""

import os
import shutil

import pytest

from gpuwheel.engines import ENGINES

VARIABLES = ("DAGGER_SESSION_PORT", "_EXPERIMENTAL_DAGGER_RUNNER_HOST")
NO_ENGINE = f"NO DAGGER ENGINE: set {VARIABLES[1]}, or run the tests under `dagger run`"
HAS_ENGINE = any(map(os.environ.get, VARIABLES))
DAGGER = os.environ.get("_EXPERIMENTAL_DAGGER_CLI_BIN") or shutil.which("dagger")
SECOND_ENGINE = os.environ.get("GPUWHEEL_TEST_SECOND_ENGINE")
IMAGE = os.environ.get("GPUWHEEL_TEST_IMAGE")

#: Parameters for a test of every engine.
EVERY_ENGINE = [
    pytest.param(name, marks=pytest.mark.dagger if name == "dagger" else ()) for name in ENGINES
]
#: The same parameters for a long test, where `host` runs only with the slow tests.
ISOLATING_ENGINES = [EVERY_ENGINE[0], pytest.param("host", marks=pytest.mark.slow), EVERY_ENGINE[2]]
