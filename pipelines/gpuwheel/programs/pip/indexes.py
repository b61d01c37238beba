"""Completes the addresses of the config's package indexes."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote

_VARIABLE = re.compile(r"\$\{(GPUWHEEL_\w+)\}")


def with_logins(urls: Iterable[str]) -> list[str]:
    """Put in the values of their variables, which the step has as secrets."""
    return [_VARIABLE.sub(lambda name: quote(os.environ[name[1]], safe=""), url) for url in urls]
