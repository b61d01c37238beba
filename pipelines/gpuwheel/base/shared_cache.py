"""The user's settings for a cache that several machines share."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from gpuwheel.errors import UsageError

VARIABLE = "GPUWHEEL_SHARED_CACHE"
TOKEN_VARIABLE, READ_ONLY_VARIABLE = f"{VARIABLE}_TOKEN", f"{VARIABLE}_READ_ONLY"
VARIABLES = (VARIABLE, TOKEN_VARIABLE, READ_ONLY_VARIABLE)
_ADDRESS = re.compile(r"(?i)(s3|https?)://(?:([^/\s]*)@)?([\w.:\[\]-]+(?:/[^?#]*)?)")
_SWITCH = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclass(frozen=True)
class SharedCacheSettings:
    """Where the store is, and what may be done with it."""

    #: It has no login, and so may be shown.
    url: str
    read_only: bool
    #: The value of the HTTP header of that name. For S3, the usual `AWS_*` variables are read.
    authorization: str | None = field(repr=False)


def shared_cache_settings() -> SharedCacheSettings | None:
    """Return what the variables say, or reject them without quoting a secret."""
    address, token, switch = (os.environ.get(name, "").strip() for name in VARIABLES)
    if not address:
        return None
    if not (match := _ADDRESS.fullmatch(address)):
        raise UsageError(
            f"{VARIABLE} is not the address of a store.",
            "Write s3://BUCKET/FOLDER or https://HOST/FOLDER, with no query.",
        )
    scheme, login, rest = match[1].lower(), match[2], match[3].rstrip("/")
    if scheme == "s3" and (login or token):
        raise UsageError(
            f"{VARIABLE} is an S3 bucket, which takes no login in its address and no token.",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.",
        )
    if login and token:
        raise UsageError(f"{VARIABLE} has a login, and {TOKEN_VARIABLE} is set.", "Use only one.")
    if not re.fullmatch(r"[!-~]*", token):
        raise UsageError(
            f"{TOKEN_VARIABLE} has a space or a character that is not ASCII.",
            "Set it to the token alone, without the word Bearer.",
        )
    if switch.lower() not in _SWITCH:
        raise UsageError(f"{READ_ONLY_VARIABLE} is neither true nor false.", "Set it to one.")
    basic = login and f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    authorization = f"Bearer {token}" if token else basic or None
    return SharedCacheSettings(f"{scheme}://{rest}", _SWITCH[switch.lower()], authorization)
