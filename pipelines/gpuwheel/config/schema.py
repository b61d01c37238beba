"""The user's settings: `[tool.gpuwheel]` in pyproject.toml, or a gpuwheel.toml.

`gpuwheel.reference` generates the JSON Schema and the config reference from these models. A key's
description is also the hint of an error about that key.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    model_validator,
)

from gpuwheel.base.immutable import Frozen
from gpuwheel.config import values
from gpuwheel.config.values import RelativePath
from gpuwheel.config.variants import CPU_LEVELS, LINK_MODES, CpuLevel, LinkMode
from gpuwheel.config.when import by_condition
from gpuwheel.errors import UsageError, suggest

MAX_TOML_BYTES = 1 << 20
MAX_PACKAGES = 64


def _key(default: Any, description: str) -> Any:
    if callable(default):
        return Field(default_factory=default, description=description)
    return Field(default, description=description)


class _Table(Frozen):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        known = [name.replace("_", "-") for name in cls.model_fields]
        normalised: dict[str, object] = {}
        for key, value in table.items():
            name = key.strip().lower().replace("_", "-")
            if name not in known:
                raise ValueError(f"there is no key '{key}'\n{suggest(name, known)}")
            if name in normalised:
                raise ValueError(f"the key '{name}' is given twice, in different spellings")
            normalised[name] = value
        return normalised


class GgmlConfig(_Table):
    """How the project's copy of ggml is built."""

    mode: Annotated[Literal["auto", "plugins", "linked", "none"], values.Lower] = _key(
        "auto",
        "This decides how ggml's backends are built. `plugins` makes them libraries that are"
        " loaded at run time, and `linked` links them into the project. `auto` chooses by reading"
        " the project's code, and `none` leaves ggml to the project's own build.",
    )
    path: RelativePath | None = _key(
        None,
        "This is ggml's folder, relative to the top of the source. By default, it is the copy of"
        " ggml that lies least deep in the package.",
    )
    openmp: bool = _key(
        False, "If true, ggml is built with OpenMP, and libgomp is bundled in the wheel."
    )


class DepsConfig(_Table):
    """The project's own command that builds its dependencies, once for all Pythons."""

    command: values.Script = _key(
        (),
        "This command builds the project's dependencies before the wheel, once for all Pythons."
        " It runs at the top of the source. A string is run by bash, and a list is run without a"
        " shell.",
    )
    inputs: values.Paths = _key(
        (),
        "These are the files, folders and globs that `deps.command` reads. An edit to any other"
        " file does not run it again. By default, it reads the whole source.",
    )
    outputs: values.Paths = _key(
        (), "These are the files and folders that `deps.command` creates for the wheel's build."
    )
    sources: values.Sources = _key(
        dict, "These extra sources are written as in `sources`, but only `deps.command` sees them."
    )
    git_folders: bool = _key(
        False,
        "If true, `deps.command` finds a `.git` folder in each extra source that comes from a"
        " repository, as if it had made a shallow clone.",
    )
    requires: values.Requirements = _key(
        (), "These Python requirements are installed for `deps.command`."
    )
    network: bool = _key(False, "If true, `deps.command` may use the network.")


class RepairConfig(_Table):
    """Which libraries are bundled in the wheel, and what is done to it afterwards."""

    exclude: values.Libraries = _key(
        (),
        "These libraries, given by file name or glob, are not bundled in the wheel. Something"
        " else must provide them at run time.",
    )
    include: values.LibrariesByFolder = _key(
        dict,
        "These libraries, given by file name or glob, are bundled even though nothing links to"
        " them, because the package opens them at run time. A table maps each one to its folder in"
        " the wheel.",
    )
    command: values.Script = _key(
        (),
        "This command runs after repair and before the check, at the top of the source. It may"
        " change the wheel's files, which are in the folder `$GPUWHEEL_UNPACKED`. A string is run"
        " by bash, and a list is run without a shell.",
    )


class SmokeConfig(_Table):
    """What the smoke tests do besides the built-in checks."""

    command: values.Command = _key(
        (),
        "This command tests the installed wheel on a device, and must exit with 0. It is a string"
        " or a list of arguments, and runs without a shell. For several commands, put `&&` or line"
        " ends between them, or give a list of commands.",
    )
    no_device_command: values.Command = _key(
        (),
        "This command, or these, need no device, and so run on every build. They never make a"
        " result `computed`.",
    )
    count_launches: bool = _key(
        True,
        "If false, gpuwheel does not watch `smoke.command` for launches of the wheel's kernels. The"
        " command must then fail when the device is hidden.",
    )
    requires: values.Requirements = _key(
        (), "These Python requirements are installed for `smoke.command`."
    )
    files: values.Paths = _key(
        (),
        "These files and folders are copied for `smoke.command`, in addition to those that the"
        " command itself names.",
    )
    downloads: values.Downloads = _key(
        dict,
        "These files, such as a model, are downloaded for `smoke.command`. Each key is a path,"
        " and its value is `URL#sha256=HASH`.",
    )
    environment: values.Variables = _key(
        dict, "These environment variables are set for the smoke tests."
    )
    imports: values.Names = _key(
        (),
        "The smoke tests import these modules. By default, they import the wheel's top-level"
        " modules.",
    )
    init: str | None = _key(
        None,
        "This Python code makes the package load ggml's plugins. By default, gpuwheel looks for a"
        " function of the package that does so.",
    )
    device: bool = _key(
        True,
        "If false, the wheel is not tested with the drivers and GPUs of the machine that builds"
        " it.",
    )
    timeout: Annotated[int, Field(gt=0, le=86400)] = _key(
        900, "Each process of a smoke test may run for this many seconds."
    )


class CheckConfig(_Table):
    """Which findings make a wheel fail the check."""

    ignore: values.Rules = _key((), "The check skips the rules with these names.")
    max_size: Annotated[ByteSize | None, Field(gt=0)] = _key(
        None, "A wheel that is larger than this size, such as `100 MB`, fails the check."
    )
    strict: bool = _key(False, "If true, a warning fails the check, as an error does.")


class PublishConfig(_Table):
    """Where `gpuwheel publish` puts the wheels."""

    github: values.Repository | None = _key(
        None, "The wheels are uploaded to a release of this GitHub repository, given as OWNER/NAME."
    )
    tag: values.Trimmed = _key(
        "v{version}",
        "This is the template for the release's tag. It can use `{name}`, `{version}`,"
        " `{backend}`, `{toolkit}`, `{os}`, `{machine}`, `{cpu}`, `{CPU}`, `{date}` and `{ref}`.",
    )
    commit: values.Trimmed | None = _key(
        None,
        "If the release's tag does not exist yet, it is created on this commit or branch. The"
        " default is the commit that CI is building, or else the main branch.",
    )
    notes: values.ReleaseNotes | None = _key(
        None, "This Markdown text stands above the table of wheels in the release's notes."
    )
    prerelease: bool | None = _key(
        None,
        "This says whether the release is marked as a prerelease. By default, a new release is"
        " one if a wheel's version is.",
    )
    index: values.Trimmed | None = _key(
        None, "The wheels are added to a wheel index in this folder."
    )
    pages: values.Trimmed | None = _key(
        None, "The wheels are added to a wheel index in this git branch, such as `gh-pages`."
    )
    pages_folder: values.Folder = _key(
        ".", "This is the index's folder in the `publish.pages` branch."
    )
    pages_remote: values.Remote | None = _key(
        None,
        "This is the git repository that has the `publish.pages` branch. The default is"
        " `publish.github`, or else the remote called `origin`.",
    )
    url: values.PublicUrl | None = _key(
        None, "This is the public address of the wheel index, which the release's notes show."
    )
    pypi: values.UploadServer = _key(
        None,
        "The wheels are uploaded to this server: `pypi`, `testpypi`, or the upload address of"
        " another.",
    )
    pypi_simple_url: values.PublicUrl | None = _key(
        None,
        "This is the address of the simple API of the `publish.pypi` server. The default is"
        " `simple/` below the server's address.",
    )
    pypi_max_size: Annotated[ByteSize | None, Field(gt=0)] = _key(
        None,
        "This is the size of the largest file that the `publish.pypi` server accepts. For PyPI,"
        " the default is 100 MiB.",
    )
    attestations: bool = _key(
        True, "Under trusted publishing, each file goes to PyPI with a signed attestation."
    )


class BuildConfig(_Table):
    """The settings that can differ by package, backend, platform and link mode."""

    python: values.Pythons = _key(
        (),
        "The wheels are built for these Python versions, and tested on them. Write each in"
        " quotes: 3.10 to 3.15, 3.13t, 3.14t, `all` or `free-threaded`. The default is 3.12.",
    )
    arch: values.Architectures = _key(
        (),
        "The GPU code is compiled for these architectures, such as `8.6`, `9.0+PTX`, `all-major`,"
        " `gfx1100` or `gfx90a:xnack+`. A GPU's name, such as `RTX 3060`, means its architecture."
        " The default covers the current GPU models.",
    )
    torch: values.Torch = _key(
        (),
        "An extension of torch gets a wheel for each of these releases, such as `2.11`. The default"
        " is the newest. With `false`, it is built as any other project is.",
    )
    torch_label: values.TorchLabel = _key(
        "{backend}torch{torch}",
        "This is the template for what follows the `+` in the version of an extension of torch. It"
        " can use `{backend}`, `{toolkit}`, `{toolkit_major}`, `{torch}`, `{torch_major}` and"
        " `{torch_minor}`.",
    )
    torch_stable_abi: bool | None = _key(
        None,
        "If true, an extension uses only torch's stable ABI, and one wheel serves many releases. By"
        " default, gpuwheel tells from the headers that it includes.",
    )
    cpu: values.Cpu = _key(
        None,
        "This is the CPU level: the instructions that the wheel may use. `dispatch` picks the"
        " best code at run time, and is the default if the project supports it. A list gives a"
        " wheel for each level.",
    )
    link: values.Link = _key(
        None,
        "This is the link mode: whether the project builds shared or static libraries. By"
        " default, the project decides. A list gives a wheel for each mode.",
    )
    runtime: Annotated[Literal["pip", "system", "bundle"] | None, values.Lower] = _key(
        None,
        "This says where the wheel gets the GPU vendor's libraries, such as cuBLAS: from the"
        " vendor's packages on PyPI, from the user's system, or bundled inside it. The default is"
        " `pip` if the vendor has such packages.",
    )
    cuda_compiler: Annotated[Literal["nvcc", "clang"] | None, values.Lower] = _key(
        None,
        "This compiles the CUDA kernels. `clang` is experimental. It is the only choice for"
        " `windows-mingw`, and can be chosen for Linux on x86-64 in order to test its kernels.",
    )
    floor: values.Floor = _key(
        "manylinux_2_28",
        "This manylinux tag is the oldest Linux that the wheel must run on. It stands for glibc"
        " 2.28 or 2.17.",
    )
    require_device: bool = _key(
        False, "If true, the build fails unless a smoke test has computed a result on a device."
    )
    require_hardware: bool = _key(
        False, "If true, the build fails unless the wheel has computed on real hardware."
    )
    local_version: bool = _key(
        True,
        "If true, the wheel's version ends in `+BACKEND`, which PyPI does not accept. The default"
        " changes to false when `suffix` is set.",
    )
    suffix: values.Suffix = _key(
        False,
        "This word is added to the end of the distribution's name. With `true`, the backend's"
        " name is added, as in `name-cuda12`.",
    )
    build_info: RelativePath | None = _key(
        None, "A JSON file that says how the wheel was built is added at this path in the wheel."
    )
    sdist: bool = _key(False, "If true, an sdist is written beside the wheels.")
    from_sdist: bool = _key(
        False, "If true, an sdist is made first, and the wheels are built from it."
    )
    git_describe: values.Described | None = _key(
        None,
        "A project that takes its version from git gets it from this tag, or this output of `git"
        " describe`. By default, gpuwheel asks git.",
    )
    image: values.Image | None = _key(
        None,
        "The build runs in this OCI image, given as `NAME@sha256:DIGEST`. It needs the `dagger`"
        " engine.",
    )
    define: values.Defines = _key(
        dict,
        "This table sets CMake variables. A value is a string, an integer, a boolean or a list.",
    )
    environment: values.Variables = _key(
        dict,
        "These environment variables are set for the build. In a value, `$NAME` becomes the"
        " build's own variable, and `{project}` the top of the source.",
    )
    config_settings: values.BuildSettings = _key(
        dict, "These settings are passed to the project's PEP 517 build backend."
    )
    build_requires: values.Requirements = _key(
        (),
        "These Python requirements are added to the project's own build requirements. They can"
        " also narrow the version of one that the project already has.",
    )
    extra_index: values.Indexes = _key(
        (),
        "These package indexes are also searched for the Python requirements of the build and the"
        " tests.",
    )
    toolchain_packages: values.CondaSpecs = _key(
        (), "These conda-forge packages, such as libraries or tools, are installed for the build."
    )
    sources: values.Sources = _key(
        dict,
        "These extra sources are downloaded into the source before the build. Each key is a path"
        " from the top of the source, and its value is `URL#sha256=HASH`, `REPOSITORY@COMMIT` or"
        " `REPOSITORY@TAG`.",
    )
    keep: values.Paths = _key(
        (),
        "Headers and static archives that match these globs stay in the wheel. Repair normally"
        " removes such files.",
    )
    deps: DepsConfig = Field(default_factory=DepsConfig)
    ggml: GgmlConfig = Field(default_factory=GgmlConfig)
    repair: RepairConfig = Field(default_factory=RepairConfig)
    check: CheckConfig = Field(default_factory=CheckConfig)
    smoke: SmokeConfig = Field(default_factory=SmokeConfig)

    @property
    def link_mode(self) -> LinkMode | None:
        """The link mode, unless `link` is a list. In one target's settings it never is."""
        return None if isinstance(self.link, tuple) else self.link

    @property
    def cpu_level(self) -> CpuLevel | None:
        """The CPU level, unless `cpu` is a list. In one target's settings it never is."""
        return None if isinstance(self.cpu, tuple) else self.cpu


class _Conditional(BuildConfig):
    when: Annotated[dict[str, BuildConfig], BeforeValidator(by_condition)] = _key(
        dict,
        "Each table in `when` holds settings that apply only under a condition, as in"
        " `when.cuda.arch`. A condition is a backend, a platform, a link mode, a CPU level, a"
        " release of torch, or several of them together.",
    )

    @field_serializer("when")
    def _as_written(self, tables: dict[str, BuildConfig]) -> dict[str, Any]:
        return {name: table.model_dump(exclude_unset=True) for name, table in tables.items()}

    @model_validator(mode="after")
    def _conditions_are_settled_first(self) -> Self:
        for condition, table in self.when.items():
            words = set(condition.split())
            if table.link and words & set(LINK_MODES):
                raise ValueError(f"when.{condition} depends on the link mode, and cannot set it")
            if (table.link or table.cpu) and words & set(CPU_LEVELS):
                raise ValueError(
                    f"when.{condition} depends on the CPU level, and can set neither it nor `link`"
                )
            chooses_torch = {"torch", "torch_stable_abi"} & table.model_fields_set
            is_later = words & {*LINK_MODES, *CPU_LEVELS} or "torch" in condition
            if chooses_torch and is_later:
                raise ValueError(
                    f"when.{condition} holds only once torch is chosen, and cannot do that"
                )
        return self

    def values_of(self, key: str) -> list[object]:
        """Return what a key is set to, here and in the `when` tables."""
        return list(filter(None, (getattr(table, key) for table in (self, *self.when.values()))))


class PackageConfig(_Conditional):
    """One of several packages, with the settings that apply only to it."""

    path: values.Folder = _key(".", "This is the package's folder in the source.")
    source: str | None = _key(
        None,
        "The package is built from this source, instead of the one that the other packages share.",
    )
    sha256: values.Sha256 | None = _key(
        None, "The sdist that the package's `source` names must have this hash."
    )
    patches: values.Paths = _key((), "These patch files are applied to the package's `source`.")
    platforms: values.Words = _key(
        (), "The package is built only for these of the config's platforms."
    )

    @model_validator(mode="after")
    def _patches_only_its_own_source(self) -> Self:
        if self.patches and not self.source:
            raise ValueError("patches for the source that all packages share go at the top level")
        return self

    @property
    def folder(self) -> str:
        """The package's path, or an empty string for the top of the source."""
        return "" if self.path == "." else self.path


def _packages(value: object) -> object:
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > MAX_PACKAGES:
        raise ValueError(f"there are more than {MAX_PACKAGES}")
    return [
        {"source" if re.search("==|://", item) else "path": item} if isinstance(item, str) else item
        for item in items
    ]


class MatrixConfig(_Table):
    """Exceptions to the rule that every backend is built for every platform."""

    include: values.Pairs = _key(
        (), "These pairs of a backend and a platform, such as `cuda windows`, are built too."
    )
    exclude: values.Conditions = _key(
        (),
        "No build is made for which one of these conditions holds, such as `vulkan windows` or"
        " `sycl static`.",
    )


class Config(_Conditional):
    """All the settings of gpuwheel."""

    config_version: Literal[1] = _key(1, "This is the version of the config format.")
    source: str | None = _key(
        None,
        "This is what gets built: a folder, an sdist, `name==version` or a git URL. Set it to"
        " build a project that you do not own. The default is the config's folder.",
    )
    sha256: values.Sha256 | None = _key(None, "The sdist that `source` names must have this hash.")
    patches: values.Paths = _key(
        (),
        "These patch files, whose paths start in the config's folder, are applied to the source in"
        " this order.",
    )
    backends: values.Backends = _key(
        (),
        "A wheel is built for each of these backends: `cuda`, `rocm`, `sycl`, `vulkan`, `metal`,"
        " `cpu` or `all`. A name can end in a toolkit version, as in `cuda12.6`.",
    )
    platforms: values.Words = _key(
        (),
        "Wheels are built for each of these platforms: `linux`, `linux-aarch64`, `windows`,"
        " `windows-msvc`, `windows-mingw`, `macos-arm64` or `macos-x86_64`. The default is the"
        " platform that the engine runs on.",
    )
    packages: Annotated[
        tuple[PackageConfig, ...],
        BeforeValidator(_packages, json_schema_input_type=list[str | PackageConfig]),
    ] = _key(
        (),
        "These packages are built, in this order. Each is a folder, a source, or a table with"
        " settings of its own.",
    )
    split: values.Split = _key(
        False,
        "If true, a ggml project with plugins gives one base wheel, and for each of `backends` a"
        " plugin wheel that an extra installs, as in `name[vulkan]`. A list names the extras'"
        " backends itself.",
    )

    matrix: MatrixConfig = Field(default_factory=MatrixConfig)
    publish: PublishConfig = Field(default_factory=PublishConfig)

    @model_validator(mode="after")
    def _packages_share_their_variants(self) -> Self:
        for key in ("link", "cpu"):
            own = [value for package in self.packages for value in package.values_of(key)]
            if own and any(isinstance(value, tuple) for value in (*own, *self.values_of(key))):
                raise ValueError(
                    f"a list for `{key}` holds for all packages, so no package may set that key"
                )
        return self

    @property
    def names_every_source(self) -> bool:
        """Whether there are packages, and each has a source of its own."""
        return bool(self.packages) and all(package.source for package in self.packages)

    @field_serializer("packages")
    def _packages_as_written(self, packages: Sequence[PackageConfig]) -> list[dict[str, Any]]:
        return [package.model_dump(exclude_unset=True) for package in packages]

    @classmethod
    def parse(cls, table: object, where: str) -> Self:
        """Validate a table. An error names `where` as the table's origin."""
        try:
            return cls.model_validate(table)
        except RecursionError:
            raise UsageError(f"{where} nests too deeply.", "Flatten its values.") from None
        except ValidationError as invalid:
            error = invalid.errors()[0]
        # pydantic's location also holds the names of its own types and validators, which would mean
        # nothing to the user.
        names = (part for part in error["loc"] if isinstance(part, str))
        key = ".".join(part for part in names if "[" not in part and part not in {"str", "bool"})
        cause, _, hint = error["msg"].removeprefix("Value error, ").partition("\n")
        location = f"{where}, at {key}" if key else where
        hint = hint if "Choose from" in hint else _explain_key(cls, error["loc"])
        raise UsageError(f"In {location}: {cause[0].lower()}{cause[1:]}.", hint)

    @classmethod
    def from_options(
        cls,
        backends: Sequence[str] = (),
        python: Sequence[str] = (),
        define: Sequence[str] = (),
        sha256: str | None = None,
        *,
        arch: Sequence[str] = (),
        cpu: str | None = None,
        link: str | None = None,
        runtime: str | None = None,
        require_device: bool = False,
        floor: str | None = None,
        sdist: bool = False,
        git_describe: str | None = None,
        platforms: Sequence[str] = (),
        require_hardware: bool = False,
        torch: Sequence[str] = (),
    ) -> Self:
        """Return a config with only the keys that the command line's options set."""
        for text in define:
            if "=" not in text:
                raise UsageError(f"The define '{text}' has no value.", f"Write {text}=VALUE.")
        defines = dict(text.split("=", 1) for text in define)
        options: dict[str, object] = {
            "backends": backends,
            "python": python,
            "define": defines,
            "sha256": sha256,
        }
        options |= {"arch": arch, "cpu": cpu, "link": link, "runtime": runtime}
        options |= {"require-device": require_device, "floor": floor, "sdist": sdist}
        options |= {"git-describe": git_describe, "platforms": platforms}
        options |= {"require-hardware": require_hardware, "torch": torch}
        return cls.parse({key: value for key, value in options.items() if value}, "the options")

    @classmethod
    def for_publishing(cls, backends: Sequence[str] = (), **options: object) -> Self:
        """Return a config with only the keys that the options of `index` and `publish` set."""
        table = {name: value for name, value in options.items() if value}
        # These options can be on by default, so False is a choice too.
        table |= {
            name: False for name in ("attestations", "prerelease") if options.get(name) is False
        }
        return cls.parse({"backends": backends, "publish": table}, "the options")

    def overridden_by(self, other: "Config") -> Self:
        """Return this config with the keys that `other` sets replaced. Defines are merged."""
        changes = {name: getattr(other, name) for name in other.model_fields_set}
        return self.model_copy(update=changes | {"define": self.define | other.define})


def _explain_key(table: type[_Table], location: Sequence[int | str]) -> str:
    """Return the description of the key at pydantic's `location`, or else the table's keys."""
    name, *below = location or [""]
    if (field := table.model_fields.get(str(name).replace("-", "_"))) is None:
        keys = sorted(str(known.alias) for known in table.model_fields.values())
        return f"The table's keys are: {', '.join(keys)}."
    if name in {"when", "packages"} and len(below) > 1:
        # The first part below these two is a condition or a position, and not a key.
        return _explain_key(BuildConfig if name == "when" else PackageConfig, below[1:])
    if isinstance(field.annotation, type) and issubclass(field.annotation, _Table):
        return _explain_key(field.annotation, below)
    return f"About `{name}`: {field.description}"


def parse_toml(content: bytes, where: str) -> dict[str, Any]:
    """Parse a TOML file that the user wrote. An error names the file as `where`."""
    if len(content) > MAX_TOML_BYTES:
        raise UsageError(f"{where} is larger than 1 MiB.", "Check that it is the right file.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{where} is not UTF-8.", "Save it as UTF-8, as TOML requires.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{where} is not valid TOML: {error}.", "Correct that line.") from None
    except RecursionError:
        raise UsageError(f"{where} nests too deeply to be read.", "Flatten its values.") from None


def read_config(content: bytes, where: str) -> Config | None:
    """Return the config in a file, or None for a pyproject.toml that has none."""
    document = parse_toml(content, where)
    tools = document.get("tool")
    for name, table in tools.items() if isinstance(tools, Mapping) else ():
        if re.sub(r"[-_]", "", name.lower()) == "gpuwheel":
            return Config.parse(table, where)
    return None if where.endswith("pyproject.toml") else Config.parse(document, where)
