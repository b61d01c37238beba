"""Says in a plan how a target stands to torch."""

from collections.abc import Iterator

from packaging.version import Version

from gpuwheel.locks.torch import cuda_on_pypi
from gpuwheel.model.target import Target


def torch_lines(target: Target) -> Iterator[str]:
    """Yield the torch of an extension, or the releases that another CUDA wheel can stand beside."""
    if torch := target.torch:
        origin = "PyPI" if torch.is_on_pypi else "PyTorch's index"
        stable = ", on the stable ABI, so that the wheel serves other releases too"
        yield f"{torch.version} from {origin}{stable if torch.stable_abi else ''}"
        return
    for toolkit in target.kits:
        if toolkit.backend == "cuda" and toolkit.version and target.platform.startswith("linux"):
            own, releases = Version(toolkit.version), cuda_on_pypi()
            # Each major version of CUDA has packages of its own names.
            conflicts = [
                release
                for release, cuda in releases.items()
                if toolkit.policy == "pip"
                and Version(cuda).major == own.major
                and Version(cuda) < own
            ]
            fitting = ", ".join(release for release in releases if release not in conflicts)
            older = f"; not beside {', '.join(conflicts)}, whose CUDA libraries are older"
            yield f"the wheel can be installed beside {fitting}{older if conflicts else ''}"
