import pytest

from support.cli import REPOSITORY, Cli
from support.engines import DAGGER


@pytest.fixture
def bare_dagger(saxpy):
    """Dagger's command line, in another project's folder. It colours even a pipe, unless told."""
    if not DAGGER:
        pytest.skip("the dagger command is not installed")
    return Cli(saxpy, ["env", "NO_COLOR=1", DAGGER, "--progress=plain"])


@pytest.fixture
def dagger(bare_dagger):
    """The same, with gpuwheel as its module."""
    return Cli(bare_dagger.cwd, [*bare_dagger.program, "-m", REPOSITORY])
