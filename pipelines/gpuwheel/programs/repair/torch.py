"""Works out which releases of torch an extension's wheel must require."""

from pathlib import Path

from gpuwheel.checks.content import Content
from gpuwheel.checks.formats import elf
from gpuwheel.checks.torch_abi import CXX, oldest_release
from gpuwheel.programs.repair.request import TorchRequest
from gpuwheel.programs.step import fail, mount


def torch_requirement(request: TorchRequest, root: Path, binaries: list[Path]) -> str:
    """Return the release that the wheel was built against, or all that have its stable symbols."""
    if not request["stable_abi"]:
        return f"torch=={request['release']}.*"
    symbols: set[str] = set()
    for path in binaries:
        with path.open("rb") as file:
            binary = elf.read(Content(file, path.stat().st_size))
        symbols.update(imports := binary.imports if binary else ())
        if unstable := min(filter(CXX.match, imports), default=None):
            fail(
                f"{path.relative_to(root)} needs {unstable}, which is no part of torch's stable"
                " ABI. Set torch-stable-abi = false, for a wheel for each release."
            )
    headers = (path.read_text("utf-8") for path in mount("headers").rglob("*.h"))
    return f"torch>={oldest_release(symbols, headers)}"
