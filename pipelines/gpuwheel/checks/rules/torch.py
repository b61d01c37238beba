"""Rules about a wheel that is an extension of torch."""

import re

from packaging.utils import parse_wheel_filename

from gpuwheel.checks.libraries import TORCH, runtime_backend, stem
from gpuwheel.checks.rule import Subject, Violations, error, others, rule, warning
from gpuwheel.checks.torch_abi import CXX, is_from_torch


@rule(
    "framework-abi",
    effect="With another release of torch, the import fails with an undefined symbol or a missing"
    " CUDA library.",
    fix="Require the torch release that the wheel was built for, such as `torch==2.9.*`, and the"
    " CUDA libraries that it needs.",
)
def framework_abi(subject: Subject) -> Violations:
    """A binary uses torch's C++ interface, or takes CUDA's libraries from torch, but the wheel's
    requirements allow more than one minor release of torch. That is a warning. It is an error if
    the requirements rule out the torch release that the wheel's own version names. A binary on
    torch's stable ABI, which imports only C functions, is tied to no release.
    """
    wheel = subject.wheel
    if not (requirements := wheel.requirements.get("torch")):
        return
    releases = [f"{major}.{minor}" for major in (1, 2, 3) for minor in range(40)]
    admitted = [
        release
        for release in releases
        if any(
            all(f"{release}.{patch}" in requirement.specifier for requirement in requirements)
            for patch in range(4)
        )
    ]
    declared = ", ".join(f"torch{requirement.specifier}" for requirement in requirements)
    local = parse_wheel_filename(wheel.file_name)[1].local or ""
    if (named := re.search(r"torch(\d\.\d+)", local)) and named[1] not in admitted:
        yield error(wheel.file_name, f"it is built for torch {named[1]}, but requires {declared}")
    if len(admitted) <= 1:
        return
    from_dependencies = [link for link in subject.links if link.location == "dependency"]
    users = sorted(
        {
            link.needed_by
            for link in from_dependencies
            if TORCH.fullmatch(stem(link.name))
            and any(map(CXX.match, wheel.binaries[link.needed_by].imports))
        }
    )
    # If the paths name several torch releases, the wheel has a build for each and picks one.
    has_several = len({re.search(r"torch[-_]?\d+[._]\d+|$", path)[0] for path in users}) > 1  # type: ignore[index]
    if users and not has_several:
        yield warning(
            users[0], f"it is built for one release of torch, but the wheel requires {declared}"
        )
    for link in [
        link for link in from_dependencies if link.found == "torch" and runtime_backend(link.name)
    ][:1]:
        yield warning(
            link.needed_by, f"it needs {link.name}, which only some builds of {declared} bring"
        )


@rule(
    "torch-symbols",
    effect="Beside that torch, the import fails with an undefined symbol or a missing library.",
    fix="Build the wheel against that release of torch, with --torch.",
)
def torch_symbols(subject: Subject) -> Violations:
    """A binary needs a library or a symbol of torch's that the torch of the build, or the one that
    `gpuwheel check --torch` names, does not have. A symbol that one of the wheel's own libraries
    defines is not looked for in torch.
    """
    binaries = subject.wheel.binaries
    own = {name for binary in binaries.values() for name in binary.own_exports}
    in_wheel = {stem(path) for path in binaries}
    for torch in subject.torches:
        offered = own.union(*torch.libraries.values())
        for path, binary in binaries.items():
            linked = [
                name
                for name in binary.needed
                if re.match(r"lib(c10|shm|torch)(\.|_(cpu|cuda|hip|python|xpu))", name)
                and stem(name) not in in_wheel
            ]
            missing = sorted(set(filter(is_from_torch, binary.imports)) - offered)
            if lacking := [name for name in linked if name not in torch.libraries]:
                yield error(path, f"it needs {lacking[0]}, which torch {torch.version} lacks")
            elif linked and missing:
                what = f"{missing[0]}{others(missing, 'and')}"
                yield error(path, f"it needs {what}, which torch {torch.version} lacks")


RULES = (framework_abi, torch_symbols)
