"""From a function's arguments to a plan on the module's engine."""

import csv
import dataclasses
import io
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import dagger

from gpuwheel import Config, Plan, UsageError
from gpuwheel.base.network import redact
from gpuwheel.commands.plan import plan_targets
from gpuwheel.config.discovery import find_settings
from gpuwheel.engines.dagger.session import engine_errors
from gpuwheel.runner.context import Context
from gpuwheel_ci.checkouts import CHECKOUT, ModuleFetcher, check_out
from gpuwheel_ci.context import DIST
from gpuwheel_ci.display import say

#: The module's own repository. dagger.json lists which of its files are here.
REPOSITORY = Path(__file__).parents[3]
#: Each argument that sets a config key, with its name in `Config.from_options`. A function that
#: declares one of these forwards it, by passing its `locals()` to `Request.of`.
OPTIONS = {
    "backend": "backends",
    "python": "python",
    "define": "define",
    "arch": "arch",
    "cpu": "cpu",
    "link": "link",
    "platform": "platforms",
    "runtime": "runtime",
    "require_device": "require_device",
    "require_hardware": "require_hardware",
    "floor": "floor",
    "torch": "torch",
    "sdist": "sdist",
    "git_describe": "git_describe",
}
#: Some functions take one of these, where others take a list.
_LISTS = ("backend", "python")


@dataclasses.dataclass(frozen=True)
class Request:
    """What the caller asked for."""

    #: None for the module's own repository, which is here already.
    source: dagger.Directory | None
    release: str | None
    #: The arguments in `OPTIONS` that the caller gave.
    options: Mapping[str, Any]

    @classmethod
    async def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Return the request in a function's arguments."""
        options = {name: arguments[name] for name in OPTIONS if arguments.get(name)}
        options |= {name: [options[name]] for name in _LISTS if isinstance(options.get(name), str)}
        source = None if await _is_own_repository(arguments["source"]) else arguments["source"]
        return cls(source, arguments["release"], options)

    async def plan(self, context: Context) -> Plan:
        """Read the source, and plan its build."""
        if self.source and self.release:
            raise UsageError("Both --source and --release were given.", "Give one of them.")
        options = Config.from_options(
            **{OPTIONS[name]: value for name, value in self.options.items()}
        )
        base = CHECKOUT.absolute() if self.source else Path.cwd() if self.release else REPOSITORY
        with engine_errors():
            if self.source:
                with context.reporter.activity("", "source", "upload"):
                    await check_out(self.source, base)
            settings = find_settings(self.release, None, base)
            plan = await plan_targets(
                context, settings, options, base / DIST, fetcher_class=ModuleFetcher
            )
        if not (self.source or self.release):
            say("That is gpuwheel's own example. For your project, add --source=.\n")
        config_file = plan.config_file and Path(os.path.relpath(plan.config_file, base))
        return plan.model_copy(update={"config_file": config_file})

    def advice(self, *chain: str) -> str:
        """Say what to type. Dagger tells a function neither its `-m` nor the source's path."""
        keep = ", with the -m and --source that you gave" if self.source or self.release else ""
        return f"To get them{keep}:\n    {redact(self.command(*chain))}"

    def command(self, *chain: str) -> str:
        """Return the call that was made, as far as it is known, followed by `chain`."""
        words = ["--source=."] if self.source else []
        words += [f"--release={self.release}"] if self.release else []
        for name, value in self.options.items():
            texts = map(_as_cell, value) if name == "define" else [_as_text(value)]
            words += [f"--{name.replace('_', '-')}={text}" for text in texts]
        return shlex.join(["dagger", "call", "build", *words, *chain])


async def _is_own_repository(source: dagger.Directory) -> bool:
    """Tell the default source from one that the caller gave."""
    ours = (REPOSITORY / "pyproject.toml").read_bytes().decode()
    return await source.exists("pyproject.toml") and (
        await source.file("pyproject.toml").contents() == ours
    )


def _as_text(value: list[str] | str | bool) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return value if isinstance(value, str) else "true"


def _as_cell(text: str) -> str:
    """Dagger reads the value of a list's flag as a line of CSV."""
    csv.writer(line := io.StringIO(), lineterminator="").writerow([text])
    return line.getvalue()
