"""What an index says of a wheel's GPU code agrees with what the check finds."""

import json

import pytest

import gpuwheel
from gpuwheel.publishing.manifest import Manifest
from gpuwheel.publishing.pages import pages
from support.cli import REPOSITORY
from support.wheels import compile_library


@pytest.mark.parametrize(
    ("library", "function", "words"),
    [
        ("libOpenCL.so.1", "clBuildProgram", "OpenCL kernels, compiled at run time"),
        ("libcudart.so.12", "cudaFree", "calls CUDA, with no kernels of its own"),
    ],
)
async def test_a_wheel_that_uses_a_gpu_without_holding_kernels_says_so(
    engine, built, tmp_path, library, function, words
):
    driver = await compile_library(engine, "int g() { return 1; }", f"-Wl,-soname,{library}")
    code = f'extern "C" int {function}(); int f() {{ return {function}(); }}'
    linked = ("-Wl,--no-as-needed", f"-l:{library}")
    user = await compile_library(engine, code, *linked, beside={library: driver})
    await gpuwheel.index([built(label="cpu", files={"demo/libdemo.so": user})], tmp_path / "whl")
    page = (tmp_path / "whl/index.html").read_text()
    assert words in page
    assert "may offer" in page or "do not show whether it uses Hopper (H100)" in page


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"libc": "Wine 8.0"}, "on Python 3.12; it ran under Wine"),
        ({"device_kind": "software"}, "(software), on Python 3.12; no GPU was involved"),
        (
            {"result": "loaded", "notes": ["stub libraries took the place of the rocm runtime"]},
            "loaded, but has not computed, on Python 3.12; stub libraries took the place",
        ),
    ],
)
def test_a_result_says_what_stood_in_and_is_not_shown_as_a_success(result, words):
    stored = json.loads((REPOSITORY / "tests/data/index-v1.json").read_bytes())["wheels"][0]
    wheel = stored | {"smoke": [stored["smoke"][0] | result]}
    page = pages(Manifest.model_validate({"wheels": [wheel]}))["index.html"]
    assert words in page
    assert '<td data-label="Smoke test" data-result="loaded">' in page
