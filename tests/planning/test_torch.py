"""Which builds an extension of torch gets. No test here downloads torch."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel import Config, UsageError
from gpuwheel.checks.torch_abi import oldest_release
from gpuwheel.cli.torch import torch_lines
from gpuwheel.commands.plan import plan_targets
from gpuwheel.config.discovery import find_settings
from gpuwheel.planning.ci_matrix import matrix
from support.cli import PROJECTS, write_files
from support.context import context_of, plan_folder

EXTENSION = {
    "pyproject.toml": '[project]\nname = "op"\nversion = "1"\n',
    "setup.py": "import psutil\nimport torch\nforced = getenv('OP_FORCE_BUILD')\n",
    "op.cu": "#include <torch/extension.h>\n",
}
STABLE = {"op.cu": "#include <torch/csrc/stable/ops.h>\n"}


@pytest.fixture
def planned(engine, cache, tmp_path, server, monkeypatch):
    monkeypatch.setenv("GPUWHEEL_TORCH_INDEX", server.url)
    names = {"cu126": ("2.8.0", "2.9.0", "2.9.1"), "cpu": ("2.9.1",), "rocm6.4": ("2.9.1",)}
    for variant, versions in names.items():
        files = (
            f"torch-{own}%2B{variant}-cp312-cp312-manylinux_2_28_x86_64.whl" for own in versions
        )
        links = "".join(f'<a href="/{file}#sha256={"0" * 64}">a</a>' for file in files)
        write_files(server.folder, {f"{variant}/torch/index.html": links})

    async def plan(config="", files=None, **options):
        folder = tmp_path / "op"
        write_files(folder, EXTENSION | {"gpuwheel.toml": config} | (files or {}))
        settings = find_settings(str(folder), None, folder)
        context = context_of(engine, tmp_path / "cache")
        return await plan_targets(context, settings, Config(**options), cache)

    return plan


def labels(plan):
    return [target.local_version for target in plan.targets]


@pytest.mark.parametrize(
    ("backends", "torch", "expected"),
    [
        ("cuda", (), ["cu132torch2.16"]),
        ("CUDA", "Torch 2.11; v2.8.0", ["cu128torch2.8", "cu130torch2.11"]),
        (
            "cpu,cuda,rocm,vulkan",
            "2.9",
            ["cputorch2.9", "cu128torch2.9", "rocm6.4torch2.9", "vulkantorch2.9"],
        ),
        ("cuda12", (), ["cu128torch2.10"]),
        ("cuda12.6", "2.7,2.9", ["cu126torch2.7", "cu126torch2.9"]),
        ("cuda12.8,cuda13.0", "2.10,2.11", ["cu128torch2.10", "cu130torch2.11"]),
        ("cuda", "none", ["cu129"]),
    ],
)
async def test_each_torch_gets_the_toolkit_that_it_was_built_with(
    planned, backends, torch, expected
):
    assert labels(await planned(backends=backends, torch=torch)) == expected


async def test_an_undeclared_extension_gets_what_its_setup_py_expects(planned):
    plan = await planned('when."torch2.11".define.OLD = true', backends="cuda", torch="2.11,2.16")
    old, new = (plan.part(target).config for target in plan.targets)
    assert (old.define, new.define) == ({"OLD": "ON"}, {})
    assert (new.build_requires, new.environment) == (("psutil",), {"OP_FORCE_BUILD": "TRUE"})
    target = plan.targets[0]
    assert "libcusparse-dev" in {own.package_name for own in target.environments["sdk"].packages}
    assert target.environments["3.12"].packages[-1].name.startswith("torch-2.11.0-cp312-")
    assert "nvidia-cublas>=13,<14" in {runtime.requirement for runtime in target.kits[0].runtimes}


@pytest.mark.parametrize(
    ("config", "files"),
    [("", {"op.cu": "// It only asks torch for the GPU."}), ('build-requires = "torch"', {})],
)
async def test_a_project_that_only_imports_torch_or_installs_it_by_hand_is_plain(
    planned, config, files
):
    assert labels(await planned(config, files, backends="cuda")) == ["cu129"]


async def test_each_ci_job_plans_the_same_wheel_as_the_whole(planned):
    config = 'backends = "cuda"\ntorch = ["2.11", "2.16"]\nlink = ["dynamic", "static"]'
    whole = await planned(config + '\nmatrix.exclude = "torch2.11 static"')
    assert labels(whole) == ["cu130torch2.11", "cu132torch2.16", "cu132torch2.16.static"]
    for job, target in zip(matrix(whole)["include"], whole.targets, strict=True):
        alone = await planned(config, backends=job["backend"], torch=job["torch"], link=job["link"])
        assert alone.targets == (target,)


async def test_a_python_that_one_release_lacks_is_dropped_for_it(planned):
    plan = await planned(backends="cuda", torch="2.11,2.16", python="3.10,3.12")
    assert [target.pythons for target in plan.targets] == [("3.10", "3.12"), ("3.12",)]


async def test_the_projects_own_requirement_narrows_the_newest(planned):
    requires = EXTENSION["pyproject.toml"] + 'dependencies = ["torch>=2.8,<2.10"]'
    assert labels(await planned("", {"pyproject.toml": requires}, backends="cuda")) == [
        "cu128torch2.9"
    ]
    with pytest.raises(UsageError, match=r"the project requires torch<2\.10,>=2\.8"):
        await planned("", {"pyproject.toml": requires}, backends="cuda", torch="2.11")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backends": "cuda12.9", "torch": "2.11"}, "PyPI's build is for cuda13.0"),
        ({"backends": "cuda", "torch": "2.99"}, "has no such build"),
        ({"backends": "cuda", "python": "3.10"}, "has no wheel for any of the chosen Pythons"),
        ({"backends": "sycl", "torch": "2.11"}, "has no torch for sycl"),
        ({"backends": "cpu", "torch": "2.9", "platforms": "windows"}, "has no torch for cpu on"),
    ],
)
async def test_a_pair_that_does_not_exist_is_refused(planned, options, message):
    with pytest.raises(UsageError, match=message):
        await planned(**options)


@pytest.mark.parametrize(
    ("template", "label"),
    [
        ("+pt{torch_major}{torch_minor}{backend}", "pt29cu128"),
        ("cu.{toolkit}.torch.{torch}", "cu.12.8.torch.2.9"),
        ("cu{toolkit_major}torch{torch}cxx11abiTRUE", "cu12torch2.9cxx11abitrue"),
    ],
)
async def test_a_template_gives_the_names_that_projects_use(planned, template, label):
    plan = await planned(f'torch-label = "{template}"', backends="cuda", torch="2.9")
    assert labels(plan) == [label]


async def test_the_stable_abi_is_built_once_for_each_major_cuda(planned):
    plan = await planned("", STABLE, backends="cuda", torch="2.9,2.10,2.11,2.16")
    built = [(target.local_version, target.torch.release) for target in plan.targets]
    assert built == [("cu128", "2.10"), ("cu130", "2.16")]


async def test_a_package_goes_with_each_torch_only_if_the_extension_needs_it(planned):
    files = {f"{name}/pyproject.toml": f'[project]\nname = "{name}"' for name in ("core", "other")}
    files |= {f"op/{name}": text for name, text in EXTENSION.items()}
    files["op/pyproject.toml"] += 'dependencies = ["core"]'
    plan = await planned('packages = ["core", "other", "op"]', files, backends="cuda", torch="2.11")
    builds = {key.backend: [own.package for own in targets] for key, targets in plan.builds.items()}
    assert builds == {"cuda12.9": ["other"], "cuda13.0": ["core", "op"]}


async def test_any_cuda_wheels_plan_names_the_releases_that_it_fits_beside(engine, cache):
    plan = await plan_folder(context_of(engine, cache), PROJECTS / "saxpy", backends="cuda12.6")
    (line,) = torch_lines(plan.targets[0])
    assert "beside 2.7, 2.8," in line
    assert "not beside 2.6, whose" in line


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"torch": 2.1}, "write it in quotes"),
        ({"torch": "2.9.0 2.9.1"}, "two versions of one release"),
        ({"torch-label": "cu{toolkit}"}, "must name the release"),
        ({"torch-label": "{torch}{abi}"}, "there is no field"),
        ({"when": {"torch2": {"11": {"torch": "2.9"}}}}, "holds only once torch is chosen"),
    ],
)
def test_a_bad_setting_names_its_cause(table, message):
    with pytest.raises(UsageError, match=message):
        Config.parse(table, "the config")


@given(st.text("torch2.1 ,;=*v{}_+n", max_size=14), st.sampled_from(["torch", "torch-label"]))
def test_any_text_is_refused_or_read_the_same_a_second_time(text, key):
    try:
        config = Config.parse({key: text}, "the config")
    except UsageError:
        return
    assert Config.parse(config.model_dump(mode="json", exclude_unset=True), "a record") == config


def test_a_stable_function_is_as_old_as_the_guard_around_it():
    header = """
        int aoti_torch_old(void);
        #if TORCH_FEATURE_VERSION >= TORCH_VERSION_2_10_0
        #ifdef USE_CUDA
        // Unlike torch_newest(), it needs a GPU.
        int torch_newer(void);
        #endif
        #endif
        #if TORCH_FEATURE_VERSION >= TORCH_VERSION_2_12_0
        int torch_newest(void);
        #endif
    """
    names = ("aoti_torch_old", "torch_newer", "torch_newest")
    assert [oldest_release([name], [header]) for name in names] == ["2.9", "2.10", "2.12"]
