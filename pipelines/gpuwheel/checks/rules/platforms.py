"""Rules about binaries that would fail on a system or a processor that the wheel's tag admits."""

import re

from packaging.utils import parse_wheel_filename

from gpuwheel.checks.binary import PYTHON_SYMBOL
from gpuwheel.checks.instructions import LEVELS
from gpuwheel.checks.libraries import TORCH, runtime_backend, stem
from gpuwheel.checks.manylinux import policy_of
from gpuwheel.checks.rule import Subject, Violations, error, others, rule, warning
from gpuwheel.checks.stable_abi import oldest_python, stable_symbols
from gpuwheel.checks.system_needs import cpu_levels, dotted, ggml_cpu_levels, system_versions

_EXTENSION = re.compile(r".*\.(?:cpython-|cp)(3\d+)[\w-]*\.(?:so|pyd)")
_ONE_PYTHON = re.compile(r"(?i)python3\d+t?\.dll")


@rule(
    "corrupt-binary",
    effect="The import fails with an invalid header, or crashes.",
    fix="Build the wheel again, and look for a step that edits or truncates binaries.",
)
def corrupt_binary(subject: Subject) -> Violations:
    """A binary's headers cannot be read, so no other rule could check that binary."""
    for path, member in subject.wheel.members.items():
        if member.corrupt:
            yield error(path, f"its headers are corrupt: {member.corrupt}")


@rule(
    "damaged-binary",
    effect="The import fails with 'ELF load command address/offset not page-aligned', or crashes.",
    fix="Strip binaries before running patchelf, never after, and use patchelf 0.17.2.",
)
def damaged_binary(subject: Subject) -> Violations:
    """The system's loader would reject a binary's layout. Stripping a file after patchelf has
    edited it can cause this.
    """
    for path, binary in subject.wheel.binaries.items():
        if binary.damage:
            yield error(path, binary.damage)


@rule(
    "platform-tag",
    effect="PyPI rejects the wheel, or pip installs it on a machine where it cannot load.",
    fix="Build for the platform that the tag names, and let the repair tool set the tag.",
)
def platform_tag(subject: Subject) -> Violations:
    """The wheel's platform tag is a bare `linux_*`, does not match its binaries, or is not the one
    that the build asked for. Native code in a wheel with the tag `any` is only a warning.
    """
    wheel, tag = subject.wheel, (subject.asked or {}).get("tag")
    every = {path: member.binary for path, member in wheel.members.items() if member.binary}
    libraries = {path: binary for path, binary in every.items() if binary.is_library}
    if all(platform.startswith("linux_") for platform in wheel.platforms):
        yield error(wheel.file_name, f"{wheel.platforms[0]} does not say which glibc it needs")
    elif tag and tag not in wheel.platforms:
        yield error(wheel.file_name, f"its platform is not {tag}, which was asked for")
    if libraries and wheel.platforms == ["any"]:
        yield warning(min(libraries), "it is native code, in a wheel for any platform")
    elif libraries and wheel.system:
        held = {name for binary in wheel.binaries.values() for name in binary.machines}
        if lacking := sorted(wheel.machines - held - {"intel", "fat64", "universal"}):
            path, binary = min(libraries.items())
            its = f"{binary.system} on {', '.join(binary.machines)}"
            yield error(path, f"it is for {its}, and nothing is for {wheel.system} on {lacking[0]}")


@rule(
    "python-tag",
    effect="pip installs the wheel for another Python, where the import raises"
    " ModuleNotFoundError.",
    fix="Tag the wheel for its Python, or build the extension for the stable ABI.",
)
def python_tag(subject: Subject) -> Violations:
    """The wheel's extension modules are built for one version of CPython, but its tag admits other
    versions.
    """
    wheel = subject.wheel
    modules = {
        path: f"cp{match[1]}" for path in wheel.binaries if (match := _EXTENSION.fullmatch(path))
    }
    tags = parse_wheel_filename(wheel.file_name)[3]
    if len(pythons := set(modules.values())) == 1:
        other_tags = {
            f"{tag.interpreter}-{tag.abi}"
            for tag in tags
            if tag.interpreter not in pythons or tag.abi == "abi3"
        }
        if other_tags:
            yield error(
                min(modules), f"it is for {pythons.pop()} alone, but the tag is {min(other_tags)}"
            )


@rule(
    "stable-abi",
    effect="pip installs the wheel for a Python in which the import fails with an undefined symbol"
    " or a missing DLL.",
    fix="Compile with Py_LIMITED_API set to the tag's Python and link to python3.dll on Windows, or"
    " give the wheel the tag of the Python that it needs.",
)
def stable_abi(subject: Subject) -> Violations:
    """The wheel is tagged `abi3`, but a library needs the DLL of one Python, or a symbol that is
    not in the stable ABI of the oldest Python that installs the wheel. A symbol that is in no
    stable ABI is only a warning if a library from outside the wheel may define it.
    """
    wheel = subject.wheel
    if (oldest := oldest_python(wheel)) is None:
        return
    added = stable_symbols()
    own = frozenset().union(*(binary.own_exports for binary in wheel.binaries.values()))
    with_unseen_library = {
        link.needed_by
        for link in subject.links
        if link.location not in {"wheel", "system", "driver"}
        and not (runtime_backend(link.name) or TORCH.fullmatch(stem(link.name)))
    }
    for path, binary in wheel.binaries.items():
        # Only the Python that a module's name says will load that module.
        if not binary.is_library or _EXTENSION.fullmatch(path):
            continue
        for name in filter(_ONE_PYTHON.fullmatch, binary.needed):
            yield error(path, f"it needs {name}, which only one version of Python has")
        used = sorted(filter(PYTHON_SYMBOL.fullmatch, binary.imports - own))
        if newer := [name for name in used if added.get(name, 0) > oldest]:
            name = max(newer, key=added.__getitem__)
            yield error(
                path,
                f"it uses {name}{others(newer, 'and')}, which the stable ABI has from Python"
                f" 3.{added[name]} on, but the tag admits 3.{oldest}",
            )
        if unstable := [name for name in used if name not in added]:
            is_unsure = path in with_unseen_library and binary.system != "windows"
            message = f"it uses {unstable[0]}{others(unstable, 'and')}, outside the stable ABI"
            yield (warning if is_unsure else error)(path, message)


@rule(
    "glibc-version",
    effect="On an older Linux, the import fails with an error such as \"version 'GLIBC_2.32' not"
    ' found".',
    fix="Build against the glibc and libstdc++ that the tag names, or give the wheel a newer tag.",
)
def glibc_version(subject: Subject) -> Violations:
    """A binary needs a newer glibc, libstdc++ or libgcc than the wheel's oldest tag promises, or it
    needs glibc although the wheel is tagged for musl.
    """
    wheel = subject.wheel
    if len(wheel.platforms) == 1 and wheel.platforms[0].startswith("musllinux"):
        paths = [path for path, binary in wheel.binaries.items() if "libc.so.6" in binary.needed]
        if paths:
            yield error(paths[0], f"it needs glibc, which {wheel.platforms[0]} does not have")
    promises = {tag: glibc for tag in wheel.platforms if (glibc := policy_of(tag).glibc)}
    if not promises:
        return
    tag = min(promises, key=lambda name: (promises[name], "_2_" not in name))
    known, newest = policy_of(tag).versions, {}
    for version, users in system_versions(subject).items():
        family = version.partition("_")[0]
        if family == "GLIBC" and dotted(version):
            too_new = dotted(version) > (2, promises[tag], 99)
        else:
            too_new = bool(known) and version not in known and version != "GLIBC_PRIVATE"
        if too_new:
            newest[family] = version, users
    for version, users in newest.values():
        also = others(users, "with")
        yield error(users[0], f"it needs {version}{also}, which {tag} does not promise")


@rule(
    "macos-version",
    effect="The import fails on an older macOS, with a missing symbol.",
    fix="Build every library with the tag's MACOSX_DEPLOYMENT_TARGET, or use a later tag.",
)
def macos_version(subject: Subject) -> Violations:
    """A binary is built for a newer macOS than the wheel's tag promises. From macOS 11 on, a tag
    cannot name a minor version, so a difference in that alone is only a warning.
    """
    wheel = subject.wheel
    tagged = [
        (int(match[1]), int(match[2]))
        for platform in wheel.platforms
        if (match := re.match(r"macosx_(\d+)_(\d+)", platform))
    ]
    for path, binary in wheel.binaries.items() if tagged else ():
        for machine, least in binary.least_system.items():
            # macOS 11 is the oldest version that runs on an Arm processor.
            oldest = max(min(tagged), (11, 0) if machine == "arm64" else (0, 0))
            if machine in wheel.machines and least > oldest:
                message = "it is for macOS {}.{}, and the tag admits {}.{}".format(*least, *oldest)
                # From 11 on, a tag cannot name a minor version.
                yield (warning if least[0] == oldest[0] > 10 else error)(path, message)
                break


@rule(
    "unsigned-binary",
    effect="macOS kills the process during the import.",
    fix="Run `codesign --force --sign -` on the binary after the last change to it.",
)
def unsigned_binary(subject: Subject) -> Violations:
    """A binary for Apple silicon has no code signature."""
    for path, binary in subject.wheel.binaries.items():
        if binary.unsigned and "arm64" in subject.wheel.machines:
            yield error(path, "its arm64 code has no signature")


@rule(
    "stale-signature",
    effect="macOS kills the process during the import.",
    fix="Run `codesign --force --sign -` on the binary after the last change to it.",
)
def stale_signature(subject: Subject) -> Violations:
    """A binary for macOS was changed after it was signed. For Intel processors, on which macOS
    demands no signature, this is only a warning.
    """
    for path, binary in subject.wheel.binaries.items():
        for machine in sorted(subject.wheel.machines.intersection(binary.stale_signatures))[:1]:
            report = error if machine == "arm64" else warning
            yield report(path, f"its {machine} code no longer matches its signature")


@rule(
    "page-size",
    effect="On a kernel with 64 KiB pages, as on RHEL 8 for Arm and on NVIDIA's Grace, the import"
    " fails with 'ELF load command alignment not page-aligned'.",
    fix="Link with -Wl,-z,max-page-size=65536, and use patchelf 0.17.2.",
)
def page_size(subject: Subject) -> Violations:
    """A Linux binary for 64-bit Arm or POWER has a segment that is not aligned to 64 KiB."""
    for path, binary in subject.wheel.binaries.items():
        if not binary.fits_large_pages and {"aarch64", "ppc64le"}.intersection(binary.machines):
            yield error(path, "it has a segment that is not aligned to 64 KiB")


@rule(
    "executable-stack",
    effect="From glibc 2.41 on, the import fails with 'cannot enable executable stack'.",
    fix="Link with -Wl,-z,noexecstack.",
)
def executable_stack(subject: Subject) -> Violations:
    """A library or a program asks for an executable stack. On x86, so does a dynamically linked one
    that has no `PT_GNU_STACK` header. For a program, which still starts, this is only a warning.
    """
    for path, binary in subject.wheel.binaries.items():
        if binary.executable_stack:
            yield (error if binary.is_library else warning)(path, binary.executable_stack)


@rule(
    "flush-to-zero",
    effect="After the import, very small floating-point numbers become zero in other packages too,"
    " such as NumPy.",
    fix="Leave -ffast-math, -Ofast and -funsafe-math-optimizations off the link's command, or link"
    " with GCC 13 or later.",
)
def flush_to_zero(subject: Subject) -> Violations:
    """A Linux library turns on the processor's flush-to-zero mode as it is loaded. This is a
    warning.
    """
    for path, binary in subject.wheel.binaries.items():
        if binary.flushes_to_zero and binary.is_library:
            yield warning(path, "it turns on flush-to-zero for the code of the whole process")


@rule(
    "cpu-level",
    effect="On an older processor, the process dies with 'Illegal instruction', or finds no CPU"
    " backend.",
    fix="Turn off -march=native and GGML_NATIVE, and choose faster code at run time.",
)
def cpu_level(subject: Subject) -> Violations:
    """A binary uses AVX or AVX2 instructions without first testing whether the processor has them.
    That is a warning. It is an error if the binary needs more than the build's `--cpu` allows, or
    needs AVX-512 that no `--cpu` asked for.
    """
    asked = (subject.asked or {}).get("cpu")
    levels = cpu_levels(subject.wheel)

    def above(allowed: str) -> list[str]:
        return [path for path in levels if LEVELS.index(levels[path]) > LEVELS.index(allowed)]

    allowed = {"dispatch": "basic", "custom": LEVELS[-1]}.get(str(asked), asked)
    forbidden = above(allowed) if allowed else []
    if paths := forbidden or above("sse4"):
        path = max(sorted(paths), key=lambda file: LEVELS.index(levels[file]))
        message = f"it needs {levels[path]}, and has no code for a processor without"
        message += f", but the build asked for {asked}" if forbidden else ""
        message += others(paths, "as do")
        is_error = forbidden or (levels[path] == "avx512" and not asked)
        yield (error if is_error else warning)(path, message)


@rule(
    "slow-cpu-code",
    effect="There is no error, but the package computes several times slower on the CPU.",
    fix='Set cpu = "avx2", and change the project so that it does not turn those instructions off.',
)
def slow_cpu_code(subject: Subject) -> Violations:
    """The best of ggml's CPU backends lacks the instructions of the build's CPU level. If the build
    has no level, code without AVX2 is a warning. This rule applies only in a build, and not to a
    ggml from before November 2024.
    """
    if subject.asked is None or not (levels := ggml_cpu_levels(subject.wheel)):
        return
    asked = subject.asked.get("cpu")
    wanted = "avx2" if asked in {None, "dispatch"} else asked
    best = max(sorted(levels), key=lambda path: LEVELS.index(levels[path]))
    if wanted in LEVELS and LEVELS.index(levels[best]) < LEVELS.index(wanted):
        message = f"ggml has no {wanted} code"
        yield (
            error(best, f"{message}, but the plan said {asked}")
            if asked
            else warning(best, message)
        )


RULES = (
    *(corrupt_binary, damaged_binary, platform_tag, python_tag, stable_abi, glibc_version),
    *(macos_version, unsigned_binary, stale_signature, page_size, executable_stack),
    *(flush_to_zero, cpu_level, slow_cpu_code),
)
