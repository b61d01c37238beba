"""What the repair stage asks of a platform's repair program."""

from typing import Any, NotRequired, TypedDict


class Runtime(TypedDict):
    """A `gpuwheel.backends.base.Runtime`, with its policy."""

    libraries: str
    requirement: str | None
    folder: str | None
    policy: str | None
    #: Where the wheel looks for it on the user's machine, under the `system` policy.
    search_folders: list[str]


class TorchRequest(TypedDict):
    """The torch that an extension was built against."""

    release: str
    stable_abi: bool
    #: The libraries of other makers that it holds. A second copy of one must not be loaded.
    libraries: list[str]


class Request(TypedDict):
    tag: str
    local_version: str | None
    #: The package's name, to add to its libraries' names. It is None for a wheel with no ggml.
    private_suffix: str | None
    driver_libraries: list[str]
    runtimes: list[Runtime]
    #: The library folders of each SDK, by the name of its mount.
    sdks: dict[str, list[str]]
    #: The toolchain packages whose code is linked into the wheel.
    embedded_packages: list[str]
    #: Globs of the headers and static archives that must stay in the wheel.
    keep: list[str]
    #: Whether the root is the user's own image, whose libraries may be bundled too.
    bundle_from_root: bool
    #: Globs of the libraries that must not be bundled.
    exclude: list[str]
    #: Globs of the libraries to add, each with its folder in the wheel or None for the default.
    include: dict[str, str | None]
    #: A suffix for the distribution's name, and the new names of the packages that it may require.
    suffix: str | None
    renames: dict[str, str]
    #: The path of the build-info file, and all of its content but the name and the version.
    info_path: str | None
    info: dict[str, Any]
    #: The CycloneDX components of the locked packages, and of the sources that are known.
    toolchain: list[dict[str, Any]]
    sources: list[dict[str, Any]]
    torch: NotRequired[TorchRequest | None]
    #: For the base wheel of a split release, the distribution that each extra is to require.
    extras: dict[str, str]
    #: For a plugin's wheel, its backend. The base wheel is then in the mount `base`.
    plugin: str | None
