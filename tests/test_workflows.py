"""The workflows in the repository and in its docs, the action, and what they report to GitHub."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from gpuwheel.engines.lockfile import load_lock
from gpuwheel.engines.values import Environment
from gpuwheel.locks.solve import solve
from support.action import ACTION, filled, run_action
from support.cli import REPOSITORY, Cli, commit_all, replace_in
from support.pins import BUILD_PINS, PINS, pin_variables, read_pyproject

MANUAL = (REPOSITORY / "docs/guides/ci.md").read_text()
REUSABLE = ".github/workflows/wheels.yml"
#: A new release of either may add a rule, so their versions are fixed.
LINTERS = ["actionlint ==1.7.12", "shellcheck ==0.11.0"]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A repository of gpuwheel, with the changes that are not yet committed."""
    copy = tmp_path_factory.mktemp("published") / "gpuwheel"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "dist", "__pycache__"))
    shutil.copy(REPOSITORY / ".gitattributes", copy)
    commit_all(copy)
    return copy


async def test_actionlint_finds_nothing(engine, tmp_path):
    packages = await solve(LINTERS)
    installed = await engine.install(Environment(mount="lint", packages=packages))
    await engine.export(await engine.select(installed.tree, "", ["bin", "lib"]), tmp_path)
    texts = [path.read_text() for path in REPOSITORY.glob(".github/workflows/*.yml")]
    texts += [path.read_text() for path in REPOSITORY.glob("examples/*/workflow.yml")]
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    # actionlint checks an action's inputs only if the action is in the same repository.
    texts = [re.sub(r"(?m)OWNER/gpuwheel@main|\./(gpuwheel)?$", "./action", text) for text in texts]
    texts = [re.sub(r"OWNER/gpuwheel(/.*)@main", r".\1", text) for text in texts]
    # It does not lint an action's own steps, so they are given to it as the steps of a job.
    inputs = {name: details | {"type": "string"} for name, details in ACTION["inputs"].items()}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    texts.append(yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}))
    for folder in (".git", ".github/workflows", "action"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(REPOSITORY / "action.yml", tmp_path / "action")
    (tmp_path / REUSABLE).write_text(next(text for text in texts if "job.workflow_sha" in text))
    for number, text in enumerate(texts):
        (tmp_path / f".github/workflows/{number}.yml").write_text(text)
    assert len(texts) >= 4
    argv = [tmp_path / "bin/actionlint", f"-shellcheck={tmp_path}/bin/shellcheck"]
    # GitHub has had these since April 2026, which is after this release of actionlint.
    argv += ['-ignore=property "workflow_(repository|sha)" is not defined']
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == ""
    assert result.returncode == 0, result.stderr


async def test_the_one_liner_works_where_namespaces_are_forbidden(
    engine, cache, saxpy, published, tmp_path
):
    await engine.install(load_lock("base", "linux-64").environment("sandbox"))
    (bwrap,) = cache.glob("v1/environments/local-sandbox-*/bin/bwrap")
    jail = (bwrap, "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "bash", "-ec")
    line = re.search(r"```sh\n(uvx .*)\n", MANUAL)[1]
    assert f"- run: {line}\n" in MANUAL
    result = Cli(saxpy, jail).run(line, GPUWHEEL=published.as_uri(), **pin_variables(tmp_path))
    assert result.returncode == 0, result.stderr
    assert "computed on llvmpipe" in result.stdout


@pytest.mark.slow
def test_the_action_saves_its_cache_after_a_failure_and_tells_github_of_it(
    saxpy, published, cold_cache, tmp_path
):
    saved, inputs = {}, {"backend": "cpu", "args": "-D 'TEXT=a $(b) *'\n--python 3.12"}
    inputs |= {"provenance": "true", "job_env": {"ACTIONS_ID_TOKEN_REQUEST_URL": "unused"}}
    replace_in(saxpy / "CMakeLists.txt", "# Versioned", 'message("::error::${TEXT}")\n# Versioned')
    fixed = shutil.copytree(saxpy, tmp_path / "second")
    replace_in(saxpy / "src/cpu.cpp", "#include", "int broken = oops;\n#include")
    passed, log, summary = run_action(
        published, saxpy, tmp_path / "1", saved, cold_cache(), **inputs
    )
    assert not passed, log
    assert len(saved) == 2, log
    for key, file in ((PINS, "constraint.txt"), (BUILD_PINS, "build-constraint.txt")):
        pins = (tmp_path / "1/gpuwheel" / file).read_text().splitlines()
        assert pins == read_pyproject()["tool"]["uv"][key]
    receipt = tomllib.loads((tmp_path / "1/gpuwheel/tool/gpuwheel/uv-receipt.toml").read_text())
    assert receipt["tool"]["constraints"]
    assert receipt["tool"][BUILD_PINS]
    (artifact,) = (folder for key, folder in saved.items() if key.startswith("artifact gpuwheel-"))
    assert list(artifact.glob("*.record.json"))
    saved = {key: file for key, file in saved.items() if file != artifact}
    assert "::group::cpu wheel (wheel 3.12)\n" in log
    assert "::error::a $(b) *\n" in log
    commands = re.sub(r"(?s)::stop-commands::(\w+)\n.*?::\1::\n", "", log)
    (error,) = re.findall(r"(?m)^\s*::error.*", commands)
    assert re.match(
        r"::error title=saxpy for cpu on linux-x86_64,file=src/cpu.cpp,line=\d+::.*%0A.*oops", error
    )
    assert "| failed in wheel |" in summary
    assert "'oops' was not declared" in summary

    passed, log, summary = run_action(
        published, fixed, tmp_path / "2", saved, cold_cache(), **inputs
    )
    assert passed, log
    assert [file.suffix for file in saved["provenance"]] == [".whl"]
    assert re.search("[12] of 3 compiles from the cache", log)
    assert re.search(r"\| passed \| saxpy-1.2.3\+cpu-.* \| computed on ", summary)


@pytest.mark.parametrize(
    ("value", "advice"), [("true", "id-token: write"), ("yes", "true or false")]
)
def test_provenance_that_cannot_be_signed_stops_the_action_before_the_build(
    tmp_path, value, advice
):
    passed, log, _ = run_action(
        REPOSITORY, tmp_path, tmp_path / "1", {}, tmp_path, provenance=value
    )
    assert not passed
    assert advice in log
    assert log.count("\n") == 1


def test_each_job_of_a_matrix_has_its_own_artifact_and_keeps_it_when_run_again(tmp_path):
    (setup,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == "setup")
    assert "toJSON(matrix)" in setup["env"]["MATRIX"]
    env = dict.fromkeys(setup["env"], "") | {"PATH": os.environ["PATH"], "RUNNER_OS": "Linux"}
    env |= {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": REPOSITORY, "GITHUB_PATH": os.devnull}
    env["GITHUB_OUTPUT"] = tmp_path / "output"
    for python in ("3.12", "3.13", "3.12"):
        matrix = {"MATRIX": json.dumps({"python": python}, indent=2)}
        subprocess.run(
            ["bash", "-ec", f"uv() {{ :; }}\n{setup['run']}"], env=env | matrix, check=True
        )
    first, other, again = re.findall(r"(?m)^name=([\w.-]+)$", env["GITHUB_OUTPUT"].read_text())
    assert first != other
    assert first == again


def test_every_action_that_we_run_is_pinned_to_one_commit():
    files = [REPOSITORY / "action.yml", *REPOSITORY.glob(".github/workflows/*.yml")]
    used = {text for file in files for text in re.findall(r"uses: (?!\./)(.*)", file.read_text())}
    assert [text for text in used if not re.search(r"@[0-9a-f]{40} # v\d+\.\d+\.\d+$", text)] == []
    assert len({text.partition("@")[0] for text in used}) == len(used)


def test_the_manuals_workflows_fetch_the_tags():
    workflows = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", MANUAL, re.S))
    steps = [step for file in workflows for job in file["jobs"].values() for step in job["steps"]]
    checkouts = [step for step in steps if "actions/checkout" in step.get("uses", "")]
    assert {step["with"].get("fetch-depth") for step in checkouts} == {0}


def test_a_clone_with_windows_settings_has_the_same_bytes(published, tmp_path):
    subprocess.run(["git", "clone", "-qc", "core.autocrlf=true", published, tmp_path], check=True)
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=tmp_path, text=True)
    changed = [
        name
        for name in filter(None, names.split("\0"))
        if (tmp_path / name).read_bytes() != (published / name).read_bytes()
    ]
    assert changed == []


def test_the_matrix_has_a_job_for_each_backend_that_a_build_takes(cli, saxpy):
    line = cli.run("plan", saxpy, "-b", "cuda12,vulkan", "--matrix").stdout
    jobs = json.loads(line)["include"]
    assert line.count("\n") == 1
    assert [job["backend"] for job in jobs] == ["cuda12.9", "vulkan"]
    assert {job["runner"] for job in jobs} == {"ubuntu-latest"}


@pytest.mark.slow
def test_the_reusable_workflow_plans_shards_and_joins_them(saxpy, published, cold_cache, tmp_path):
    workflow, saved = yaml.safe_load((REPOSITORY / REUSABLE).read_text()), {}
    inputs = {
        name: own["default"] for name, own in workflow[True]["workflow_call"]["inputs"].items()
    }
    inputs |= {"backend": "cpu", "shards": "2", "args": "-D 'TEXT=a b'"}
    outputs = {}

    def run_job(name, matrix, jobs=1):
        (workspace := tmp_path / f"{name} {len(list(tmp_path.iterdir()))}").mkdir()
        known = {f"inputs.{key}": value for key, value in inputs.items()}
        unset = ("matrix.link", "matrix.cpu", "matrix.torch")
        known |= dict.fromkeys((*unset, "job.workflow_repository", "job.workflow_sha"), "")
        known |= {f"matrix.{key}": value for key, value in matrix.items()}
        temp, cache = workspace.with_name(f"temp {workspace.name}"), cold_cache()
        for step in workflow["jobs"][name]["steps"]:
            options = filled(step.get("with", {}) | step.get("env", {}), known)
            if "checkout" in step.get("uses", ""):
                origin = published if "repository" in options else saxpy
                shutil.copytree(origin, workspace / options["path"])
            elif "uses" in step:
                context = {"github.job": name, "toJSON(matrix)": json.dumps(matrix)}
                context |= {"strategy.job-total": str(jobs)}
                action = workspace / step["uses"]
                passed, log, _ = run_action(
                    action, workspace, temp, saved, cache, (), context, **options
                )
                assert passed, log
            else:
                path = f"{temp}/gpuwheel/bin:{os.environ['PATH']}"
                env = options | {"PATH": path, "GITHUB_OUTPUT": temp / "outputs"}
                result = Cli(workspace, ("bash", "-eo", "pipefail", "-c")).run(step["run"], **env)
                assert result.returncode == 0, result.stderr
                lines = (temp / "outputs").read_text().splitlines()
                outputs.update(line.split("=", 1) for line in lines)
        return log

    run_job("plan", {})
    shards, (build,) = (json.loads(outputs[name])["include"] for name in ("shards", "builds"))
    assert [matrix["shard"] for matrix in shards] == ["1/2", "2/2"]
    for matrix in shards:
        run_job("shard", matrix, 2)
    assert [key.partition("-gpuwheel")[0] for key in saved] == ["artifact shard-of"] * 2
    assert "3 of 3 compiles from the cache" in run_job("build", build, 20)
    (artifact,) = (folder for key, folder in saved.items() if key.startswith("artifact gpuwheel-"))
    assert list(artifact.glob("saxpy-1.2.3+cpu-*.whl"))
    # In the next run, a shard starts from the cache that the join has saved.
    saved = {key: file for key, file in saved.items() if not key.startswith("artifact")}
    assert re.search(r"\b(\d) of \1 compiles from the cache", run_job("shard", shards[0], 2))
