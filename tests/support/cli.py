"""Drives gpuwheel from outside, as its users do."""

import json
import os
import subprocess
import sys
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpuwheel.engines import open_engine
from gpuwheel.engines.protocol import SILENT
from gpuwheel.sources import open_source
from gpuwheel.sources.spec import parse_source

REPOSITORY = Path(__file__).parents[2]
PROJECTS = REPOSITORY / "tests/projects"


@dataclass
class Built:
    """One target's record, and its wheels."""

    record: dict
    output: Path

    @property
    def wheel(self):
        (wheel,) = self.record["wheels"]
        return self.output / wheel["name"]

    @property
    def floor(self):
        """The result of the first wheel's smoke test on the oldest supported glibc."""
        return self.record["wheels"][0]["smoke"][0]

    def stage(self, name):
        (stage,) = (stage for stage in self.record["stages"] if stage["name"] == name)
        return stage

    def names(self):
        with zipfile.ZipFile(self.wheel) as archive:
            return archive.namelist()

    def read(self, name):
        with zipfile.ZipFile(self.wheel) as archive:
            return archive.read(name)


class Cli:
    def __init__(self, cwd, program=(sys.executable, "-m", "gpuwheel")):
        self.cwd, self.program = cwd, program

    def start(self, *arguments, **env):
        return subprocess.Popen(
            [*self.program, *map(str, arguments)],
            cwd=self.cwd,
            env=os.environ | {name: str(value) for name, value in env.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, typed="", **env):
        with self.start(*arguments, **env) as process:
            stdout, stderr = process.communicate(typed)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def passing(self, *arguments, **env):
        result = self.run(*arguments, **env)
        assert result.returncode == 0, result.stderr
        return result

    def build_all(self, *arguments, **env):
        result = self.passing("build", *arguments, "--json", **env)
        return [Built(record, self.cwd / "dist") for record in json.loads(result.stdout)]

    def build(self, *arguments, **env):
        (built,) = self.build_all(*arguments, **env)
        return built


async def fetch_source(text, folder, cache):
    async with open_engine("local", cache) as engine:
        source = await open_source(engine, parse_source(text, folder), None, cache, folder, SILENT)
        await engine.export(source.tree, folder)


def git(folder, *arguments):
    settings = ["user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always"]
    options = [word for setting in settings for word in ("-c", setting)]
    argv = ["git", "-C", folder, *options, *arguments]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message=A commit")
    return git(folder, "rev-parse", "HEAD")


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def processes_with(text):
    """Return the live processes that have `text` in their command line."""
    processes = psutil.process_iter(["cmdline"])
    return [process for process in processes if text in " ".join(process.info["cmdline"] or ())]


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in folder.rglob("*")}
