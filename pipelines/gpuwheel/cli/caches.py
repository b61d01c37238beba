"""The commands of `gpuwheel cache`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from rich.console import Console

from gpuwheel.base import machine
from gpuwheel.base.formatting import size
from gpuwheel.cli.running import out, print_json, run, run_unseen
from gpuwheel.commands.cache import (
    EXPORT_SIZE,
    PRUNED_SIZE,
    cache_info,
    export_cache,
    import_cache,
    prune_cache,
)
from gpuwheel.engines.values import Transfer, Usage

cache = App(name="cache", help="Show, prune, export or import the cache.")

Engine = Annotated[
    str, Parameter(help="local (the default), host or dagger. The first two share a cache.")
]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]


@cache.command
def info(*, engine: Engine = "local", json: Json = False) -> int:
    """Show what the cache holds."""
    return _usage(run_unseen(lambda: cache_info(engine=engine)), engine, json)


@cache.command
def prune(*, max_size: str = PRUNED_SIZE, engine: Engine = "local", json: Json = False) -> int:
    """Remove the least recently used entries until the cache fits.

    Parameters
    ----------
    max_size
        The size to shrink the cache to. Default: 20GB.
    """
    return _usage(run(lambda _: prune_cache(max_size, engine=engine)), engine, json)


@cache.command
def export(
    file: Path,
    /,
    *,
    max_size: str = EXPORT_SIZE,
    engine: Engine = "local",
    json: Json = False,
) -> int:
    """Write the step results and the compiler cache to a file, without what is quick to download.

    Parameters
    ----------
    file
        The archive to write, such as gpuwheel-cache.zip.
    max_size
        The archive's size limit. The least recently used entries are left out. Default: 2GB.
    """
    done = run(lambda _: export_cache(file.expanduser(), max_size, engine=engine))
    return _transfer("Exported", done, json)


@cache.command(name="import")
def import_(
    file: Path, /, *, if_present: bool = False, engine: Engine = "local", json: Json = False
) -> int:
    """Add an exported file to the cache.

    Parameters
    ----------
    file
        The archive.
    if_present
        Do nothing if there is no such file, as on a CI's first run.
    """
    if if_present and not file.expanduser().exists():
        print_json(None) if json else out.print(f"There is no {file} yet.", soft_wrap=True)
        return 0
    done = run(lambda _: import_cache(file.expanduser(), engine=engine))
    return _transfer("Imported", done, json)


def print_usage(usage: Usage, console: Console) -> None:
    """Print what a cache holds."""
    rows = [*usage.kinds.items(), ("total", usage.total)]
    for label, count in [*rows, *([("removed", usage.freed)] if usage.freed else [])]:
        console.print(f"{label:<18}{size(count):>12}", style="bold" if label == "total" else "")


def print_transfer(verb: str, done: Transfer, console: Console) -> None:
    """Print what an export or an import has moved."""
    what = f"{done.results} step results and {done.files} files of the compiler caches"
    rest = f" The size cap kept {done.left_out} older ones out." if done.left_out else ""
    console.print(f"{verb} {what}: {size(done.size)}.{rest}", soft_wrap=True)


def _usage(usage: Usage, engine: str, as_json: bool) -> int:
    folder = None if engine.strip().lower() == "dagger" else str(machine.cache_folder())
    if as_json:
        print_json({"folder": folder, "total": usage.total, **usage.model_dump()})
    else:
        out.print(folder or "gpuwheel's volumes in the Dagger engine", soft_wrap=True)
        print_usage(usage, out)
    return 0


def _transfer(verb: str, done: Transfer, as_json: bool) -> int:
    if as_json:
        print_json(done.model_dump())
    else:
        print_transfer(verb, done, out)
    return 0
