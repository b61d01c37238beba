"""Adds finished wheels to an index, and publishes them."""

from collections.abc import Mapping
from pathlib import Path

import dagger

import gpuwheel
from gpuwheel import Config
from gpuwheel.cli.summary import print_publication
from gpuwheel_ci.places import DIST, sent
from gpuwheel_ci.terminal import say
from gpuwheel_ci.work.checkouts import install_git
from gpuwheel_ci.work.context import plain_errors
from gpuwheel_ci.work.display import Spans, rendered


async def index(
    dist: dagger.Directory,
    onto: dagger.Directory,
    link: str | None,
    url: str | None,
    backend: str | None,
    replace: bool,
) -> dagger.Directory:
    """Return `onto` with the wheels of `dist` added."""
    await dist.export(str(DIST))
    await onto.without_directory(".git").export(str(site := Path("site")))
    with plain_errors():
        options = Config.for_publishing([backend] if backend else [], url=url)
        done = await gpuwheel.index([DIST], site, options, link=link, replace=replace)
    say(rendered(lambda console: print_publication(done, console)))
    return await sent(site)


async def publish(
    dist: dagger.Directory,
    config: dagger.File | None,
    backend: str | None,
    table: Mapping[str, object],
    *,
    dry_run: bool,
    replace: bool,
    allow_untested: bool,
) -> str:
    """Publish the wheels of `dist`. `table` has the keys of the config's `publish` table."""
    await dist.export(str(DIST))
    file = Path(await config.export(await config.name())) if config else None
    with plain_errors():
        options = Config.for_publishing([backend] if backend else [], **table)
        if table["pages"] or config:
            await install_git()
        done = await gpuwheel.publish(
            [DIST],
            options,
            config_file=file,
            dry_run=dry_run,
            replace=replace,
            allow_untested=allow_untested,
            reporter=Spans(),
        )
    return rendered(lambda console: print_publication(done, console))
