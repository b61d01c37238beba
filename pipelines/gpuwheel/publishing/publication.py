"""`gpuwheel index` and `gpuwheel publish`. Everything is validated before the first upload."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import quote

from anyio.to_thread import run_sync

from gpuwheel.checks.rule import Subject
from gpuwheel.checks.rules import apply_rules
from gpuwheel.config.schema import CheckConfig, Config, PublishConfig
from gpuwheel.config.values import public_url
from gpuwheel.engines.fetch import client
from gpuwheel.engines.store import require_writable
from gpuwheel.errors import GpuwheelError, UsageError
from gpuwheel.publishing import releases
from gpuwheel.publishing.branch import Branch, remote_of
from gpuwheel.publishing.distributions import BuiltWheel, find_files, read_distributions
from gpuwheel.publishing.github import TOKEN_VARIABLES, Asset, GitHub, token
from gpuwheel.publishing.manifest import entry_for
from gpuwheel.publishing.results import Publication, Published
from gpuwheel.publishing.split import bases_last, require_matching
from gpuwheel.publishing.static_index import Addition, update_index
from gpuwheel.publishing.tags import fill, tag_for
from gpuwheel.publishing.verdicts import explain
from gpuwheel.runner.record_files import is_record, read_record
from gpuwheel.runner.reporter import Reporter

_DESTINATIONS = {"github", "index", "pages", "pypi"}


async def make_index(
    given: Sequence[str | Path], output: Path, options: Config, link: str | None, replace: bool
) -> Publication:
    """Add wheels to the index in a folder. With `link`, they are elsewhere and are not copied."""

    def work() -> Publication:
        wheels, _ = read_distributions(find_files(given, sdists=False), options.backends)
        additions = [
            (wheel, entry_for(wheel, _linked(link, wheel), has_metadata=not link))
            for wheel in wheels
        ]
        done = update_index(output, additions, url=options.publish.url, replace=replace)
        failed = (explain(wheel.path, wheel.failures) for wheel in wheels if wheel.failures)
        notes = (f"{message} The index says so. {hint}" for message, hint in failed)
        return Publication(files=tuple(done), notes=tuple(notes))

    return await run_sync(work)


def destinations(own: PublishConfig, given: PublishConfig, folder: Path) -> PublishConfig:
    """Return the config's publish table `own`, overridden by the options `given`.

    The table's relative paths start in `folder`.
    """
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    index = own.index and str(folder / Path(own.index).expanduser())
    kept = dict.fromkeys(_DESTINATIONS) if changes.keys() & _DESTINATIONS else {"index": index}
    # The Pages branch stays in the config's repository, even if the options ask for no release.
    remote = {"pages_remote": own.pages_remote or (own.github and remote_of(own.github))}
    return own.model_copy(update=kept | ({} if given.github else remote) | changes)


async def publish(
    given: Sequence[str | Path],
    config: Config,
    reporter: Reporter,
    *,
    backends: Sequence[str] = (),
    dry_run: bool = False,
    replace: bool = False,
    allow_untested: bool = False,
) -> Publication:
    """Publish to each of the config's destinations. Files go up before the pages that name them."""
    # These are slow to import, and `index` needs neither.
    from gpuwheel.publishing.attestations import attest
    from gpuwheel.publishing.pypi import Server

    to = config.publish
    if not (to.github or to.index or to.pages or to.pypi):
        raise UsageError(
            "Nothing says where to publish.",
            "Add --github, --pages, --index or --pypi, or set them in the config's publish table.",
        )
    if to.github and not (token() or dry_run):
        raise UsageError("A release needs a token.", f"Set {' or '.join(TOKEN_VARIABLES)}.")
    paths = find_files(given, sdists=True)
    _require_no_failure([Path(name).expanduser() for name in given])
    wheels, sdists = await run_sync(read_distributions, paths, backends, abandon_on_cancel=True)
    for wheel in wheels:
        _require_passed(wheel, config.check, allow_untested)
    require_matching(wheels := bases_last(wheels))
    files = [*wheels, *sdists]
    server = Server.named(to.pypi, to.pypi_simple_url, to.pypi_max_size) if to.pypi else None
    if server:
        server.require_acceptable(files)
    if to.github:
        releases.require_sizes(files)
        for wheel in wheels:
            tag_for(to.tag, wheel)
    indexes = await _Indexes.of(to, replace)

    async with client() as http, AsyncExitStack() as stack:
        with reporter.activity("", "publish", "") as activity:
            github = GitHub(http, to.github or "", activity)
            plans = (
                await releases.plan_releases(github, to.tag, wheels, sdists, replace=replace)
                if to.github
                else []
            )
            if indexes.wanted and (drafts := [plan.tag for plan in plans if plan.stays_draft]):
                raise UsageError(
                    f"The release {drafts[0]} is a draft, whose files no index can link to.",
                    "Publish the release first, or leave the index for later.",
                )
            on_server, skipped = await server.plan(files) if server else ([], [])
            if server:
                await server.require_partners(wheels)
            expected = [_as_expected(wheel, plan) for plan in plans for wheel in plan.wheels]
            indexed = await indexes.update(
                expected or [(wheel, entry_for(wheel)) for wheel in wheels], dry=True
            )
            done = [result for plan in plans for result in plan.results(github.repository)]
            done += on_server
            if dry_run:
                return Publication(files=(*done, *indexed), dry_run=True, notes=tuple(skipped))

            pairs = zip(files, on_server, strict=False)
            new = [file for file, planned in pairs if planned.action == "added"]
            # Signing comes first, so that nothing has been uploaded if it fails.
            signing = attest(server, new, activity, wanted=to.attestations)
            attestations, note = await stack.enter_async_context(signing)
            additions = [] if plans else [(wheel, entry_for(wheel)) for wheel in wheels]
            release_urls, notes = [], [*skipped, note]
            for plan in plans:
                release, assets, warned = await releases.publish_release(github, plan, to, reporter)
                notes += warned
                release_urls.append(release.html_url)
                additions += [_as_released(wheel, assets) for wheel in plan.wheels]
                notes += [_renamed(wheel, assets[wheel.name]) for wheel in plan.wheels]
            if server:
                for file in new:
                    activity.notice(f"uploading {file.name} to {server.name}")
                    await server.upload(file, attestations.get(file.name))
            if not indexes.wanted and any(result.action == "replaced" for result in done):
                notes.append("An index that lists a replaced wheel needs it too, with --replace.")
            done += await indexes.update(additions, dry=False)
    return Publication(
        files=tuple(done), releases=tuple(release_urls), notes=tuple(filter(None, notes))
    )


class _Indexes:
    """The index in a folder and the index in a git branch. Either may be absent."""

    def __init__(self, to: PublishConfig, branch: Branch | None, replace: bool) -> None:
        self._folder = Path(to.index).expanduser() if to.index else None
        self._branch, self._url, self._replace = branch, to.url, replace
        self.wanted = bool(self._folder or branch)

    @classmethod
    async def of(cls, to: PublishConfig, replace: bool) -> "_Indexes":
        if not to.pages:
            return cls(to, None, replace)
        branch = await Branch.find(to.pages, to.pages_folder, to.pages_remote, to.github)
        return cls(to, branch, replace)

    async def update(self, additions: Sequence[Addition], *, dry: bool) -> list[Published]:
        done, url, replace = [], self._url, self._replace
        if folder := self._folder:
            nearest = next(filter(Path.exists, (folder, *folder.absolute().parents)))
            require_writable(nearest, "index's folder", "Choose another with --index.")
            done += await run_sync(
                lambda: update_index(folder, additions, url=url, replace=replace, dry_run=dry)
            )
        if self._branch:
            done += await self._branch.update(additions, url=url, replace=replace, dry_run=dry)
        return done


def _linked(template: str | None, wheel: BuiltWheel) -> str | None:
    try:
        return template and f"{public_url(fill(template, wheel)).rstrip('/')}/{quote(wheel.name)}"
    except ValueError as error:
        raise UsageError(f"In --link: {error}.", "Give the folder that has the wheels.") from None


def _as_expected(wheel: BuiltWheel, plan: releases.ReleasePlan) -> Addition:
    """Return the entry that a wheel will have. Until its upload, its address is a placeholder."""
    if wheel.name in plan.present:
        return _as_released(wheel, plan.present)
    return wheel, entry_for(wheel, "https://release.invalid/")


def _as_released(wheel: BuiltWheel, assets: Mapping[str, Asset]) -> Addition:
    """Return the entry of a wheel that is on a release.

    Installers read a wheel's version from its address, so the index cannot link to an asset that
    GitHub has renamed, and keeps its own copy.
    """
    if (asset := assets[wheel.name]).name != wheel.name:
        return wheel, entry_for(wheel)
    beside = assets.get(name := f"{wheel.name}.metadata")
    has_metadata = beside is not None and beside.name == name
    return wheel, entry_for(wheel, asset.browser_download_url, has_metadata=has_metadata)


def _renamed(wheel: BuiltWheel, asset: Asset) -> str | None:
    if asset.name == wheel.name:
        return None
    return f"GitHub renamed {wheel.name} to {asset.name}, so an index keeps a copy of its own."


def _require_no_failure(given: Sequence[Path]) -> None:
    """Raise an error if a build record among the named files and folders has not passed."""
    files = (
        file for path in given for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    )
    for file in filter(is_record, files):
        if (record := read_record(file)).status != "passed":
            target = f"{record.target.package} for {record.target.backend}"
            raise GpuwheelError(
                f"The build of {target} has not passed, says {file}.",
                "Nothing was uploaded. To publish the other wheels, name them: dist/*.whl",
            )


def _require_passed(wheel: BuiltWheel, check: CheckConfig, allow_untested: bool) -> None:
    if wheel.failures:
        message, hint = explain(wheel.path, wheel.failures)
        raise GpuwheelError(message, f"Nothing was uploaded. {hint}")
    if wheel.tested:
        return
    if not allow_untested:
        raise UsageError(
            f"No build record beside {wheel.name} says that these bytes have passed their tests.",
            "Keep its .record.json with it. With --allow-untested, it only has to pass the check.",
        )
    for finding in apply_rules(Subject(wheel.contents, max_size=check.max_size), check.ignore):
        if check.strict or finding["severity"] == "error":
            cause = f"{' '.join(finding['message'].split())} [{finding['rule']}]"
            message = f"{wheel.name} has failed its check: {cause}."
            raise GpuwheelError(message, "Nothing was uploaded.")
