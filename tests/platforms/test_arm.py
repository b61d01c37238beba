"""Wheels for Arm, cross-built and run by an Arm Python under QEMU."""

import shutil

import pytest

from support.cli import PROJECTS
from support.engines import ISOLATING_ENGINES

ARM = ("--platform", "linux-aarch64")


@pytest.mark.slow
def test_a_vulkan_wheel_computes_on_an_emulated_lavapipe(cli, saxpy):
    built = cli.build(saxpy, "-b", "vulkan", *ARM)
    assert built.wheel.name == "saxpy-1.2.3+vulkan-py3-none-manylinux_2_28_aarch64.whl"
    assert built.floor["result"] == "computed"
    assert built.record["wheels"][0]["findings"] == []
    assert "128 bits" in built.floor["device"]


@pytest.mark.slow
def test_openmp_is_bundled_and_the_wheel_can_be_tested_again_with_no_record(cli, saxpy):
    built = cli.build(saxpy, "-b", "cpu", "-D", "SAXPY_OPENMP=ON", *ARM)
    assert any(name.startswith("saxpy.libs/libgomp") for name in built.names())
    assert built.floor["device_kind"] == "software"
    assert built.floor["libc"] == "glibc 2.28"
    cli.cwd = saxpy
    result = cli.run("smoke", shutil.copy(built.wheel, saxpy.parent), "--python", "3.10")
    assert "computed on aarch64 in QEMU" in result.stdout, result.stderr
    assert "it ran under QEMU [floor test]" in result.stdout


@pytest.mark.slow
def test_an_extension_module_is_named_for_arm(cli):
    built = cli.build(PROJECTS / "extension", "--python", "3.12", *ARM)
    assert "answer.cpython-312-aarch64-linux-gnu.so" in built.names()
    assert built.floor["result"] == "computed"


@pytest.mark.parametrize("engine_name", ISOLATING_ENGINES[1:])
def test_every_engine_gives_the_same_wheel_for_arm(cli, saxpy, engine_name):
    ours, theirs = (
        cli.build(saxpy, "-b", "vulkan", *ARM, "--engine", name) for name in ("local", engine_name)
    )
    assert ours.record["wheels"][0]["sha256"] == theirs.record["wheels"][0]["sha256"]


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_ggml_picks_one_of_its_variants_for_arm(cli, tinyggml):
    built = cli.build(tinyggml, "-b", "cpu", "-D", "GGML_CPU_ALL_VARIANTS=ON", *ARM)
    assert "tinyggml/lib/libggml-cpu-armv8.2_2.so" in built.names()
    assert built.floor["detail"].startswith("ggml computes a matrix-vector product, a quantised")
