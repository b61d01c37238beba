"""Prints what a shard has left."""

from collections.abc import Sequence

from rich.console import Console

from gpuwheel.base.formatting import size
from gpuwheel.cli.summary import print_rows
from gpuwheel.model.shard import ShardFile


def print_shard_files(files: Sequence[ShardFile], console: Console) -> None:
    """Print each file, with what it leaves to the join."""
    for made in files:
        holds = f"{made.compiles} of {made.total} compiles, {size(made.size)}"
        rows = [("shard", str(made.file)), ("holds", holds)]
        console.print()
        print_rows([*rows, *(("left over", note) for note in made.notes)], console)
    console.print("\nPut every shard's file in one folder, and build with --from-shards FOLDER.")
