"""PEP 600's hook, so that pip picks wheels for the floor's glibc even on a newer host."""

import os


def manylinux_compatible(major: int, minor: int, arch: str) -> bool:
    """Tell whether a manylinux tag runs on the floor."""
    return (major, minor) <= tuple(map(int, os.environ["GPUWHEEL_GLIBC"].split(".")))
