"""Lays `CUDA_HOME` out as NVIDIA's installer does, with links into the SDK and to our nvcc.

The mounts' paths differ on the host engine, so each step makes the links for itself.
"""

import os
from pathlib import Path


def main() -> None:
    home, sdk = Path(os.environ["CUDA_HOME"]), Path(os.environ["GPUWHEEL_MOUNT_SDK"])
    if home.exists():  # The shell of a failed step has it already.
        return
    target = sdk / "targets/x86_64-linux"
    # conda keeps a program's own files, such as nvcc.profile, beside it.
    links = {f"bin/{path.name}": path for path in sdk.glob("bin/*")}
    links |= {"bin/nvcc": Path(os.environ["CUDACXX"]), "include": target / "include"}
    links |= dict.fromkeys(("lib", "lib64"), target / "lib")
    links |= {name: sdk / name for name in ("nvvm", "targets")}
    (home / "bin").mkdir(parents=True)
    for name, path in links.items():
        (home / name).symlink_to(path)


if __name__ == "__main__":
    main()
