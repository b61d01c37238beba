"""Names the files that shards leave, and takes them into the cache of the build that joins them.

Such a file is a cache archive with entries of the compiler caches alone. Their keys cover all that
a compile reads, so an entry that does not fit this build is never used.
"""

import collections
import re
from collections.abc import Sequence
from pathlib import Path

from gpuwheel.errors import UsageError
from gpuwheel.model.shard import MAX_SHARDS, Shard
from gpuwheel.model.target import Target
from gpuwheel.runner.context import Context

_NAME = re.compile(r"(.+)\.shard-(\d{1,3})-of-(\d{1,3})\.zip")


def shard_file_name(targets: Sequence[Target], shard: Shard) -> str:
    """Return the name of a shard's file for the targets of one key."""
    build = "-".join([targets[0].package.replace("-", "_"), *targets[-1].key.words.values()])
    return f"{build}.shard-{shard.number}-of-{shard.total}.zip"


def find_shard_files(folder: Path) -> list[Path]:
    """Return the shards' files at any depth of a folder."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is no folder.", "Name the folder that has the shards' files.")
    # A copy may have got another name, such as "… (1).zip".
    return sorted(filter(Path.is_file, folder.rglob("*.shard-*.zip")))


async def take_shards(context: Context, files: Sequence[Path]) -> None:
    """Add the files that are intact to the cache, and say what the build must compile itself."""
    admin = context.engine.cache_admin()
    with context.reporter.activity("", "shards", "") as activity:
        numbers: dict[tuple[str, int], set[int]] = collections.defaultdict(set)
        for file in files:
            try:
                await admin.load(file, str(file))
            except UsageError:
                activity.notice(f"{file} is damaged, and is not used")
                continue
            if (match := _NAME.fullmatch(file.name)) and int(match[3]) <= MAX_SHARDS:
                numbers[match[1], int(match[3])].add(int(match[2]))
        for (build, total), found in numbers.items():
            if missing := [f"{n}/{total}" for n in range(1, total + 1) if n not in found]:
                activity.notice(f"{build} lacks {', '.join(missing)}, which is compiled here")
        if not files:
            activity.notice("there is no shard's file, so everything is compiled here")
