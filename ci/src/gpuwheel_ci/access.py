"""The module's own arguments: how to reach mirrors, proxies and the caches on a server."""

from dataclasses import dataclass
from typing import Annotated

import dagger
from dagger import Doc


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
    torch_index: Annotated[
        dagger.Secret | None, Doc("A mirror of PyTorch's indexes, as env://VARIABLE.")
    ] = None
    variables: Annotated[
        dagger.Secret | None,
        Doc("A line of GPUWHEEL_NAME=VALUE for each other variable, such as an index's login."),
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
