"""Repairs and checks real Mach-O files, with delocate and a Linux build of Apple's own tools."""

import dataclasses
import io
import zipfile
from pathlib import Path

import pytest

from gpuwheel.checks.binary import system_of
from gpuwheel.checks.content import Content
from gpuwheel.checks.formats.macho import read
from gpuwheel.config.schema import CheckConfig, Config
from gpuwheel.engines.lockfile import parse_lock
from gpuwheel.engines.values import Script
from gpuwheel.model.plan import Part
from gpuwheel.model.target import Toolkit
from gpuwheel.planning.target import bare_target
from gpuwheel.platforms.linux import Linux
from gpuwheel.platforms.macos import AppleSilicon
from gpuwheel.programs.smoke.macos.smoke import enter_floor
from gpuwheel.runner.failure import StepFailedError
from gpuwheel.runner.runner import Runner
from gpuwheel.stages.check import check
from gpuwheel.stages.project import Prepared, ProjectBuild
from gpuwheel.stages.repair import repair
from gpuwheel.stages.toolchain import toolchain
from support.cli import REPOSITORY
from support.context import context_of
from support.wheels import compile_with, tagged_wheel

LOCK = REPOSITORY / "tests/data/cctools.lock.json"
APPLE_TOOL = b'#!/bin/sh\nexec /toolchain/bin/arm64-apple-darwin*-"${0##*/}" "$@"\n'
# sigtool cannot verify a signature. delocate asks for that only to learn whether to sign again.
CODESIGN = b"""#!/bin/sh
[ "$1" = --verify ] && exit 1
CODESIGN_ALLOCATE=/compiler/codesign_allocate exec /toolchain/bin/sigtool-codesign "$@"
"""


class OnLinux(AppleSilicon):
    subdir = Linux.subdir
    env = Linux.env | {"PYTHONPATH": "{program}:/toolchain/site"}
    compile_env = Linux.env | {"PATH": "{compiler}:{system}/bin", "PYTHONPATH": env["PYTHONPATH"]}


@pytest.fixture
def dylib(engine):
    async def compiled(name, needs=(), flags="", macos="11"):
        """Return a library with the install name `name`, which links to those in `needs`."""
        beside = {f"{index}.dylib": await compiled(needed) for index, needed in enumerate(needs)}
        kind = f"-dynamiclib -install_name {name}" if name else "-bundle"
        command = f"clang --target=arm64-apple-macos{macos} -nostdlib -fuse-ld=lld {kind} {flags}"
        command += f" -Wl,-headerpad_max_install_names {' '.join(beside)} -x c code -o out"
        code = f'const char *f() {{ return "{Path(name or "").name}"; }}'
        return await compile_with(engine, "rocm6.4", command, code, beside)

    return compiled


@pytest.fixture
def repaired(engine, tmp_path):
    async def run(files, outputs=None, plugins=None, backend="cpu", **config):
        runner, platform = Runner(context_of(engine, tmp_path), "macos"), OnLinux()
        target = bare_target("demo", "cpu", Linux())
        tools = await toolchain(runner, target)
        cctools = parse_lock(LOCK.read_bytes(), "").environment("toolchain")
        names = ("codesign_allocate", "install_name_tool", "lipo", "otool", "strip")
        commands = dict.fromkeys(names, Script(content=APPLE_TOOL))
        compiler = await engine.create(commands | {"codesign": Script(content=CODESIGN)})
        tools = dataclasses.replace(
            tools,
            platform=platform,
            backend=platform.backend(backend),
            toolkits=(Toolkit(backend=backend),),
            sdk_compilers={backend: compiler},
            environments={**tools.environments, "toolchain": await runner.install("cc", cctools)},
            tag=platform.tag,
        )
        nothing = await engine.create({})
        part = Part.model_construct(config=Config(**config))
        project = ProjectBuild(
            *(tools, target.model_copy(update={"tag": platform.tag}), part, nothing),
            outputs=outputs and await engine.create(outputs),
        )
        prepared = Prepared()
        if plugins:
            prepared = Prepared(plugins=await engine.create(plugins), private_suffix="demo")
        built = tagged_wheel(tmp_path, files, "py3-none-macosx_15_0_arm64")
        wheel = await repair(
            runner, project, prepared, await engine.take(tmp_path, [built.name]), "3.12"
        )
        wheel = await check(runner, tools, wheel, config=CheckConfig(ignore=["missing-licence"]))
        with zipfile.ZipFile(
            io.BytesIO(await engine.read(wheel.tree, wheel.record.name))
        ) as zipped:
            held = {name: zipped.read(name) for name in zipped.namelist()}
        assert not [name for name, content in held.items() if b"/builder/" in content]
        binaries = {name: held[name] for name in held if system_of(held[name][:8]) == "macos"}
        return wheel.record, {
            name: read(Content(io.BytesIO(content), len(content)))
            for name, content in binaries.items()
        }

    return run


async def test_every_name_stays_signed_and_with_no_build_machines_path(dylib, repaired):
    own, outer, inner = "@rpath/libown.1.dylib", "/builder/lib/libouter.dylib", "@rpath/libin.dylib"
    files = {
        f"demo/lib/libown{version}.dylib": await dylib(own) for version in ("", ".1", ".1.2.3")
    }
    files["demo/__init__.py"] = b""
    files["demo/_native.so"] = await dylib(None, [own, outer], "-Wl,-rpath,/builder/build")
    outputs = {"a/libouter.dylib": await dylib(outer, [inner]), "b/libin.dylib": await dylib(inner)}
    record, binaries = await repaired(files, outputs)
    assert record.name == "demo-1.0-py3-none-macosx_11_0_arm64.whl"
    assert record.findings == ()
    assert {name: binary.needed for name, binary in binaries.items()} == {
        "demo/.dylibs/libin.dylib": (),
        "demo/.dylibs/libouter.dylib": ("@loader_path/libin.dylib",),
        "demo/_native.so": ("@loader_path/lib/libown.dylib", "@loader_path/.dylibs/libouter.dylib"),
        "demo/lib/libown.1.2.3.dylib": (),
        "demo/lib/libown.1.dylib": (),
        "demo/lib/libown.dylib": (),
    }
    assert not any(binary.search_path for binary in binaries.values())
    assert not any(binary.unsigned for binary in binaries.values())


async def test_a_program_in_scripts_is_linked_to_the_copy_that_python_opens(dylib, repaired):
    own = "@rpath/libown.1.dylib"
    files = {f"demo/libown{version}.dylib": await dylib(own) for version in ("", ".1", ".1.2")}
    files["demo/__init__.py"] = b"LIBRARY = 'libown.1.2.dylib'"
    files["demo-1.0.data/scripts/tool"] = await dylib(None, [own])
    files["demo-1.0.data/scripts/alone"] = await dylib(None)
    record, binaries = await repaired(files)
    assert record.findings == ()
    assert binaries["demo.scripts/tool"].needed == ("@loader_path/../demo/libown.1.2.dylib",)
    assert [name for name in binaries if ".data/" in name] == ["demo-1.0.data/scripts/alone"]


async def test_plugins_go_beside_ggml_and_vulkans_loader_stays_out(dylib, repaired):
    base, loader = "@rpath/libggml-base.0.dylib", "/builder/sdk/lib/libvulkan.1.dylib"
    files = {"demo/__init__.py": b"", "lib/libggml-base.0.dylib": await dylib(base)}
    files["demo/lib/libggml-base.dylib"] = await dylib(base)
    files["demo/lib/libggml.dylib"] = await dylib("/builder/libggml.dylib", [base])
    plugins = {"ggml-vulkan/libggml-vulkan.so": await dylib(None, [base, loader])}
    record, binaries = await repaired(files, None, plugins, "vulkan")
    assert record.needs == ("libvulkan.1.dylib",)
    assert record.findings == ()
    assert len(binaries) == 3
    plugin = binaries["demo/lib/libggml-vulkan.so"]
    assert plugin.needed == ("@loader_path/libggml-base.dylib", "@rpath/libvulkan.1.dylib")
    assert plugin.search_path == ("/opt/homebrew/lib", "/usr/local/lib")


async def test_a_library_that_is_missing_or_for_a_later_macos_fails_the_repair(dylib, repaired):
    name = "/builder/libnew.dylib"
    files = {"demo/__init__.py": b"", "demo/_native.so": await dylib(None, [name])}
    with pytest.raises(StepFailedError) as failed:
        await repaired(files)
    assert f"demo/_native.so needs {name}, which is in neither" in failed.value.excerpt
    record, _ = await repaired(files, repair={"exclude": ["libnew*"]})
    assert record.needs == ("libnew.dylib",)
    with pytest.raises(StepFailedError) as failed:
        await repaired(files, {"libnew.dylib": await dylib(name, macos="14")})
    assert "MACOSX_DEPLOYMENT_TARGET=14.0" in failed.value.log.read_text()


def test_the_floor_test_turns_off_what_crashes_moltenvk_on_a_virtual_mac(tmp_path, monkeypatch):
    for name in ("TMP", "WHEEL"):
        monkeypatch.setenv(f"GPUWHEEL_MOUNT_{name}", str(tmp_path))
    tagged_wheel(tmp_path, {"demo.py": b""}, f"py3-none-{AppleSilicon.tag}")
    (tmp_path / "lib/python3.12/site-packages").mkdir(parents=True)
    env = enter_floor(tmp_path / "bin/python", {"driver_libraries": []}, [])
    assert env["MVK_CONFIG_USE_METAL_ARGUMENT_BUFFERS"] == "0"
