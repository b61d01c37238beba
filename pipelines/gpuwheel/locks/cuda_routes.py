"""Changes CUDA's lock for a build with clang, or for another system than the one that builds."""

from gpuwheel.config.backend_spec import BackendSpec
from gpuwheel.engines.lockfile import Lock, load_lock
from gpuwheel.errors import UsageError
from gpuwheel.platforms import Platform

#: The large packages that hold only libraries for x86-64 Linux.
_NATIVE_LIBRARIES = ("cuda-nvrtc", "libcublas")


def compiler_for(spec: BackendSpec, platform: Platform, asked: str | None) -> str | None:
    """Return `clang` where that is to compile a backend's kernels in the place of its vendor's."""
    if spec.backend != "cuda":
        return None
    if asked and asked not in platform.cuda_compilers:
        raise UsageError(
            f"CUDA for {platform.name} cannot be compiled with {asked}.",
            "Set cuda-compiler for another platform alone, as in when.linux-x86_64.cuda-compiler.",
        )
    return "clang" if (asked or platform.cuda_compilers[0]) == "clang" else None


def on_route(
    lock: Lock | None, spec: BackendSpec, platform: Platform, compiler: str | None
) -> Lock | None:
    """Return the lock with clang in its SDK, and with a cross target's libraries for Linux's."""
    if not (lock and spec.backend == "cuda" and (compiler or platform.emulator)):
        return lock
    sdk = {package.package_name: package for package in lock.environments["sdk"]}
    if compiler:
        clang = load_lock("clang", platform.subdir).environments["clang"]
        sdk |= {package.package_name: package for package in clang}
    if platform.emulator:
        if error := missing_route(spec, platform):
            raise error
        libraries = load_lock("nvidia", platform.subdir).environments
        sdk = {name: package for name, package in sdk.items() if name not in _NATIVE_LIBRARIES}
        sdk |= {package.package_name: package for package in libraries[_name(spec, platform)]}
    # The launcher knows only how nvcc compiles for the machine itself.
    others = {name: own for name, own in lock.environments.items() if name != "launcher"}
    return lock.model_copy(update={"environments": others | {"sdk": tuple(sdk.values())}})


def missing_route(spec: BackendSpec, platform: Platform) -> UsageError | None:
    """Return the error for a version of CUDA whose libraries are not locked for a cross target."""
    if not (spec.backend == "cuda" and spec.version and platform.emulator):
        return None
    if _name(spec, platform) in (libraries := load_lock("nvidia", platform.subdir).environments):
        return None
    known = [key.split()[1] for key in libraries if key.startswith(platform.target_subdir)]
    return UsageError(
        f"gpuwheel has no lock of CUDA {spec.version} for {platform.name}.",
        f"Choose from: {', '.join(f'cuda{version}' for version in known)}.",
    )


def _name(spec: BackendSpec, platform: Platform) -> str:
    return f"{platform.target_subdir} {spec.version}"
