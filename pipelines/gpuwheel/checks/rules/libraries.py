"""Rules about the libraries that a wheel needs, and about those that it bundles."""

import collections
import posixpath
import re

from gpuwheel.checks.binary import Binary
from gpuwheel.checks.libraries import (
    COMMON,
    DRIVER,
    LOADER,
    MACOS_DRIVER_FOLDERS,
    OPENMP,
    ROCM_FOLDER,
    comes_with_driver,
    is_renamed,
    runtime_backend,
    stem,
)
from gpuwheel.checks.linking import ORIGIN, Link, links_by_binary, loaded_with
from gpuwheel.checks.manylinux import system_libraries
from gpuwheel.checks.rule import Subject, Violations, error, others, rule, warning

_SYSTEM_FOLDER = re.compile(r"/(usr|opt|lib|lib64|Library|System)(/|$)|@executable_path")
_ALWAYS_LOADED = re.compile(r"libc\.so\.6|ld(-linux[\w-]*|64)\.so\.\d")
_REDISTRIBUTABLE = re.compile(r"(msvcp|vcomp|concrt|vcruntime)140\w*")


@rule(
    "missing-library",
    effect="The import fails with 'cannot open shared object file', or a backend is silently"
    " absent.",
    fix="Bundle the library, or require the package that has it and add its folder to the RPATH."
    " If users must install it themselves, name it in Requires-External.",
)
def missing_library(subject: Subject) -> Violations:
    """A binary needs a library that the loader will not find. The library belongs to neither the
    system nor the GPU driver, is not on the binary's search path, and is not declared in the
    wheel's metadata. For Microsoft's C++ runtime, which many machines have, this is only a warning.
    So it is for a dependency's library that the build was told to exclude.
    """
    reasons = {
        "missing": "which is not in the wheel, the system's own, or declared",
        "misplaced": "which is at {}, where the loader does not look",
        "unreachable": "which {} has, but neither an RPATH nor the package's code leads there",
    }
    needs = collections.defaultdict(list)
    for link in subject.links:
        if link.location in reasons:
            needs[link.name, link.location].append(link)
    for (name, location), links in needs.items():
        first, also = links[0], others(links, "as do")
        message = f"it needs {name}{also}, {reasons[location].format(first.found)}"
        is_excluded = location == "unreachable" and name in subject.outside
        report = warning if is_excluded or _REDISTRIBUTABLE.fullmatch(stem(name)) else error
        yield report(first.needed_by, message)


@rule(
    "version-needs",
    effect="The import aborts the process with 'Inconsistency detected by ld.so'.",
    fix="Link the binary again. To rename a library, use a patchelf that also renames it in the"
    " version needs, such as 0.17.2.",
)
def version_needs(subject: Subject) -> Violations:
    """A binary asks for symbol versions of a library that it does not load. For a library of the
    system, which something else may have loaded already, this is only a warning.
    """
    wheel, needs = subject.wheel, links_by_binary(subject.links)
    if all(platform.startswith("musllinux") for platform in wheel.platforms):
        return  # musl ignores version needs.
    for path, binary in wheel.binaries.items():
        unlisted = [
            name
            for name in binary.versions
            if name not in binary.needed and not _ALWAYS_LOADED.fullmatch(name)
        ]
        if not unlisted:
            continue
        links = loaded_with(path, needs)
        files = wheel.binaries.keys() & {path, *(link.found for link in links)}
        loaded = {link.name for link in links} | {wheel.binaries[file].soname for file in files}
        for name in unlisted:
            if name not in loaded:
                report = warning if name in system_libraries(wheel.platforms[0]) else error
                yield report(path, f"it needs versions of {name}, but is not linked to it")


@rule(
    "bundled-driver",
    effect="With any driver but the build machine's, no device is found or the process crashes.",
    fix="Exclude the library during repair, as with `auditwheel repair --exclude libcuda.so.1`.",
)
def bundled_driver(subject: Subject) -> Violations:
    """The wheel holds a library that belongs to a GPU driver. On Linux and Windows, the loaders
    that find a driver, such as Vulkan's, count too, except an OpenCL loader that finds every
    vendor's driver. A copy that none of the wheel's binaries is linked to is only a warning.
    """
    used = {link.found for link in subject.links if link.location == "wheel"}
    for path, binary in subject.wheel.binaries.items():
        is_loader = LOADER.fullmatch(stem(path)) and binary.system != "macos"
        is_loader = is_loader and not subject.wheel.members[path].is_neutral_loader
        if binary.is_library and (is_loader or DRIVER.fullmatch(stem(path))):
            report = error if path in used or is_renamed(path) else warning
            yield report(path, "it has to match the driver on the user's machine")


@rule(
    "two-openmp",
    effect="The process hangs, starts twice as many threads, or aborts with 'OMP: Error #15'.",
    fix="Link everything to one OpenMP runtime, or to none.",
)
def two_openmp(subject: Subject) -> Violations:
    """The wheel's binaries use more than one OpenMP runtime. This is an error if one import loads
    two of them, and a warning otherwise.
    """
    needs = links_by_binary(subject.links)

    def runtime(link: Link) -> str:
        return posixpath.basename(
            link.found if link.found and link.location == "wheel" else link.name
        )

    def loaded_by(path: str) -> list[str]:
        links = loaded_with(path, needs)
        return sorted({runtime(link) for link in links if OPENMP.fullmatch(stem(link.name))})

    users = {
        runtime(link): link.needed_by for link in subject.links if OPENMP.fullmatch(stem(link.name))
    }
    if len(users) > 1:
        if path := next(
            (file for file in subject.wheel.binaries if len(loaded_by(file)) > 1), None
        ):
            yield error(path, f"it loads both {' and '.join(loaded_by(path))}")
        else:
            yield warning(min(users.values()), f"the wheel uses both {' and '.join(sorted(users))}")


@rule(
    "library-clash",
    effect="If another package has already loaded a library of that name, the process crashes or"
    " uses the wrong backend.",
    fix="Give the library a unique name, as repair tools do for the libraries that they bundle.",
)
def library_clash(subject: Subject) -> Violations:
    """A binary is linked to a bundled library by a name that many other wheels use too, such as
    `libggml.so.0`. This is a warning.
    """
    links = (
        link
        for link in subject.links
        if link.location == "wheel" and subject.wheel.system != "macos"
    )
    common = {
        link.name: str(link.found)
        for link in links
        if COMMON.fullmatch(stem(link.name)) and not is_renamed(link.name)
    }
    if common:
        yield warning(common[min(common)], f"other wheels also have {', '.join(sorted(common))}")


@rule(
    "old-msvc-runtime",
    effect="The process crashes, often when it first uses a std::mutex.",
    fix="Bundle the msvcp140.dll of the Visual Studio that built the wheel.",
)
def old_msvc_runtime(subject: Subject) -> Violations:
    """A bundled `msvcp140.dll` is older than the linker that built a binary that uses it. This is a
    warning.
    """
    binaries, seen = subject.wheel.binaries, set()
    for link in subject.links:
        if stem(link.name) == "msvcp140" and link.found in binaries and link.found not in seen:
            has, needs = binaries[link.found].linker, binaries[link.needed_by].linker
            if has and needs and has < needs:
                seen.add(link.found)
                yield warning(
                    link.found,
                    f"it is of toolset 14.{has[1]}, and {link.needed_by} of 14.{needs[1]}",
                )


@rule(
    "builder-path",
    effect="The wheel works only on the build machine, or loads whatever someone puts in that"
    " folder.",
    fix="Start every RPATH entry with `$ORIGIN` or `@loader_path`.",
)
def builder_path(subject: Subject) -> Violations:
    """A binary's RPATH, its library search path, has an entry that is outside the wheel. Outside a
    build, a usual folder for installed software, such as `/usr` or `/opt`, is only a warning. A
    binary that needs ROCm may search ROCm's folders in `/opt/rocm`. On macOS, the folders that hold
    Vulkan's loader are allowed.
    """
    users = collections.defaultdict(list)
    for path, binary in subject.wheel.binaries.items():
        for entry in dict.fromkeys(binary.search_path):
            if not (ORIGIN.match(entry) or _leads_to_vendor(entry, binary)):
                users[entry].append(path)
    for entry, paths in users.items():
        first, also = paths[0], others(paths, "as have")
        report = warning if _SYSTEM_FOLDER.match(entry) and subject.asked is None else error
        yield report(first, f"its RPATH has '{entry}'{also}, which is no place in the wheel")


def _leads_to_vendor(entry: str, binary: Binary) -> bool:
    if binary.system == "macos":
        return entry in MACOS_DRIVER_FOLDERS and any(map(comes_with_driver, binary.needed))
    return bool(ROCM_FOLDER.fullmatch(entry)) and "rocm" in map(runtime_backend, binary.needed)


RULES = (
    *(missing_library, version_needs, bundled_driver, two_openmp, library_clash),
    *(old_msvc_runtime, builder_path),
)
