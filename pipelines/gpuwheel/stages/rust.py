"""Gives a project's build the locked Rust, and the crates that its `Cargo.lock` names."""

import posixpath
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from gpuwheel.engines.patterns import select_files
from gpuwheel.engines.protocol import Engine
from gpuwheel.engines.values import Tree
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.program import Access, run_program
from gpuwheel.stages.project import ProjectBuild

if TYPE_CHECKING:
    from gpuwheel.programs.crates import Request

_SETTINGS = r"(.*/)?\.cargo/config(\.toml)?"
_ENV = {
    "CARGO_NET_OFFLINE": "true",
    "CARGO_TARGET_DIR": "{build}/cargo",
    "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER": "{compiler}/cc",
}


async def rust_access(runner: Runner, project: ProjectBuild, path: str) -> Access:
    """Return what a step with this `PATH` needs to run cargo. It is empty without Rust."""
    engine, tools = runner.engine, project.tools
    if not (rust := tools.mounts("rust")):
        return Access()
    env = _ENV | {"PATH": f"{path}:{{rust}}/bin"}
    settings = await select_files(engine, project.source, _SETTINGS)
    manifests = await _manifests(engine, project.source, project.target.folder)
    # A project that redirects its crates, usually to a folder of its own, needs none fetched.
    if not manifests or await engine.search(settings, r"^\s*replace-with\b"):
        return Access(rust, env)
    # cargo looks only at the names of the source files, so an edit downloads nothing again.
    names = [name for name in await engine.paths(project.source) if name.endswith(".rs")]
    files = await select_files(engine, project.source, rf"(.*/)?Cargo\.(toml|lock)|{_SETTINGS}")
    source = await engine.merge([("", files), ("", await engine.create(dict.fromkeys(names, b"")))])
    request: Request = {"manifests": manifests}
    result = await run_program(
        runner,
        tools,
        "crates",
        "gpuwheel.programs.crates",
        request,
        mounts=rust | {"src": source},
        env={"PATH": "{rust}/bin:{system}/bin"},
        writable=("src",),
        network=True,
        downloads=True,
    )
    mounts = {name: await engine.select(result.tree, name) for name in ("cargo", "crates")}
    locks = await engine.select(result.tree, "locks")
    mounts["src"] = await engine.merge([("", project.source), ("", locks)])
    return Access(rust | mounts, env | {"CARGO_HOME": "{cargo}"}, writable=("cargo",))


async def _manifests(engine: Engine, source: Tree, folder: str) -> list[str]:
    """Return the `Cargo.toml` files that the project's settings name, and the one beside them."""
    named: list[str] = []
    for script in ("pyproject.toml", "setup.py"):
        with suppress(FileNotFoundError):
            text = (await engine.read(source, posixpath.join(folder, script))).decode(
                errors="replace"
            )
            named += re.findall(r"""["']([^"'\n]*Cargo\.toml)["']""", text)
    present = set(await engine.paths(source))
    paths = (posixpath.normpath(posixpath.join(folder, name)) for name in [*named, "Cargo.toml"])
    return [path for path in dict.fromkeys(paths) if path in present]
