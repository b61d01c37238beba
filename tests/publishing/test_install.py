"""`gpuwheel install`, from a served index into real environments."""

import sys

import pytest

import gpuwheel
from support.cli import Cli
from support.machines import write_index

INSTALL = f"{sys.executable} -m gpuwheel install"


@pytest.fixture
def with_pip(pip):
    """A line of shell that lets the active environment import pip."""
    return f'echo {pip.parent} >"$(echo .venv/lib/*/site-packages)/pip.pth"\n'


@pytest.fixture
async def index(built, site, tmp_path):
    cuda = {"metadata": "Requires-Dist: other\n"}
    wheels = [built("1.0", "cpu"), built("1.0", "cu126", **cuda), built("1.1", "vulkan")]
    await gpuwheel.index(wheels, tmp_path / "my whl")
    theirs = [
        built("9.0", "cpu", name=name, local=False, folder="cpu") for name in ("demo", "other")
    ]
    await gpuwheel.index(theirs, tmp_path / "pypi")
    return f"{site.url}/my%20whl"


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_wheel_goes_into_the_active_environment(index, install, with_pip, installer):
    command = f"{INSTALL} Demo==1.0 --index {index}/index.html --backend cuda --gpu none"
    script = f"{with_pip * (installer == 'pip')}{command} | grep '{installer} .*install '"
    assert install(f"{script}\npython -c 'import other'") == "1.0 cu126"


@pytest.mark.parametrize("installer", ["pip", "uv"])
async def test_another_backends_distribution_is_removed_first(
    built, site, install, tmp_path, with_pip, installer
):
    wheels = [built("1.0", "cpu", local=False)]
    own = {"files": {"demo.py": b"BUILD = 'suffixed'"}, "local": False, "name": "demo_vulkan"}
    await gpuwheel.index([*wheels, built("1.0", "vulkan", **own)], tmp_path / "whl")
    command = f"{INSTALL} demo --index {site.url}/whl --installer {installer} --gpu other --backend"
    script = f"{with_pip}{command} cpu\n{command} vulkan\ntest $(uv pip freeze | grep -c demo) = 1"
    assert install(script) == "suffixed"


def test_a_dry_run_prints_the_command_alone_and_no_login(cli, server, tmp_path):
    write_index(server.folder)
    url = server.url.replace("//", "//me:s3cr%40t@")
    arguments = ("llama", "--dry-run", "--gpu", "RTX 4090", "--python", sys.executable)
    result = cli.run("install", *arguments, "--index", f"{url}/cu129/", "--installer", "PIP")
    assert result.returncode == 0, result.stderr
    hidden = server.url.replace("//", "//***@")
    assert result.stdout.endswith(
        f"pip install llama==1.1+cu129 --extra-index-url {hidden}/cu129/\n"
    )
    assert "With NVIDIA's driver 580 or later" in result.stderr
    assert server.logins == {"Basic bWU6czNjckB0"}
    result = cli.run("install", "kernels", "--index", url, "--gpu", "none")
    assert result.returncode == 1
    assert not result.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is no index that gpuwheel has made"),
        ("<html>", "is damaged"),
        ('{"index_version": 2, "wheels": []}', "a later gpuwheel"),
        (
            '{"index_version": 1, "wheels": [{"name": "a-1-py3-none-any.whl", "backend": "-x"}]}',
            "is damaged",
        ),
        ("[" * 100_000, "is damaged"),
    ],
    ids=["absent", "page", "later", "option", "nested"],
)
def test_what_is_no_index_is_refused(cli, server, content, message):
    if content:
        (server.folder / "gpuwheel-index.json").write_text(content)
    result = cli.run("install", "a", "--index", server.url)
    assert result.returncode == 2
    assert message in result.stderr


def test_it_loads_none_of_the_builds_libraries(tmp_path, table_index):
    cli = Cli(tmp_path, (sys.executable, "-X", "importtime", "-m", "gpuwheel"))
    result = cli.run("install", "llama", "--index", table_index, "--dry-run")
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "gpuwheel.installing.choice" in loaded
    assert not loaded & {
        "anyio",
        "elftools",
        "httpx",
        "pydantic",
        "rich.console",
        "gpuwheel.engines",
    }
