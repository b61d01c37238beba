"""What the repair stage asks of a platform's repair program."""

from typing import TypedDict


class Request(TypedDict):
    tag: str
    local_version: str | None
    #: For a wheel with a ggml: the package's name, to make its libraries' names its own.
    ggml_owner: str | None
    driver_libraries: list[str]
    embedded_packages: list[str]
