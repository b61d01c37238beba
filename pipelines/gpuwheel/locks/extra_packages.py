"""Adds the config's toolchain packages to a backend's lock."""

from collections.abc import Sequence

from gpuwheel.base.immutable import digest_of
from gpuwheel.engines.deb_and_pypi import is_deb_or_wheel
from gpuwheel.engines.lockfile import Lock, load_lock, shipped_locks
from gpuwheel.engines.store import Store
from gpuwheel.engines.values import Package

#: The part of a lock that joins the SDK for an extension of torch, and is never installed alone.
FOR_TORCH = "torch"


async def with_packages(
    lock: Lock | None, specs: Sequence[str], glibc: str, store: Store, subdir: str = "linux-64"
) -> Lock | None:
    """Return a lock whose SDK has `specs` too. Nothing that is locked already moves.

    They are solved once for each cache. A project's own lock that has them needs no solving.
    """
    if not (missing := [spec for spec in specs if not lock or spec not in lock.extra]):
        return lock
    lock = lock or Lock(version=1, environments={})
    locked = lock.environments.get("sdk", ())
    key = digest_of(
        "packages", [package.sha256 for package in locked], sorted(missing), glibc, subdir
    )
    if (known := store.recall(key)) is None:
        from gpuwheel.locks.solve import (
            solve,  # Slow to import, and a cached build never gets here.
        )

        kept = [_exactly(package) for package in locked if not is_deb_or_wheel(package)]
        solved = await solve([*kept, *missing], glibc, subdir)
        store.remember(key, known := [package.model_dump() for package in solved])
    sdk = (*map(Package.model_validate, known), *filter(is_deb_or_wheel, locked))
    changes = {"environments": lock.environments | {"sdk": sdk}, "extra": (*lock.extra, *missing)}
    return lock.model_copy(update=changes)


def with_torch_headers(lock: Lock, name: str, subdir: str) -> Lock:
    """Return a lock whose SDK also has the libraries whose headers torch's own headers include."""
    # A project's lock may be older than these packages, and the shipped one then supplies them.
    has_own = FOR_TORCH in lock.environments or name not in shipped_locks(subdir)
    more = (lock if has_own else load_lock(name, subdir)).environments.get(FOR_TORCH, ())
    present = lock.versions("sdk")
    sdk = (*lock.environments["sdk"], *(own for own in more if own.package_name not in present))
    return lock.model_copy(update={"environments": lock.environments | {"sdk": sdk}})


def _exactly(package: Package) -> str:
    return f"{package.package_name} =={package.version} {package.build}"
