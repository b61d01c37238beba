"""Decides whether an installed package will use the GPU, and collects the causes if not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpuwheel.checks.device_fit import Part
from gpuwheel.checks.device_needs import parts_by_backend
from gpuwheel.checks.gpu_coverage import coverage_of
from gpuwheel.checks.gpus import GPU_MODELS
from gpuwheel.checks.libraries import comes_with_driver, runtime_backend, stem
from gpuwheel.checks.linking import Link, link, links_by_binary, loaded_with
from gpuwheel.installing.doctor import gpu_causes, system_causes
from gpuwheel.installing.doctor.cause import Cause
from gpuwheel.installing.doctor.loading import (
    Loading,
    library_causes,
    loader_cause,
    opened_by_name,
    try_loading,
)
from gpuwheel.installing.doctor.package import Package
from gpuwheel.installing.environment import Environment
from gpuwheel.installing.hardware import Card, Hardware
from gpuwheel.installing.labels import TITLES
from gpuwheel.installing.ways import NO_GPU

_VULKAN_LOADER = "libvulkan.so.1"


@dataclass(frozen=True)
class Diagnosis:
    """Whether the GPU will be used. Even `yes` means only that nothing is in the way."""

    verdict: Literal["yes", "no", "unknown"]
    summary: str
    causes: Sequence[Cause] = ()


class _Route(NamedTuple):
    """One file's code for one backend, on one GPU."""

    backend: str
    part: Part
    card: Card
    causes: list[Cause]

    @property
    def distance(self) -> tuple[bool, bool, int, bool]:
        """The route with the least to mend is the one to report."""
        is_foreign = self.backend not in {"vulkan", gpu_causes.vendors_backend(self.card)}
        lacks_code = any(cause.kind == "no-code" for cause in self.causes)
        return is_foreign, lacks_code, len(self.causes), self.backend == "vulkan"


def diagnose(package: Package, environment: Environment, hardware: Hardware) -> Diagnosis:
    """Read the package's binaries, import it in a process of its own, and load its libraries."""
    wheel, links, opened = package.wheel, link(package.wheel), opened_by_name(package)
    parts = parts_by_backend(wheel)
    more = [path for own in parts.values() for path in own if path in wheel.binaries]
    more += [_VULKAN_LOADER] if "vulkan" in parts and wheel.system == "linux" else []
    loading = try_loading(package, environment, [*links, *opened], more)
    causes = [
        *system_causes.installation_causes(package),
        *system_causes.machine_causes(package, {**environment.facts, **hardware.facts}),
        *system_causes.torch_causes(package, environment),
    ]
    needs = links_by_binary(links)
    routes = [
        _Route(backend, part, card, [*_card_causes(package, backend, part, card, hardware), *own])
        for backend, files in parts.items()
        for path, part in files.items()
        # What keeps the whole package from loading would show in each of its files again.
        for own in [
            []
            if causes
            else list(_file_causes(package, backend, path, needs, loading, environment))
        ]
        for card in hardware.cards
    ]
    best = min(routes, key=lambda route: route.distance, default=None)
    if loading.failure and not causes:
        causes += _import_causes(loading, best.causes if best else (), environment)
    if best:
        causes += best.causes
    elif (unsure := _without_parts(package, hardware)) is None:
        causes.append(gpu_causes.cpu_build(package, hardware))
    elif hardware.cards[0].facts["gpu"] == NO_GPU:
        causes.append(gpu_causes.no_gpu(hardware))
    elif not causes:
        return unsure
    if causes or not best:
        what = "cannot be imported" if loading.failure else "will not use a GPU"
        return Diagnosis("no", f"{package.name} {what}.", list(dict.fromkeys(causes)))
    title, name = TITLES[best.backend], best.card.name
    if lacking := _lacking_elsewhere(best.backend, [*links, *opened], loading):
        text = f"It has {title} code, but some or all of its work needs a library that is missing."
        causes = list(library_causes(lacking, loading, environment))
        return Diagnosis("unknown", f"{package.name} may fail on the {name}. {text}", causes)
    if not (best.part["code"] or best.backend in wheel.compiles):
        text = f"It calls {title}, whose libraries load, but has no kernels of its own to look at."
        return Diagnosis("unknown", f"{package.name} may use the {name}. {text}")
    text = "It has code for that GPU, and its driver and libraries are here. No kernel was run."
    return Diagnosis("yes", f"{package.name} can use the {name} through {title}. {text}")


def _card_causes(
    package: Package, backend: str, part: Part, card: Card, hardware: Hardware
) -> list[Cause]:
    if card.facts["gpu"] == NO_GPU:
        return [gpu_causes.no_gpu(hardware)]
    return list(gpu_causes.card_causes(package, backend, part, card))


def _file_causes(
    package: Package,
    backend: str,
    path: str,
    needs: dict[str, list[Link]],
    loading: Loading,
    environment: Environment,
) -> Iterator[Cause]:
    """Yield the reasons why a file with GPU code cannot be loaded."""
    if path in package.wheel.binaries:
        names = {own.name for own in loaded_with(path, needs)}
    else:
        links = [own for of_file in needs.values() for own in of_file]
        names = {own.name for own in links if runtime_backend(own.name) == backend}
        names |= {own.name for own in links if comes_with_driver(own.name)}
    names |= {_VULKAN_LOADER} if backend == "vulkan" else set()
    if lacking := names.intersection(loading.errors):
        yield from library_causes(lacking, loading, environment)
    elif path in loading.errors and not loading.failure and names.isdisjoint(loading.trusted):
        yield loader_cause(f"{path} does not load", loading.errors[path][0])


def _lacking_elsewhere(backend: str, links: Sequence[Link], loading: Loading) -> set[str]:
    """Return the vendor's libraries that other files need, and that load in no version."""
    names = {own.name for own in links if runtime_backend(own.name) == backend}
    present = {stem(name) for name in names.difference(loading.errors)}
    return {name for name in names if stem(name) not in present}


def _import_causes(
    loading: Loading, known: Sequence[Cause], environment: Environment
) -> Iterator[Cause]:
    failure = loading.failure or ""
    named = [name for name in loading.errors if name in failure and "/" not in name]
    if any(name in cause.text for name in named for cause in known):
        return
    if named:
        yield from library_causes(named, loading, environment)
    # Windows does not say which library an import lacks.
    elif not ("DLL" in failure and any(cause.kind == "library" for cause in known)):
        yield loader_cause("The import fails", failure)


def _without_parts(package: Package, hardware: Hardware) -> Diagnosis | None:
    """Judge a package that has no kernels and calls no vendor's runtime. None means a CPU build."""
    wheel = package.wheel
    has_metal = any(
        code.backend == "metal" for own in wheel.with_code.values() for code in own.device_code
    )
    if wheel.system == "macos" and (has_metal or "metal" in wheel.compiles):
        text = f"{package.name} can use {hardware.cards[0].name} through Metal. No kernel was run."
        return Diagnosis("yes", text)
    reasons = [
        found.reason for gpu in GPU_MODELS if (found := coverage_of(wheel, gpu)).covered != "no"
    ]
    if not (reasons or wheel.binaries):
        reasons = ["it has no compiled code, or is installed in editable form"]
    if not reasons:
        return None
    return Diagnosis(
        "unknown", f"The files of {package.name} do not show what it uses: {reasons[0]}."
    )
