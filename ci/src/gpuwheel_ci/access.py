"""The module's own arguments: how to reach mirrors, proxies and the caches on a server."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import dagger
from dagger import Doc

from gpuwheel_ci.terminal import BuildError


@dataclass(kw_only=True)
class Access:
    """A part of `Gpuwheel`."""

    channel_alias: Annotated[
        dagger.Secret | None, Doc("A server with a conda-forge folder, as env://VARIABLE.")
    ] = None
    index_url: Annotated[
        dagger.Secret | None, Doc("A Python package index, as env://VARIABLE.")
    ] = None
    proxy: Annotated[
        dagger.Secret | None, Doc("A proxy in place of the engine's own, as env://VARIABLE.")
    ] = None
    no_proxy: Annotated[str | None, Doc("The hosts that are reached without that proxy.")] = None
    ca_file: Annotated[dagger.File | None, Doc("A bundle of CA certificates to trust.")] = None
    debian_mirror: Annotated[
        dagger.Secret | None, Doc("A mirror of Debian's archive, for ROCm, as env://VARIABLE.")
    ] = None
    remote_cache: Annotated[
        dagger.Secret | None, Doc("A server for the compiler cache, as env://VARIABLE.")
    ] = None
    shared_cache: Annotated[
        dagger.Secret | None, Doc("The shared cache's s3:// or https:// URL, as env://VARIABLE.")
    ] = None
    shared_cache_token: Annotated[
        dagger.Secret | None, Doc("The token for that HTTPS server, as env://VARIABLE.")
    ] = None
    shared_cache_aws: Annotated[
        dagger.Secret | None, Doc("For S3, a line of AWS_NAME=VALUE for each of its variables.")
    ] = None
    shared_cache_read_only: Annotated[bool, Doc("Store nothing in the shared cache.")] = False


async def apply(access: Access) -> None:
    """Set the variables that gpuwheel reads these settings from."""
    for names, secret in [
        (["CONDA_CHANNEL_ALIAS"], access.channel_alias),
        (["PIP_INDEX_URL"], access.index_url),
        (["GPUWHEEL_DEBIAN_MIRROR"], access.debian_mirror),
        (["GPUWHEEL_REMOTE_CACHE"], access.remote_cache),
        (["GPUWHEEL_SHARED_CACHE"], access.shared_cache),
        (["GPUWHEEL_SHARED_CACHE_TOKEN"], access.shared_cache_token),
        (["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], access.proxy),
    ]:
        if secret:
            os.environ.update(dict.fromkeys(names, (await secret.plaintext()).strip()))
    if access.shared_cache_aws:
        os.environ.update(aws_variables(await access.shared_cache_aws.plaintext()))
    if access.shared_cache_read_only:
        os.environ["GPUWHEEL_SHARED_CACHE_READ_ONLY"] = "true"
    if access.no_proxy:
        os.environ.update(no_proxy=access.no_proxy, NO_PROXY=access.no_proxy)
    if access.ca_file:
        await access.ca_file.export(file := str(Path("certificates.pem").absolute()))
        os.environ["SSL_CERT_FILE"] = file


def aws_variables(text: str) -> dict[str, str]:
    """Read what `aws configure export-credentials` prints in its two `env` formats."""
    variables = {}
    for number, line in enumerate(map(str.strip, text.lstrip("\ufeff").splitlines()), 1):
        name, equals, value = map(str.strip, line.removeprefix("export ").partition("="))
        if equals and name.upper().startswith("AWS_"):
            variables[name.upper()] = value.strip("'\"")
        elif line and not line.startswith("#"):
            raise BuildError(f"Line {number} of --shared-cache-aws is not AWS_NAME=VALUE.")
    return variables
