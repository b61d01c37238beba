"""Stands in for a GitHub runner, and runs the action's own scripts."""

import fnmatch
import json
import os
import re
import shutil
import subprocess

import yaml

from support.cli import REPOSITORY

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())


def filled(table, known):
    """Return a step's `with` or `env` as text."""
    texts = {
        name: str(text).lower() if isinstance(text, bool) else text for name, text in table.items()
    }
    return {
        name: re.sub(r"\$\{\{ (.+?) \}\}", lambda match: known[match[1]], str(text))
        for name, text in texts.items()
    }


def run_action(action, workspace, temp, saved, cache, job_env=(), context=(), **inputs):
    """Run the action's steps as a GitHub runner would. `saved` stands in for GitHub's cache."""
    temp.mkdir()
    known = {f"inputs.{name}": details["default"] for name, details in ACTION["inputs"].items()}
    known |= {f"inputs.{name}": value for name, value in inputs.items()}
    known |= {"runner.temp": str(temp), "github.job": "build", "github.run_attempt": "1"}
    known |= {"github.run_id": str(len(saved)), "toJSON(matrix)": "null"}
    known |= {"strategy.job-total": "1", **dict(context)}
    for name in ("inputs.provenance", "inputs.from-shards"):
        known[f"{name} == 'true'"] = json.dumps(known[name] == "true")
    files = {f"GITHUB_{name}": temp / name for name in ("OUTPUT", "PATH", "STEP_SUMMARY")}
    files["GITHUB_STEP_SUMMARY"].touch()
    env = {name: text for name, text in os.environ.items() if not name.startswith("ACTIONS_")}
    env |= dict(job_env) | {name: str(file) for name, file in files.items()}
    env |= {"GITHUB_ACTIONS": "true", "GITHUB_ACTION_PATH": str(action), "RUNNER_TEMP": str(temp)}
    env |= {"GITHUB_WORKSPACE": str(workspace), "RUNNER_OS": "Linux", "RUNNER_ARCH": "X64"}
    env["GPUWHEEL_CACHE_DIR"], log, failed = str(cache), "", False

    for step in ACTION["runs"]["steps"]:
        condition, outcome = step.get("if", ""), "success"
        tests = re.findall(r"(\S+) ([!=])= '(\w*)'", condition)
        holds = all((known.get(name) == value) == (sign == "=") for name, sign, value in tests)
        uses = step.get("uses", "")
        # The step that uses sudo is skipped, because a test must not change the machine's settings.
        if not holds or (failed and "always()" not in condition) or "sudo" in step.get("run", ""):
            outcome = "skipped"
        elif "/restore" in uses:
            starts = tuple((options := filled(step["with"], known))["restore-keys"].split())
            for key in [key for key in saved if key.startswith(starts)][-1:]:
                shutil.copy(saved[key], options["path"])
        elif "/save" in uses or "upload-artifact" in uses:
            key = (options := filled(step["with"], known)).get(
                "key"
            ) or f"artifact {options['name']}"
            assert key not in saved
            saved[key] = workspace / options["path"]
        elif "download-artifact" in uses:
            options = filled(step["with"], known)
            for key in fnmatch.filter(saved, f"artifact {options['pattern']}"):
                shutil.copytree(saved[key], f"{options['path']}/{key}")
        elif "/attest" in uses:
            patterns = filled(step["with"], known)["subject-path"].split()
            saved["provenance"] = [file for pattern in patterns for file in workspace.glob(pattern)]
        elif "run" in step:
            result = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", step["run"]],
                cwd=workspace,
                env=env | filled(step.get("env", {}), known),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            log, failed = log + result.stdout, failed or bool(result.returncode)
            outcome = "failure" if result.returncode else outcome
        known[f"steps.{step.get('id')}.outcome"] = outcome
        if step.get("id") == "setup" and outcome != "skipped":
            assert not failed, log
            env["PATH"] = f"{files['GITHUB_PATH'].read_text().strip()}:{env['PATH']}"
            outputs = (line.split("=") for line in files["GITHUB_OUTPUT"].read_text().split())
            known |= {f"steps.setup.outputs.{name}": value for name, value in outputs}
    return not failed, log, files["GITHUB_STEP_SUMMARY"].read_text()
