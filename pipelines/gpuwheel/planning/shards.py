"""Decides into how many shards each of a plan's builds is split."""

from gpuwheel.config.build_key import BuildKey
from gpuwheel.platforms import find_platform
from gpuwheel.platforms.linux_root import OnLinuxRoot


def can_shard(key: BuildKey) -> bool:
    """Tell whether a build's compilers can defer their work. That takes the locked GNU tools."""
    return isinstance(find_platform(key.platform), OnLinuxRoot)
