import tomllib

import pytest
import rattler

from gpuwheel.locks import FOLDER, load_lock, lock_path

DEFINITIONS = sorted(path.stem for path in FOLDER.glob("*.toml"))


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_lock_satisfies_its_definition_and_names_no_server(name):
    tables = tomllib.loads((FOLDER / f"{name}.toml").read_text())["environments"]
    locked = load_lock(name, "linux-64").environments
    assert locked.keys() == tables.keys()
    for environment, table in tables.items():
        versions = dict(package.name.rsplit("-", 2)[:2] for package in locked[environment])
        for package, *constraint in map(str.split, table["specs"]):
            version = rattler.Version(versions[package])
            assert not constraint or rattler.VersionSpec(constraint[0]).matches(version)
    assert "://" not in lock_path(name, "linux-64").read_text()
