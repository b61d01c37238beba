"""Reads from a wheel's binaries what they need of a GPU, its driver and the vendor's runtime."""

from collections.abc import Iterable, Sequence

from gpuwheel.checks.device_fit import Needs, Part
from gpuwheel.checks.driver_versions import NO_NEED, Need
from gpuwheel.checks.gpu_coverage import code_need, runtime_need
from gpuwheel.checks.libraries import TORCH, runtime_backend, stem
from gpuwheel.checks.linking import Link, link
from gpuwheel.checks.wheel import Member, Wheel


def device_needs(wheel: Wheel) -> dict[str, Needs]:
    """Return the needs of each backend that the wheel has code for, or whose runtime it calls."""
    return {
        backend: {"parts": list({repr(part): part for part in parts.values()}.values())}
        for backend, parts in parts_by_backend(wheel).items()
    }


def parts_by_backend(wheel: Wheel) -> dict[str, dict[str, Part]]:
    """Return the same for each file that has the code, or else for each that calls the runtime."""
    # The vendor's own libraries have code for every GPU, which does not help the project's kernels.
    own = {path: member for path, member in wheel.with_code.items() if not runtime_backend(path)}
    links = [found for found in link(wheel) if found.needed_by in own]
    needs = {}
    for backend in ("cuda", "rocm", "sycl", "vulkan"):
        to_runtime = [found for found in links if runtime_backend(found.name) == backend]
        callers = dict.fromkeys(found.needed_by for found in to_runtime)
        with_code = [
            path
            for path, member in own.items()
            if any(code.backend == backend for code in member.device_code)
        ]
        # Code in a file of its own is loaded by one of the binaries that call the runtime.
        least = min((runtime_need(own[path], backend) for path in callers), default=NO_NEED)
        outside = [found for found in to_runtime if _is_left_to_user(found, own[found.needed_by])]
        if paths := with_code or callers:
            needs[backend] = {
                path: _part(path, own[path], backend, least, outside) for path in paths
            }
    return needs


def _is_left_to_user(found: Link, member: Member) -> bool:
    # An extension of torch gets the vendor's libraries that torch has loaded.
    needed = member.binary.needed if member.binary else ()
    uses_torch = any(TORCH.fullmatch(stem(name)) for name in needed)
    return found.location in {"external", "missing"} and not uses_torch


def _part(path: str, member: Member, backend: str, least: Need, outside: Sequence[Link]) -> Part:
    by_target: dict[str, list[Need]] = {}
    for code in member.device_code:
        if code.backend == backend:
            by_target.setdefault(code.target, []).append(code_need(code))
    # A program chooses among its Vulkan shaders, but loads all its other code for a GPU.
    strictest = min if backend == "vulkan" else max
    search_path = member.binary.search_path if member.binary else ()
    return {
        "code": {target: _plain(strictest(found)) for target, found in sorted(by_target.items())},
        "driver": _plain(max(least, runtime_need(member, backend))),
        "features": sorted(member.vulkan_features) if backend == "vulkan" else [],
        # What the metadata declares is needed by the whole wheel.
        "libraries": _unique(
            found.name
            for found in outside
            if found.needed_by == path or found.location == "external"
        ),
        "folders": _unique(folder for folder in search_path if folder.startswith("/")),
    }


def _plain(need: Need) -> tuple[int, int, str]:
    return (*need.version, need.cause)


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
