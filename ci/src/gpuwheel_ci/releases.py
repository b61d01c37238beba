"""The module's functions that take finished wheels to their users."""

import os
from typing import Annotated

import dagger
from dagger import Doc

from gpuwheel_ci.access import Access
from gpuwheel_ci.arguments import Dist, Replace, Unnamed, Url, WheelName
from gpuwheel_ci.decorators import cached, never_cached, per_session


class Releases(Access):
    """A part of `Gpuwheel`."""

    @cached
    async def index(
        self,
        dist: Dist,
        onto: Annotated[dagger.Directory, Doc("The index so far, or an empty folder.")],
        link: Annotated[
            str | None, Doc("The address of the folder that has the wheels, in place of copies.")
        ] = None,
        url: Url = None,
        backend: Unnamed = None,
        replace: Replace = False,
    ) -> dagger.Directory:
        """A static index for pip and uv, with these wheels added. Export it to the same folder."""
        from gpuwheel_ci.work import releases

        return await releases.index(dist, onto, link, url, backend, replace)

    @never_cached
    async def publish(
        self,
        dist: Dist,
        github: Annotated[str | None, Doc("The repository for the release, as OWNER/NAME.")] = None,
        token: Annotated[dagger.Secret | None, Doc("GitHub's token, as env://VARIABLE.")] = None,
        tag: Annotated[str | None, Doc("The template of the tag. Default: v{version}.")] = None,
        commit: Annotated[
            str | None, Doc("The commit that a new tag gets. Default: the main branch's last.")
        ] = None,
        pages: Annotated[str | None, Doc("The git branch of a wheel index.")] = None,
        pages_folder: Annotated[str | None, Doc("The index's folder in that branch.")] = None,
        pages_remote: Annotated[
            str | None, Doc("The repository that has the branch. Default: --github.")
        ] = None,
        url: Url = None,
        pypi: Annotated[bool, Doc("Upload to PyPI.")] = False,
        pypi_url: Annotated[str | None, Doc("Upload to testpypi, or to this address.")] = None,
        pypi_user: Annotated[str, Doc("The user on that server.")] = "__token__",
        pypi_token: Annotated[
            dagger.Secret | None, Doc("Its token or password, as env://VARIABLE.")
        ] = None,
        github_url: Annotated[str | None, Doc("The address of a GitHub Enterprise Server.")] = None,
        config: Annotated[dagger.File | None, Doc("A config file with a publish table.")] = None,
        backend: Unnamed = None,
        dry_run: Annotated[bool, Doc("Show what would be done, and change nothing.")] = False,
        replace: Replace = False,
        allow_untested: Annotated[
            bool, Doc("Take wheels with no build record, if they pass the check.")
        ] = False,
    ) -> str:
        """Publish wheels that have passed: to a GitHub Release, a Pages branch or PyPI."""
        from gpuwheel_ci.work import releases
        from gpuwheel_ci.work.variables import apply

        await apply(self)
        server = github_url and github_url.strip().rstrip("/")
        variables = {"GITHUB_SERVER_URL": server, "GITHUB_API_URL": server and f"{server}/api/v3"}
        variables |= {"TWINE_USERNAME": pypi_user}
        for name, secret in (("GITHUB_TOKEN", token), ("TWINE_PASSWORD", pypi_token)):
            variables[name] = (await secret.plaintext()).strip() if secret else None
        os.environ.update({name: value for name, value in variables.items() if value})
        table = {"github": github, "tag": tag, "commit": commit, "url": url, "pages": pages}
        table |= {"pages_folder": pages_folder, "pages_remote": pages_remote}
        return await releases.publish(
            dist,
            config,
            backend,
            {**table, "pypi": pypi_url or pypi},
            dry_run=dry_run,
            replace=replace,
            allow_untested=allow_untested,
        )

    @per_session
    async def add_result(
        self,
        dist: Dist,
        result: Annotated[dagger.File, Doc("The file that a test kit wrote.")],
        wheel: WheelName = None,
    ) -> dagger.Directory:
        """The folder with a test kit's result in the wheel's record. Export it to the same one."""
        from gpuwheel_ci.work import testing

        return await testing.add_result(dist, result, wheel)
