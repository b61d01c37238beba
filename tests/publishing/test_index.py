"""`gpuwheel index`, with real installers."""

import html
import json
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

import gpuwheel
from gpuwheel.installing import commands
from gpuwheel.installing.listing import read_index
from gpuwheel.installing.offers import Catalogue
from gpuwheel.publishing.manifest import read_manifest
from gpuwheel.publishing.pages import page_paths, pages
from support.cli import REPOSITORY
from support.wheels import tagged_wheel


def command_for(folder, url, wheel, backend, installer):
    offers = Catalogue(read_index(str(folder))[1]).offers("demo")
    (own,) = (own for own in offers if (own.first.name, own.first.label) == (wheel.name, backend))
    if installer == "uv project":
        lines = commands.for_pyproject(own, url).removeprefix("[project]")
        return f"cat >>pyproject.toml <<'END'{lines}\nEND\nuv sync"
    if installer == "pip":
        return commands.as_text("pip", commands.for_pip(own, url))
    return commands.as_text("uv pip", commands.for_uv(own, url))


@pytest.fixture
async def newer_on_pypi(built, tmp_path):
    wheels = [built(version, "cpu", local=False, folder="cpu") for version in ("1.0", "9.0")]
    wheels += [
        built("9.0", "cpu", name=name, local=False, folder="cpu") for name in ("base", "other")
    ]
    await gpuwheel.index(wheels, tmp_path / "pypi")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_each_backend_and_release_is_installed_though_pypi_has_a_newer(
    cli, built, site, install, newer_on_pypi, installer
):
    wheels = {}
    for version in ("1.0", "1.1"):
        needs = "Requires-Dist: other\n"
        for label in ("cu126", "vulkan"):
            wheels[version, label] = built(version, label, folder=version, metadata=needs)
        assert cli.run("index", version, "--output", "my site").returncode == 0
    for (version, label), wheel in wheels.items():
        site.negotiates = version == "1.1"
        command = command_for(cli.cwd / "my site", f"{site.url}/my%20site", wheel, label, installer)
        assert install(f"{command}\npython -c 'import other'") == f"{version} {label}"
    for ending in ("site/cu126/demo/", "site/cu126/demo/index.json", "cu126-py3.*whl.metadata"):
        assert any(re.search(f"{ending}$", path) for path in site.requests)


async def test_the_commands_in_the_manual_work_and_pip_needs_their_pin(
    built, site, install, newer_on_pypi, tmp_path
):
    await gpuwheel.index([built("1.2.3", "cu126")], tmp_path / "whl")
    page = (REPOSITORY / "docs/guides/publishing.md").read_text().replace("https://host", site.url)
    lines = re.findall(r"(?m)^(?:uv )?pip install .*", page)
    assert [install(line) for line in lines] == ["1.2.3 cu126"] * 2
    unpinned = [install(line.replace("==1.2.3+cu126", "")) for line in lines]
    assert unpinned == ["9.0 cpu", "1.2.3 cu126"]


@pytest.mark.parametrize("installer", ["pip", "uv", "uv project"])
@pytest.mark.parametrize("local", [True, False])
async def test_a_required_package_of_the_same_index_is_used_with_or_without_a_local_version(
    built, site, install, newer_on_pypi, tmp_path, installer, local
):
    wheel = built(local=local, metadata="Requires-Dist: base>=1\nRequires-Dist: other\n")
    await gpuwheel.index([wheel, built(name="base", local=local)], tmp_path / "whl")
    command = command_for(tmp_path / "whl", f"{site.url}/whl/", wheel, "vulkan", installer)
    check = "python -c 'import other, base; assert base.BUILD == \"1.0 vulkan\"'"
    assert install(f"{command}\n{check}") == "1.0 vulkan"


@pytest.mark.parametrize(
    ("installer", "preset", "theirs_is_local"),
    [
        ("pip", "PIP_EXTRA_INDEX_URL={}/", True),
        ("pip", "PIP_EXTRA_INDEX_URL={}/", False),
        ("pip", "PIP_FIND_LINKS={}/demo/", True),
        ("uv", "UV_EXTRA_INDEX_URL={}/ UV_INDEX_STRATEGY=unsafe-best-match", True),
    ],
)
async def test_a_plain_version_wins_over_an_index_that_the_machine_presets(
    built, site, install, tmp_path, installer, preset, theirs_is_local
):
    # The more exact tag would make the other wheel win a tie.
    tag = f"cp3{sys.version_info.minor}-none-manylinux_2_28_x86_64"
    theirs = built("1.0", "cpu", local=theirs_is_local, folder="theirs", tag=tag)
    await gpuwheel.index([theirs], tmp_path / "preset")
    await gpuwheel.index([wheel := built(local=False)], tmp_path / "whl")
    command = command_for(tmp_path / "whl", f"{site.url}/whl/", wheel, "vulkan", installer)
    assert install(f"export {preset.format(f'{site.url}/preset/cpu')}\n{command}") == "1.0 vulkan"


async def test_requires_python_keeps_a_release_from_a_python_that_it_rules_out(
    built, site, install, tmp_path
):
    wheels = [built("1.0"), built("2.0", metadata="Requires-Python: >=3.99,<4\n")]
    await gpuwheel.index(wheels, tmp_path / "whl")
    assert install(f"pip install demo --index-url {site.url}/whl/vulkan/") == "1.0 vulkan"
    assert not any("2.0" in path for path in site.requests)


async def test_links_can_point_at_another_server(built, site, install, tmp_path):
    wheel = built(folder="v1.0-vulkan")
    await gpuwheel.index([wheel], tmp_path / "whl", link=site.url + "/v{version}-{backend}")
    assert not list(tmp_path.glob("whl/**/*.whl"))
    assert install(f"uv pip install demo --index {site.url}/whl/vulkan/") == "1.0 vulkan"


async def test_other_bytes_replace_a_wheel_only_on_request(built, tree, tmp_path):
    await gpuwheel.index([built()], folder := tmp_path / "whl")
    before = tree(folder)
    alone = shutil.copy(built(), tmp_path)
    assert (await gpuwheel.index([alone], folder)).files[0].action == "present"
    changed = built(files={"more": b""})
    with pytest.raises(gpuwheel.UsageError, match="has another file called"):
        await gpuwheel.index([built("2.0"), changed], folder)
    assert tree(folder) == before
    await gpuwheel.index([changed], folder, replace=True)
    assert [path.read_bytes() for path in folder.glob("files/*/*.whl")] == [changed.read_bytes()]


async def test_a_failure_at_any_rename_leaves_the_old_index_and_no_dead_link(
    built, tree, tmp_path, monkeypatch
):
    await gpuwheel.index([built()], folder := tmp_path / "whl")
    before, wheels, real = tree(folder), [built("2.0"), built("2.0", "cu126")], Path.replace
    renames, failing = [], 0

    def replace(path, target):
        renames.append(target)
        if len(renames) == failing:
            raise OSError(28, "No space left on device")
        moved = real(path, target)
        for page in folder.glob("*/*/index.json"):
            links = (
                file["url"].replace("%2B", "+") for file in json.loads(page.read_text())["files"]
            )
            assert all((page.parent / link).exists() for link in links)
        return moved

    monkeypatch.setattr(Path, "replace", replace)
    while failing <= len(renames):
        failing, renames = failing + 1, []
        try:
            await gpuwheel.index(wheels, folder)
        except OSError:
            assert tree(folder) == before
    assert failing > 10
    assert len(read_manifest(folder).wheels) == 3


async def test_an_index_of_format_1_keeps_all_its_wheels(built, tmp_path):
    (folder := tmp_path / "whl").mkdir()
    stored = shutil.copy(REPOSITORY / "tests/data/index-v1.json", folder / "gpuwheel-index.json")
    before = read_manifest(folder).wheels
    await gpuwheel.index([built()], folder)
    assert set(before) < set(read_manifest(folder).wheels)
    assert all(entry.name in (folder / "index.html").read_text() for entry in before)
    assert json.loads(Path(stored).read_text())["index_version"] == 1


def test_the_paths_of_the_pages_are_known_without_rendering_them(tmp_path):
    shutil.copy(REPOSITORY / "tests/data/index-v1.json", tmp_path / "gpuwheel-index.json")
    manifest = read_manifest(tmp_path)
    assert page_paths(manifest) == pages(manifest).keys()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("index.html", "My docs", "that gpuwheel did not write"),
        ("vulkan/demo/index.html", "Links by hand", "that gpuwheel did not write"),
        ("gpuwheel-index.json", '{"index_version": 2}', "a later gpuwheel"),
        ("gpuwheel-index.json", "[" * 100_000, "is damaged"),
    ],
    ids=["front page", "project page", "later format", "damaged"],
)
async def test_a_folder_that_is_not_ours_is_left_alone(
    built, tree, tmp_path, name, content, message
):
    (file := tmp_path / "whl" / name).parent.mkdir(parents=True)
    file.write_text(content)
    with pytest.raises(gpuwheel.UsageError, match=message):
        await gpuwheel.index([built()], tmp_path / "whl")
    assert tree(tmp_path / "whl") == {file: content.encode()}


async def test_a_wheel_with_no_record_goes_by_its_version_or_by_the_option(tmp_path):
    wheels = [
        tagged_wheel(tmp_path, {}, version=version) for version in ("1+cu121", "1+rocm6.4", "2")
    ]
    await gpuwheel.index(wheels, tmp_path / "whl", gpuwheel.Config(backends="CUDA 12.9"))
    entries = read_manifest(tmp_path / "whl").wheels
    assert [(entry.backend, entry.smoke) for entry in entries] == [
        ("cu121", ()),
        ("cu129", ()),
        ("rocm6.4", ()),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.whl"], "does not exist"),
        (["."], "has no wheel"),
        (["broken/demo-1-py3-none-any.whl"], "truncated or damaged"),
        (["dist", "--link", "https://me:word@host/x"], "would see the login"),
        (["dist", "--link", "https://host/{verison}"], "Did you mean 'version'?"),
        (["dist", "--url", "javascript:alert(1)"], "not a plain http or https address"),
    ],
)
def test_bad_input_is_rejected_and_writes_nothing(cli, built, arguments, message):
    (cli.cwd / "broken").mkdir()
    (cli.cwd / "broken/demo-1-py3-none-any.whl").write_bytes(built().read_bytes()[:200])
    result = cli.run("index", *arguments, "-o", "whl")
    assert result.returncode == 2, result.stderr
    assert message in result.stderr
    assert not (cli.cwd / "whl").exists()


async def test_a_wheel_changes_its_address_only_on_request_and_a_damaged_copy_is_repaired(
    built, tmp_path
):
    wheel, folder, link = built(), tmp_path / "whl", "https://host.invalid/files"
    (wheel.parent / f"._{wheel.name}").touch()

    async def add(**options):
        (done,) = (await gpuwheel.index([wheel.parent], folder, **options)).files
        return done.action, [path.read_bytes() for path in folder.glob("files/*/*.whl")]

    await add()
    next(folder.glob("files/*/*.whl")).write_bytes(bytes(wheel.stat().st_size))
    assert await add(link=link) == ("present", [wheel.read_bytes()])
    assert await add(link=link, replace=True) == ("replaced", [])
    assert await add() == ("present", [])
    assert await add(replace=True) == ("replaced", [wheel.read_bytes()])
    with pytest.raises(gpuwheel.UsageError, match="two files called"):
        await gpuwheel.index([wheel, built(folder="b", files={"a": b""})], folder, replace=True)


async def test_adding_a_wheel_to_an_index_of_2000_takes_under_3_seconds(built, tmp_path):
    stored = json.loads((REPOSITORY / "tests/data/index-v1.json").read_bytes())
    stored["wheels"] = [
        entry
        | {
            "name": f"{name}-0.{number}+{entry['backend']}-py3-none-any.whl",
            "requires": [*entry["requires"], *requires],
        }
        for entry in stored["wheels"][:2]
        for number in range(500)
        for name, requires in [("base", ["numpy>=1"]), ("plugin", [f"base==0.{number}"])]
    ]
    (folder := tmp_path / "whl").mkdir()
    (folder / "gpuwheel-index.json").write_text(json.dumps(stored))
    start = time.process_time()
    await gpuwheel.index([built()], folder)
    assert time.process_time() - start < 3
    assert '"plugin==0.7+cpu" "base==0.7+cpu"' in html.unescape((folder / "index.html").read_text())
