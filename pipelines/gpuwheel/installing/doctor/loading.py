"""Imports a package on its own Python, and finds out which of its libraries cannot be loaded."""

import collections
import mmap
import platform
import posixpath
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpuwheel.backends import backend_names, find_backend
from gpuwheel.backends.base import files_in
from gpuwheel.checks.libraries import TORCH, may_provide, runtime_backend, stem
from gpuwheel.checks.linking import ORIGIN, Link
from gpuwheel.installing.doctor.cause import Cause
from gpuwheel.installing.doctor.package import Package
from gpuwheel.installing.environment import CrashError, Environment, ask
from gpuwheel.installing.providers import ANY_SYSTEM, INSTALLERS, Provider, providers_of
from gpuwheel.programs.smoke.runtimes import other_versions, searched_first, usual_folders

#: Where the vendors' packages from PyPI put their libraries, from site-packages.
_IN_PACKAGES = ("nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/*", "*/lib", "*_libs", "../..")
#: The libraries without which a package that opens them can seldom compute.
_ESSENTIAL = rb"(?:cublas|cudart|cudnn|nvrtc|amdhip64|hipblas|rocblas)"
_AS_SO = re.compile(rb"lib%b\.so\.\d+(?=\0)" % _ESSENTIAL)
_AS_DLL = re.compile(rb"%b(?:64)?_[\d_]+\.dll" % _ESSENTIAL)
#: The names in /etc/os-release of each family in `INSTALLERS`.
_FAMILIES = ({"debian", "ubuntu"}, {"fedora", "rhel"}, {"arch"})


@dataclass(frozen=True)
class Loading:
    """What has come of importing a package, and of then loading libraries."""

    #: The error of the import, or how it ended its process.
    failure: str | None
    #: The loader's errors for each outside library, or member, that it could not load.
    errors: Mapping[str, Sequence[str]]
    #: The outside libraries that a required package has, and that the package's code loads itself.
    trusted: Collection[str]


def opened_by_name(package: Package) -> list[Link]:
    """Return the vendor's libraries that binaries name without being linked to them."""
    wheel, found = package.wheel, []
    own = {posixpath.basename(path) for path in wheel.members}
    pattern = _AS_DLL if wheel.system == "windows" else _AS_SO
    for path, binary in wheel.binaries.items():
        if not runtime_backend(path):
            with (
                package.files[path].open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
            ):
                names = {name.decode() for name in pattern.findall(content)}
            for name in sorted(names - own - set(binary.needed)):
                is_declared = any(may_provide(other, name) for other in wheel.requirements)
                found.append(Link(path, name, "dependency" if is_declared else "missing"))
    return found


def try_loading(
    package: Package, environment: Environment, links: Sequence[Link], more: Collection[str]
) -> Loading:
    """Try the libraries that `links` leave to the machine, and the members or names in `more`."""
    folders, trusted = collections.defaultdict[str, list[Path]](list), set()
    for link in links:
        if link.location == "dependency" and files_in(_package_folders(environment), link.name):
            trusted.add(link.name)
        elif link.location not in {"wheel", "system"} and not TORCH.fullmatch(stem(link.name)):
            folders[link.name] += _search_path(package, link.needed_by)
    # The bare name comes last, and stands for the system's own folders.
    libraries = {
        name: [*map(str, files_in([*searched_first(), *own], posixpath.basename(name))), name]
        for name, own in folders.items()
    }
    libraries = {name: [str(package.files.get(name, name))] for name in more} | libraries
    uses_torch = environment.torch and any(TORCH.fullmatch(stem(link.name)) for link in links)
    failure = None
    for imports in ([*(["torch"] if uses_torch else []), *package.imports], []):
        try:
            answer = ask(environment.python, {"imports": imports, "libraries": libraries})
        except CrashError as error:
            failure = failure or str(error)
        else:
            return Loading(failure or answer["import"], answer["libraries"], trusted)
    return Loading(failure, {}, trusted)


def library_causes(
    names: Collection[str], loading: Loading, environment: Environment
) -> Iterator[Cause]:
    """Yield the reasons why these libraries did not load, and how to get them."""
    installs = [glob for name in backend_names() for glob in find_backend(name).install_folders]
    usual = [*_package_folders(environment), *usual_folders(installs)]
    elsewhere, absent = collections.defaultdict[Path, list[str]](list), []
    for name in sorted(names):
        errors = loading.errors[name]
        is_absent = not errors[1:] and (sys.platform != "linux" or errors[0].startswith(f"{name}:"))
        if not is_absent:
            advice = "Install what that message names, or install the library again."
            yield Cause("library", f"{name} is here, but does not load: {errors[0]}.", advice)
        elif found := files_in(usual, posixpath.basename(name)):
            elsewhere[found[0].parent].append(name)
        else:
            absent.append(name)
    if elsewhere:
        listed = ", ".join(name for own in elsewhere.values() for name in own)
        yield Cause(
            "library",
            f"This machine has {listed}, but not where the package looks.",
            "Add the folder to the loader's search path before you start Python.",
            (_extending_path(list(elsewhere)),),
        )
    for provider in providers_of(absent):
        others = [own for name in provider.libraries for own in other_versions(name, usual)]
        has = f"has only {', '.join(others)}" if others else "does not have"
        text = f"It needs {', '.join(provider.libraries)}, {'but' if others else 'which'}"
        commands = _commands(provider, environment)
        yield Cause("library", f"{text} this machine {has}.", provider.advice, commands)


def _search_path(package: Package, member: str) -> list[Path]:
    origin = str(package.files[member].parent)
    entries = package.wheel.binaries[member].search_path
    return [Path(ORIGIN.sub(lambda _: origin, entry)) for entry in entries]


def _package_folders(environment: Environment) -> list[Path]:
    sites = [folder for folder in environment.folders if folder.name.endswith("-packages")]
    return [folder.resolve() for glob in _IN_PACKAGES for folder in files_in(sites, glob)]


def _commands(provider: Provider, environment: Environment) -> tuple[str, ...]:
    """Return the commands for this system, or for each one if it is none of the known families."""
    own: set[str] = set()
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        own = {release["ID"], *release.get("ID_LIKE", "").split()}
    systems = [name for name, ids in zip(INSTALLERS, _FAMILIES, strict=True) if own & ids]
    commands = [
        text for name, text in provider.commands if name in {ANY_SYSTEM, *(systems or INSTALLERS)}
    ]
    if provider.folders and sys.platform == "linux":
        site = next((own for own in environment.folders if own.name.endswith("-packages")), Path())
        commands.append(_extending_path([(site / own).resolve() for own in provider.folders]))
    return tuple(commands)


def _extending_path(folders: Sequence[Path]) -> str:
    if sys.platform == "win32":
        return f'set "PATH={";".join(map(str, folders))};%PATH%"'
    name = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
    return f'export {name}={shlex.quote(":".join(map(str, folders)))}"${{{name}:+:${name}}}"'


def loader_cause(what: str, error: str) -> Cause:
    """Return the cause for an error of the import or of the loader that nothing else explains."""
    if re.search(r"version .(GLIBCXX|CXXABI)_", error):
        advice = "Update libstdc++: in a conda environment its own copy, or else the system's."
        return Cause("library", f"{what}: {error}.", advice)
    return Cause("import", f"{what}: {error.rstrip('.')}.", "Report that to the package's authors.")
