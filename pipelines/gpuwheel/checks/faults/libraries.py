"""Faults in the libraries that a wheel needs, and in those that it carries."""

import collections
import posixpath
import re

from packaging.utils import parse_wheel_filename

from gpuwheel.checks.libraries import (
    COMMON,
    DRIVER,
    LOADER,
    MACOS_DRIVER_FOLDERS,
    OPENMP,
    TORCH,
    is_renamed,
    is_the_drivers,
    runtime_backend,
    stem,
)
from gpuwheel.checks.linking import ORIGIN, Link
from gpuwheel.checks.rule import Faults, Subject, error, rule, warning

_SYSTEM_FOLDER = re.compile(r"/(usr|opt|lib|lib64|Library|System)(/|$)|@executable_path")
_REDISTRIBUTABLE = re.compile(r"(msvcp|vcomp|concrt|vcruntime)140\w*")


@rule(
    "missing-library",
    effect="ImportError: cannot open shared object file, or a backend that is silently absent.",
    fix="Bundle it, or require the package that has it and add its folder to the RPATH."
    " If users are to install it, name it in Requires-External.",
)
def missing_library(subject: Subject) -> Faults:
    """A binary needs a library that the loader will not find: it is not the system's or the
    driver's, and is neither on its search path nor declared. For Microsoft's C++ runtime, which
    many machines have, it is a warning.
    """
    reasons = {
        "missing": "which is not in the wheel, the system's own, or declared",
        "astray": "which is at {}, where the loader does not look",
        "unreached": "which {} has, but neither an RPATH nor the package's code leads there",
    }
    needs = collections.defaultdict(list)
    for each in subject.links:
        if each.place in reasons:
            needs[each.name, each.place].append(each)
    for (name, place), (first, *others) in needs.items():
        also = f" (as do {len(others)} more)" if others else ""
        message = f"it needs {name}{also}, {reasons[place].format(first.found)}"
        yield (warning if _REDISTRIBUTABLE.fullmatch(stem(name)) else error)(first.user, message)


@rule(
    "bundled-driver",
    effect="No device is found, or the process crashes, with any driver but the builder's.",
    fix="Leave it out at repair, as with `auditwheel repair --exclude libcuda.so.1`.",
)
def bundled_driver(subject: Subject) -> Faults:
    """The wheel holds a library of a GPU's driver, or on Linux and Windows the loader that finds
    one. A copy that none of its binaries is linked to is a warning.
    """
    used = {each.found for each in subject.links if each.place == "wheel"}
    for path, binary in subject.wheel.binaries.items():
        is_loader = LOADER.fullmatch(stem(path)) and binary.system != "macos"
        if binary.is_library and (is_loader or DRIVER.fullmatch(stem(path))):
            report = error if path in used or is_renamed(path) else warning
            yield report(path, "it has to match the driver on the user's machine")


@rule(
    "two-openmp",
    effect="A hang, twice the threads, or an abort with 'OMP: Error #15'.",
    fix="Link everything to one OpenMP runtime, or to none.",
)
def two_openmp(subject: Subject) -> Faults:
    """The binaries use more than one OpenMP runtime. It is an error if one import loads both."""
    needs = collections.defaultdict(list)
    for each in subject.links:
        needs[each.user].append(each)

    def runtime(each: Link) -> str:
        return posixpath.basename(each.found if each.found and each.place == "wheel" else each.name)

    def loaded_by(path: str) -> list[str]:
        files, found = [path], set()
        for file in files:
            found |= {runtime(each) for each in needs[file] if OPENMP.fullmatch(stem(each.name))}
            files += [
                e.found
                for e in needs[file]
                if e.place == "wheel" and e.found and e.found not in files
            ]
        return sorted(found)

    users = {
        runtime(each): each.user for each in subject.links if OPENMP.fullmatch(stem(each.name))
    }
    if len(users) > 1:
        if path := next(
            (each for each in subject.wheel.binaries if len(loaded_by(each)) > 1), None
        ):
            yield error(path, f"it loads both {' and '.join(loaded_by(path))}")
        else:
            yield warning(min(users.values()), f"the wheel uses both {' and '.join(sorted(users))}")


@rule(
    "library-clash",
    effect="A crash or the wrong backend, once another package has loaded a library of that name.",
    fix="Give the library a name of its own, as repair tools do for what they copy in.",
)
def library_clash(subject: Subject) -> Faults:
    """A library that many wheels carry, such as `libggml.so.0`, is linked by its usual name."""
    links = (
        each for each in subject.links if each.place == "wheel" and subject.wheel.system != "macos"
    )
    common = {
        each.name: str(each.found)
        for each in links
        if COMMON.fullmatch(stem(each.name)) and not is_renamed(each.name)
    }
    if common:
        yield warning(common[min(common)], f"other wheels also have {', '.join(sorted(common))}")


@rule(
    "old-msvc-runtime",
    effect="A crash, often at the first std::mutex.",
    fix="Bundle the msvcp140.dll of the Visual Studio that built the wheel.",
)
def old_msvc_runtime(subject: Subject) -> Faults:
    """A bundled `msvcp140.dll` is older than the linker of a binary that uses it."""
    binaries, seen = subject.wheel.binaries, set()
    for each in subject.links:
        if stem(each.name) == "msvcp140" and each.found in binaries and each.found not in seen:
            has, needs = binaries[each.found].linker, binaries[each.user].linker
            if has and needs and has < needs:
                seen.add(each.found)
                yield warning(
                    each.found, f"it is of toolset 14.{has[1]}, and {each.user} of 14.{needs[1]}"
                )


@rule(
    "framework-abi",
    effect="ImportError: undefined symbol, or a missing CUDA library, with another torch.",
    fix="Require the release that it was built for, as `torch==2.9.*`, and its CUDA libraries.",
)
def framework_abi(subject: Subject) -> Faults:
    """A binary uses torch's C++ interface, or takes CUDA's libraries from torch, and the wheel
    admits more than one minor release of it. It is an error if the requirement rules out the
    release that the wheel's version names.
    """
    wheel = subject.wheel
    if not (requirements := wheel.requirements.get("torch")):
        return
    releases = [f"{major}.{minor}" for major in (1, 2, 3) for minor in range(40)]
    admitted = [
        release
        for release in releases
        if any(
            all(f"{release}.{patch}" in each.specifier for each in requirements)
            for patch in range(4)
        )
    ]
    declared = ", ".join(f"torch{each.specifier}" for each in requirements)
    local = parse_wheel_filename(wheel.file_name)[1].local or ""
    if (
        (named := re.search(r"torch(\d)\.?(\d+)", local))
        and "." in named[0]
        and f"{named[1]}.{named[2]}" not in admitted
    ):
        yield error(
            wheel.file_name, f"it is built for torch {named[1]}.{named[2]}, but requires {declared}"
        )
    if len(admitted) <= 1:
        return
    outer = [each for each in subject.links if each.place == "dependency"]
    users = sorted(
        {
            e.user
            for e in outer
            if TORCH.fullmatch(stem(e.name)) and "torch C++" in wheel.binaries[e.user].signs
        }
    )
    # Such a wheel has a build for each release, and picks one.
    has_several = len({re.search(r"torch[-_]?\d+[._]\d+|$", path)[0] for path in users}) > 1  # type: ignore[index]
    if users and not has_several:
        yield warning(
            users[0], f"it is built for one release of torch, but the wheel requires {declared}"
        )
    for each in [e for e in outer if e.found == "torch" and runtime_backend(e.name)][:1]:
        yield warning(
            each.user, f"it needs {each.name}, which only some builds of {declared} bring"
        )


@rule(
    "builder-path",
    effect="It works only where it was built, or loads whatever someone leaves in that folder.",
    fix="Start every RPATH entry with `$ORIGIN` or `@loader_path`.",
)
def builder_path(subject: Subject) -> Faults:
    """An RPATH has an entry that is no place in the wheel. For a usual place of installed software,
    such as `/usr` or `/opt`, it is a warning. On macOS, those that lead to Vulkan's loader pass.
    """
    users = collections.defaultdict(list)
    for path, binary in subject.wheel.binaries.items():
        for entry in dict.fromkeys(binary.search_path):
            for_loader = binary.system == "macos" and any(map(is_the_drivers, binary.needed))
            if not (ORIGIN.match(entry) or (for_loader and entry in MACOS_DRIVER_FOLDERS)):
                users[entry].append(path)
    for entry, (first, *others) in users.items():
        also = f" (as have {len(others)} more)" if others else ""
        report = warning if _SYSTEM_FOLDER.match(entry) and subject.asked is None else error
        yield report(first, f"its RPATH has '{entry}'{also}, which is no place in the wheel")


RULES = (
    *(missing_library, bundled_driver, two_openmp, library_clash, old_msvc_runtime),
    *(framework_abi, builder_path),
)
