"""Downloads a Rust project's crates, so that its build needs no network."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import TypedDict

from gpuwheel.programs.step import mount, read_request, write_report


class Request(TypedDict):
    #: The paths of the project's `Cargo.toml` files below `src`.
    manifests: list[str]


def main(request: Request) -> None:
    """Leave three folders in `out`: `crates`, cargo's settings in `cargo`, and `locks`."""
    source, out, before = mount("src"), mount("out"), _locked(mount("src"))
    if certificates := os.environ.get("SSL_CERT_FILE"):
        os.environ["CARGO_HTTP_CAINFO"] = certificates
    first, *others = (source / path for path in request["manifests"])
    argv = ["cargo", "vendor", "--versioned-dirs", f"--manifest-path={first}"]
    # Not --locked: the lock in an sdist names packages of the workspace that the sdist leaves out.
    argv += [*(f"--sync={path}" for path in others), "crates"]
    result = subprocess.run(argv, cwd=out, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        sys.exit(result.returncode)
    # cargo reads the folder's name from the parent of its home, where the mount `crates` lies.
    (out / "cargo").mkdir()
    (out / "cargo/config.toml").write_bytes(result.stdout)
    for lock in source.rglob("Cargo.lock"):
        (kept := out / "locks" / lock.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(lock.read_bytes())
    count = len(_locked(source) - before)
    notice = f"{count} of the crates are in no Cargo.lock, so another cache may get newer ones"
    write_report({"notices": [notice] if count else []})


def _locked(source: Path) -> set[tuple[str, str]]:
    locks = (tomllib.loads(path.read_text("utf-8-sig")) for path in source.rglob("Cargo.lock"))
    packages = (package for lock in locks for package in lock.get("package", ()))
    return {(package["name"], package["version"]) for package in packages if "source" in package}


if __name__ == "__main__":
    main(read_request())
