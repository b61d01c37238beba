"""Tests an installed wheel, and decides what that has proved.

`computed` needs a test that passed, and evidence that the wheel's own kernels ran on the device.
The evidence is the launch counter's. Where that cannot watch, it is that the test fails without
the device. This module also runs in a test kit, so it needs only Python 3.10's standard library.
"""

import json
import os
import re
import shlex
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuwheel.programs.smoke.files import lay_out
from gpuwheel.programs.smoke.launches import LaunchCounter, Launches
from gpuwheel.programs.smoke.processes import ExitError, run_process
from gpuwheel.programs.smoke.request import SmokeError, Tests
from gpuwheel.programs.variables import expanded

Report = dict[str, Any]
Device = dict[str, Any]


@dataclass(frozen=True)
class Installed:
    """A wheel that is ready to be tested."""

    wheel: Path
    #: The folder below which its files now lie.
    root: Path
    #: The words that run a script on the Python under test, and the variables of every process.
    python: Sequence[str]
    env: Mapping[str, str]
    #: The test's own files, and an empty folder.
    files: Path
    scratch: Path
    #: The launch counter's library, where there is one.
    counter: Path | None = None


@dataclass
class Progress:
    """How far a test has come. It gives the report whether the test passes or fails."""

    passed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    libc: str | None = None
    device: Device | None = None
    _part: str | None = None

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Count the block as a part of the test, which has passed unless it raises."""
        self._part = name
        yield
        self.passed.append(name)
        self._part = None

    def report(self, result: str, detail: str, launches: int | None = None) -> Report:
        """Return the report of a test that has ended."""
        report: Report = {"result": result, "detail": detail, "launches": launches}
        report |= {"libc": self.libc, "passed": self.passed, "failed": self._part}
        if self.device and result != "not run":
            kind = "software" if self.device["software"] else "hardware"
            report |= {"device": self.device["name"], "device_kind": kind}
        return report | {"notes": list(dict.fromkeys(self.notes))}


def lacking_cpu_feature(features: Sequence[str]) -> str | None:
    """Return why this processor cannot run the wheel. Only Linux lists its instruction sets."""
    if not (described := Path("/proc/cpuinfo")).exists():
        return None
    flags = described.read_text().replace("sse4_2", "sse4.2").split()
    return next(
        (f"this machine's CPU has no {name}" for name in features if name not in flags), None
    )


def run_tests(tests: Tests, installed: Installed, progress: Progress) -> Report:
    """Return the report, or raise SmokeError if the wheel does not work."""
    return _Run(tests, installed, progress).report()


class _Run:
    def __init__(self, tests: Tests, installed: Installed, progress: Progress) -> None:
        self._tests, self._installed, self._progress = tests, installed, progress
        self._folder = installed.scratch / "files"
        self._env = {**installed.env, "GPUWHEEL_BACKEND": tests["backend"]}
        self._env |= expanded(tests["environment"], self._env, self._folder)
        with zipfile.ZipFile(installed.wheel) as archive:
            self._members = [re.sub(r"^[^/]+\.data/\w+/", "", name) for name in archive.namelist()]
        self._devices: list[Device] = []
        #: What has been shown to compute on the device, and why the other parts have not.
        self._proofs: list[str] = []
        self._doubts: list[str] = []
        self._launches: int | None = None

    def report(self) -> Report:
        tests, progress = self._tests, self._progress
        if (no_device := self._choose_device()) and tests["test"] == "device":
            return progress.report("not run", no_device)
        self._import_and_probe()
        if tests["no_device_commands"]:
            self._run_commands(tests["no_device_commands"], self._env)
        if no_device:
            if tests["commands"]:
                progress.notes.append(f"smoke.command {self._try_without_device()}")
            return progress.report("loaded", f"it imports and finds its libraries, but {no_device}")
        if tests["commands"]:
            self._prove_by_commands()
        if self._proofs:
            progress.notes += self._doubts
            return progress.report("computed", ", and ".join(self._proofs), self._launches)
        doubts = (
            "; ".join(self._doubts) or "it imports; set smoke.command to prove that it computes"
        )
        return progress.report("loaded", doubts, self._launches)

    def _choose_device(self) -> str | None:
        """Take the first device that the wheel can use, or return why there is none."""
        tests = self._tests
        machine = self._ask("devices", tests, "listing the devices", self._env)
        self._progress.libc, self._devices = machine["libc"], machine["devices"]
        if (machine["libc"] or "").startswith("Wine"):  # A kit may be started there unannounced.
            self._progress.notes.append("it ran under Wine")
        allowed = [
            found for found in self._devices if tests["software_device"] or not found["software"]
        ]
        if device := next((found for found in allowed if not found.get("mismatch")), None):
            self._progress.device = device
            self._env |= {"GPUWHEEL_DEVICE": device["name"], **device["env"]}
            return None
        if allowed:
            return str(allowed[0]["mismatch"])
        if tests["test"] == "floor":
            limit = "" if tests["software_device"] else ", and this ggml takes no software one"
            return f"there is no {tests['backend']} device here{limit}"
        problem = f": {machine['problem']}" if machine.get("problem") else ""
        return f"this machine has no {tests['backend']} device{problem}"

    def _try_without_device(self) -> str:
        """Return what became of the commands. They may well need a device, so they may fail."""
        if not self._tests["may_run_without_device"]:
            return "was skipped, since it needs a device"
        attempt = Progress()
        try:
            self._run_commands(self._tests["commands"], self._env, attempt)
        except SmokeError:
            return "was tried with no device and failed, which counts only where there is one"
        self._progress.passed += attempt.passed
        return "passes with no device, and so has run only code for the CPU"

    def _import_and_probe(self) -> None:
        progress, counter = self._progress, self._counter()
        question = {**self._tests, "device": progress.device}
        with progress.part("import"):
            answer = self._ask("probe", question, "importing and using the package", counter.env)
            if answer["failed"] == "import":
                raise SmokeError(answer["error"])
        if not (answer["failed"] or answer["proof"] or answer["notes"]):
            return
        with progress.part("built-in test"):
            if answer["failed"]:
                raise SmokeError(answer["error"])
        progress.notes += answer["notes"]
        if proof := answer["proof"]:
            # The test itself asks the device for the result, so it cannot pass without one.
            launches = counter.read(self._is_own)
            if not launches.watched or self._has_own_launches(launches, "the built-in test"):
                self._proofs.append(proof["what"])
                self._use_device(proof["device"])

    def _prove_by_commands(self) -> None:
        commands, counter = self._tests["commands"], self._counter()
        self._run_commands(commands, counter.env)
        what = f"`{' && '.join(map(shlex.join, commands))}`"
        if not self._tests["may_fall_back"]:
            self._proofs.append(f"{what} passes")
        elif (launches := counter.read(self._is_own)).watched:
            if self._has_own_launches(launches, what):
                self._proofs.append(f"{what} passes")
        elif self._proofs:
            self._progress.notes.append(f"{what} passes, but its kernel launches were not counted")
        elif not self._tests["hiding_env"]:
            self._doubts.append(
                f"{what} passes, but gpuwheel can neither count launches nor hide the device here"
            )
        elif self._fails_without_device():
            self._proofs.append(f"{what} passes, and fails with the device hidden")
            self._progress.notes.append("kernel launches could not be counted here")
        else:
            self._doubts.append(f"{what} passes, but it also passes with the device hidden")

    def _has_own_launches(self, launches: Launches, what: str) -> bool:
        self._launches = (self._launches or 0) + sum(launches.own.values())
        if launches.own:
            self._use_device(launches.own.most_common(1)[0][0])
            return True
        others = ", ".join(sorted(launches.others))
        instead = f", only those of {others}" if others else ""
        self._doubts.append(f"{what} passes, but launches none of the wheel's own kernels{instead}")
        return False

    def _use_device(self, name: str) -> None:
        """A package makes its own choice among several devices, so report the one that it used."""
        used = (device for device in self._devices if device["name"] == name)
        self._progress.device = next(used, self._progress.device)

    def _fails_without_device(self) -> bool:
        print("+ the same with the device hidden, which must fail", flush=True)
        env = self._env | self._tests["hiding_env"]
        if sys.platform == "win32" and "VK_DRIVER_FILES" in self._tests["hiding_env"]:
            folders = [str(Path(__file__).with_name("windows") / "hiding"), env.get("PYTHONPATH")]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        try:
            self._run_commands(self._tests["commands"], env, Progress())
        except SmokeError as error:
            return isinstance(error, ExitError)
        return False

    def _run_commands(
        self,
        commands: Sequence[Sequence[str]],
        env: Mapping[str, str],
        progress: Progress | None = None,
    ) -> None:
        """Run commands in order, in a new copy of the test's files."""
        progress, words = progress or self._progress, [word for argv in commands for word in argv]
        for path in lay_out(self._installed.files, self._folder, self._tests["packages"], words):
            progress.notes.append(
                f"the source's {path} was left out, so that the wheel's is tested"
            )
        for argv in commands:
            with progress.part(text := shlex.join(argv)):
                run_process(argv, f"`{text}`", env, self._folder, self._tests["timeout"])

    def _ask(self, script: str, question: object, doing: str, env: Mapping[str, str]) -> Any:
        """Run one of our scripts on the Python under test, in an empty folder."""
        folder = Path(tempfile.mkdtemp(dir=self._installed.scratch))
        answer, path = folder.with_suffix(".json"), Path(__file__).with_name(f"{script}.py")
        argv = [*self._installed.python, str(path), json.dumps(question), str(answer)]
        try:
            run_process(argv, doing, env, folder, self._tests["timeout"])
        except ExitError as error:
            if answer.exists():
                raise SmokeError(f"the process crashed at exit ({error.ending}).") from None
            raise
        if not answer.exists():
            raise SmokeError(f"{doing} ended the process before the test was done.")
        return json.loads(answer.read_bytes())

    def _counter(self) -> LaunchCounter:
        installed = self._installed
        library = installed.counter if self._progress.device else None
        return LaunchCounter(library, self._tests["backend"], self._env, installed.scratch)

    def _is_own(self, file: Path) -> bool:
        """Tell whether a library came in the wheel, and is not a vendor's that repair bundled."""
        path, unhashed = file.resolve(), re.sub(r"-[0-9a-f]{8}(?=\.)", "", file.name)
        return (
            self._installed.root.resolve() in path.parents
            and any(path.as_posix().endswith(f"/{member}") for member in self._members)
            and not any(re.fullmatch(pattern, unhashed) for pattern in self._tests["runtimes"])
        )
