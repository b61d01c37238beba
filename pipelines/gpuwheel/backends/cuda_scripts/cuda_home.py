"""Lays `CUDA_HOME` out as NVIDIA's installer does, with links into the SDK and to our nvcc.

The mounts' paths differ on the host engine, so each step makes the links for itself.
"""

import os
import re
from pathlib import Path

#: How a library of NVIDIA's is named for Windows or for Linux, without its version.
_LIBRARY = re.compile(r"lib([\w-]+)\.so\.\d+|([a-zA-Z]+)(?:64_[\d_]+)?\.dll")


def main() -> None:
    home, sdk = Path(os.environ["CUDA_HOME"]), Path(os.environ["GPUWHEEL_MOUNT_SDK"])
    if home.exists():  # The shell of a failed step has it already.
        return
    target = sdk / "targets/x86_64-linux"
    # conda keeps a program's own files, such as nvcc.profile, beside it.
    links = {f"bin/{path.name}": path for path in sdk.glob("bin/*")}
    links |= {"bin/nvcc": Path(os.environ["CUDACXX"]), "include": target / "include"}
    links |= {name: sdk / name for name in ("nvvm", "targets")}
    if "GPUWHEEL_TRIPLE" in os.environ:
        links |= {f"lib/{name}": path for name, path in _cross_libraries(sdk).items()}
        links |= {"lib64": Path("lib"), "lib/stubs": Path()}
    else:
        links |= dict.fromkeys(("lib", "lib64"), target / "lib")
    for name, path in links.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(path)


def _cross_libraries(sdk: Path) -> dict[str, Path]:
    """Return the target's libraries by the names that a linker looks for. MinGW's takes a DLL."""
    stubs = Path(os.environ["GPUWHEEL_MOUNT_COMPILER"], "driver/lib")
    found: dict[str, Path] = {}
    for path in sorted([*sdk.glob("site/nvidia/**/*.*"), *stubs.iterdir()]):
        if not (match := _LIBRARY.fullmatch(path.name)):
            continue
        if match[1]:
            found |= {f"lib{match[1]}.so": path, path.name: path}
        else:
            found[f"lib{match[2].replace('nvcuda', 'cuda')}.dll.a"] = path
    # CMake links the static runtime by default. NVIDIA's for Windows needs MSVC, so the shared one
    # takes its place there.
    static = next(sdk.glob("site/nvidia/*/lib/libcudart_static.a"), None)
    name = next(name for name in ("libcudart.so", "libcudart.dll.a") if name in found)
    found["libcudart_static.a" if static else name.replace(".", "_static.", 1)] = (
        static or found[name]
    )
    return found


if __name__ == "__main__":
    main()
