"""`--backend` chooses among the builds that a config describes."""

import pytest

from gpuwheel import Config, UsageError, plan
from support.cli import write_files

CONFIG = """
backends = ["cuda12.6", "cu132", "rocm7", "vulkan"]
platforms = ["linux", "linux-arm64"]
"""


async def builds(saxpy, **options):
    file = write_files(saxpy.parent, {"own.toml": CONFIG}) / "own.toml"
    made = await plan(str(saxpy), Config(**options), config_file=file)
    return [f"{target.backend} {target.platform}" for target in made.targets]


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ("CUDA", ["cuda12.6 linux-x86_64", "cuda13.2 linux-x86_64"]),
        ("cuda12.9", ["cuda12.9 linux-x86_64", "cuda12.9 linux-aarch64"]),
        ("rocm", ["rocm7.2 linux-x86_64"]),
        ("sycl,cpu", ["sycl2025.3 linux-x86_64", "cpu linux-x86_64", "cpu linux-aarch64"]),
    ],
)
async def test_a_backend_takes_its_versions_and_platforms_from_the_config(saxpy, chosen, expected):
    assert await builds(saxpy, backends=chosen) == expected


async def test_a_backend_that_fits_no_platform_is_still_rejected(saxpy):
    with pytest.raises(UsageError, match="cannot build metal"):
        await builds(saxpy, backends="metal")
    with pytest.raises(UsageError, match=r"no lock of CUDA 12\.6 for linux-aarch64"):
        await builds(saxpy, backends="cuda12.6", platforms="linux-arm64")
    with pytest.raises(UsageError, match="cannot build rocm for linux-aarch64"):
        await builds(saxpy, backends="rocm", platforms="linux,linux-arm64")
