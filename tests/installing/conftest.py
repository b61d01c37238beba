"""An index of several packages and releases, and the machines to choose for."""

import functools

import pytest

from gpuwheel.commands import install
from gpuwheel.installing import hardware
from support.machines import write_index


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("index"))


@pytest.fixture
def plan_on(index, tmp_path, monkeypatch):
    """Returns a function that plans an installation on a machine of the table, and on no other."""

    def plan(machine, name, **options):
        python = machine.write(root := tmp_path / "root")
        monkeypatch.setenv("PATH", str(python.parent))
        monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
        monkeypatch.setattr(hardware, "_TOOL_FOLDERS", ())
        monkeypatch.setattr(hardware, "_from_driver", lambda _: ([], ""))
        find = functools.partial(hardware.find_hardware, root=root)
        monkeypatch.setattr(install, "find_hardware", find)
        return install.plan_installation(name, str(index), python=str(python), **options)

    return plan
