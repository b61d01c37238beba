"""`gpuwheel lock`, and builds that use a project's own lock."""

import json

import pytest

from support.cli import replace_in

LOCK = "gpuwheel-locks/cpu.linux-64.lock.json"


@pytest.mark.slow
def test_a_locked_package_reaches_the_build_and_the_wheel(cli, saxpy):
    assert cli.run("lock", saxpy, "-b", "cpu", "--package", "Xxhash >=0.8,<1").returncode == 0
    replace_in(
        saxpy / "CMakeLists.txt",
        "install(",
        "find_library(XXHASH xxhash REQUIRED)\n"
        "target_link_libraries(saxpy PRIVATE -Wl,--no-as-needed ${XXHASH})\ninstall(",
    )
    built = cli.build(saxpy, "-b", "cpu")
    assert any(name.startswith("saxpy.libs/libxxhash-") for name in built.names())
    assert built.floor["result"] == "computed"

    before = (saxpy / LOCK).read_text()
    written = json.loads(cli.run("lock", saxpy, "-b", "cpu", "--json").stdout)
    assert written == [str(saxpy / LOCK), str(saxpy / "gpuwheel-locks/pylock.toml")]
    assert (saxpy / LOCK).read_text() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-b cuda12.77", "has no packages that fit together"),
        ("-b rocm5.7", "Choose from: rocm6.4, rocm7.2"),
        ("-b cpu --package nvidia::cudnn", "names a channel"),
        ("", "No backend was chosen"),
    ],
)
def test_a_lock_that_cannot_be_made_leaves_nothing(cli, saxpy, arguments, message):
    result = cli.run("lock", saxpy, *arguments.split())
    assert result.returncode == 2
    assert message in result.stderr
    assert not (saxpy / "gpuwheel-locks").exists()


@pytest.mark.slow
def test_an_older_cuda_is_locked_with_a_gcc_that_it_accepts(cli, saxpy):
    assert cli.run("lock", saxpy, "-b", "cuda12.2").returncode == 0
    built = cli.build(saxpy, "-b", "cuda12.2", "--arch", "8.6")
    compiler = built.record["target"]["environments"]["toolchain"]["packages"]
    assert any(package["name"].startswith("gxx_impl_linux-64-12.") for package in compiler)
    assert built.wheel.name.startswith("saxpy-1.2.3+cu122-")
