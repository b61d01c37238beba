"""Uploads with twine, to a real index server."""

import pytest

from gpuwheel import Config, UsageError
from gpuwheel.publishing.distributions import read_distributions
from gpuwheel.publishing.pypi import Server
from support.fake_pypi import LOGIN


def test_an_upload_can_be_repeated_and_replaces_nothing(cli, built, pypiserver, install):
    first, arguments = built(local=False), ("publish", "--pypi-url", pypiserver)
    assert "would add" in cli.run(*arguments, "--dry-run", **LOGIN).stdout
    assert not list(cli.cwd.glob("packages/*"))
    result = cli.run(*arguments, **LOGIN)
    assert result.returncode == 0, result.stderr
    second = built("2.0", local=False)
    assert cli.run(*arguments, **LOGIN).stdout.split()[1:] == [
        *("present", first.name),
        *("added", second.name),
    ]
    index = pypiserver.replace("//", "//me:pypi-s3cr3t@")
    assert install(f"uv pip install demo --index {index}simple/") == "2.0 vulkan"

    built("2.0", local=False, files={"more": b""}), built("3.0", local=False)
    result = cli.run(*arguments, "--replace", **LOGIN)
    assert result.returncode == 2
    assert "replaces no file" in result.stderr
    assert len(list(cli.cwd.glob("packages/*"))) == 2


def test_a_refused_login_is_reported_without_the_password(cli, built, pypiserver, site):
    config = f'publish = {{ pypi = "{pypiserver}", pypi-simple-url = "{site.url}/empty/" }}'
    (cli.cwd / "gpuwheel.toml").write_text(config)
    result = cli.run("publish", built(), **LOGIN | {"TWINE_PASSWORD": "wrong-secret"})
    assert result.returncode == 1, result.stderr
    assert "403" in result.stderr
    assert "wrong-secret" not in result.stderr


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"local": True}, "its version has a `\\+`"),
        ({"tag": "py3-none-linux_x86_64"}, "neither manylinux nor musllinux"),
        ({"metadata": "Requires-Dist: a @ https://host/a.whl\n"}, "by its address"),
        ({"files": {"weights": bytes(100 << 20)}}, "the limit is 104.9 MB"),
    ],
    ids=["version", "tag", "requirement", "size"],
)
def test_pypis_own_rules_are_applied_with_no_request(built, details, message):
    wheels, _ = read_distributions([built(**{"local": False} | details)])
    for spelling in (True, "Test PyPI", "https://upload.pypi.org/legacy/"):
        server = Server.named(Config.for_publishing(pypi=spelling).publish.pypi, None, None)
        with pytest.raises(UsageError, match=message):
            server.require_acceptable(wheels)
