"""Turns the module's own arguments into the variables that gpuwheel reads."""

import os
from pathlib import Path

from gpuwheel.base import network, shared_cache
from gpuwheel_ci.access import Access
from gpuwheel_ci.terminal import BuildError


async def apply(access: Access) -> None:
    """Set the variables of this process."""
    for flag, prefix, lines in [
        ("--variables", "GPUWHEEL_", access.variables),
        ("--shared-cache-aws", "AWS_", access.shared_cache_aws),
    ]:
        if lines:
            os.environ.update(read_variables(await lines.plaintext(), prefix, flag))
    for names, secret in [
        ([network.CHANNEL_VARIABLE], access.channel_alias),
        ([network.INDEX_VARIABLE], access.index_url),
        ([network.DEBIAN_VARIABLE], access.debian_mirror),
        ([network.TORCH_VARIABLE], access.torch_index),
        ([network.REMOTE_CACHE_VARIABLE], access.remote_cache),
        ([shared_cache.VARIABLE], access.shared_cache),
        ([shared_cache.TOKEN_VARIABLE], access.shared_cache_token),
        (["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], access.proxy),
    ]:
        if secret:
            os.environ.update(dict.fromkeys(names, (await secret.plaintext()).strip()))
    if access.shared_cache_read_only:
        os.environ[shared_cache.READ_ONLY_VARIABLE] = "true"
    if access.no_proxy:
        os.environ.update(no_proxy=access.no_proxy, NO_PROXY=access.no_proxy)
    if access.ca_file:
        await access.ca_file.export(file := str(Path("certificates.pem").absolute()))
        os.environ["SSL_CERT_FILE"] = file


def read_variables(text: str, prefix: str, flag: str) -> dict[str, str]:
    """Read lines of NAME=VALUE, as in a `.env` file or from `aws configure export-credentials`."""
    variables = {}
    for number, line in enumerate(map(str.strip, text.lstrip("\ufeff").splitlines()), 1):
        name, equals, value = map(str.strip, line.removeprefix("export ").partition("="))
        if equals and name.upper().startswith(prefix):
            # A config's ${GPUWHEEL_name} may have small letters, where AWS's names have none.
            variables[name if name.startswith(prefix) else name.upper()] = value.strip("'\"")
        elif line and not line.startswith("#"):
            raise BuildError(f"Line {number} of {flag} is not {prefix}NAME=VALUE.")
    return variables
