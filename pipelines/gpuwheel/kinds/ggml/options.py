"""The CMake defines for each build of ggml."""

from collections.abc import Mapping, Sequence

from gpuwheel.backends import Backend, backend_names, find_backend
from gpuwheel.backends.base import GgmlBackend
from gpuwheel.config.defines import is_on
from gpuwheel.config.schema import Config
from gpuwheel.errors import UsageError
from gpuwheel.kinds.base import project_defines, sdk_defines
from gpuwheel.model.ggml import Ggml, GgmlBuild
from gpuwheel.model.target import Target
from gpuwheel.platforms import Platform, find_platform

_VARIANTS = {"GGML_BACKEND_DL": "ON", "GGML_CPU_ALL_VARIANTS": "ON"}


def plan_target_ggml(ggml: Ggml, target: Target, config: Config) -> GgmlBuild:
    """Return how a target builds its ggml, with the defines of its toolkits added."""
    first, *others = (find_backend(toolkit.backend) for toolkit in target.kits)
    platform = find_platform(target.platform)
    build = plan_ggml(
        *(ggml, target.package, first, platform, config.ggml.openmp, target.defines),
        others=others,
        level=target.cpu,
    )
    of_sdk = {toolkit.backend: sdk_defines(toolkit, target.link) for toolkit in target.kits}
    deps = {name: of_sdk.get(name, {}) | defines for name, defines in build.deps.items()}
    own = build.defines if ggml.mode == "plugins" else project_defines(target) | build.defines
    return build.model_copy(update={"deps": deps, "defines": own})


def plan_scripted_ggml(ggml: Ggml, target: Target, config: Config) -> GgmlBuild:
    """Return the defines for a ggml that the deps command builds, and links as it sees fit."""
    platform, user = find_platform(target.platform), target.defines
    dispatch = target.cpu == "dispatch" or is_on(user.get("GGML_CPU_ALL_VARIANTS", ""))
    # Under SOURCE_DATE_EPOCH, ggml itself turns on no instruction set.
    cpu = _VARIANTS if dispatch else platform.cpu_levels.get(target.cpu or "", platform.cpu_options)
    openmp = {"GGML_OPENMP": _switch(config.ggml.openmp)}
    defines = {
        **project_defines(target),
        **cpu,
        **(openmp if "openmp" in config.ggml.model_fields_set else {}),
        **user,
        **_switches(ggml, [find_backend(toolkit.backend) for toolkit in target.kits]),
        "GGML_CCACHE": "OFF",
        "GGML_NATIVE": "OFF",
    }
    level = "dispatch" if dispatch else _fixed_level(platform, target.cpu, user)
    return GgmlBuild(found=ggml, cpu=level, defines=defines, deps={})


def in_ggml(backend: Backend) -> GgmlBackend:
    """Return what ggml calls a backend, or reject one that it does not have."""
    if not backend.ggml:
        raise UsageError(f"ggml has no {backend.name} backend.", "Choose another backend.")
    return backend.ggml


def plan_ggml(
    ggml: Ggml,
    package: str,
    backend: Backend,
    platform: Platform,
    openmp: bool,
    user: Mapping[str, str],
    *,
    others: Sequence[Backend] = (),
    level: str | None = None,
) -> GgmlBuild:
    """Decide the defines. The CPU's never depend on the GPU backend, so targets share that step."""
    plugins, cpu = ggml.mode == "plugins", find_backend("cpu")
    built = {chosen.name: in_ggml(chosen).option for chosen in (cpu, backend, *others)}
    switches = dict.fromkeys(ggml.backend_options, "OFF")
    loading, fixed = _loading(ggml), platform.cpu_levels.get(level or "")
    dispatch = plugins and fixed is None and is_on(user.get("GGML_CPU_ALL_VARIANTS", "ON"))
    common = {
        **({} if dispatch else platform.cpu_options if fixed is None else fixed),
        "GGML_OPENMP": _switch(openmp),
        **user,
        **switches,
        **loading,
        "GGML_CCACHE": "OFF",
        "GGML_CPU_ALL_VARIANTS": "OFF",
        "GGML_NATIVE": "OFF",
        "GPUWHEEL_SYMBOL_VERSION": "WHEEL_" + package.upper().replace("-", "_"),
    }
    # The project's other defines reach ggml, if at all, through what the configure stage reads.
    own = {
        name: value
        for name, value in common.items()
        if name.startswith(("GGML_", "CMAKE_")) or name not in user
    }
    own |= loading  # Also where the user has repeated one of these.
    deps = {name: own | {option: "ON"} for name, option in built.items()}
    deps[cpu.name]["GGML_CPU_ALL_VARIANTS"] = _switch(dispatch)
    return GgmlBuild(
        found=ggml,
        cpu="dispatch" if dispatch else _fixed_level(platform, level, user),
        defines=common if plugins else common | dict.fromkeys(built.values(), "ON"),
        deps=deps,
    )


def conflicts(
    ggml: Ggml,
    backends: Sequence[Backend],
    platform: Platform,
    level: str | None,
    user: Mapping[str, str],
) -> list[UsageError]:
    """Return an error for each of the user's defines that `plan_ggml` would have to overrule."""
    needs = {
        f"Choose backends with --backend: {', '.join(backend_names())}.": _switches(ggml, backends),
        'Choose with ggml.mode = "plugins" or "linked".': _loading(ggml),
    }
    if level:
        fixed = platform.cpu_levels.get(level)
        variants = {"GGML_CPU_ALL_VARIANTS": _switch(fixed is None)}
        needs[f"The CPU level is {level}."] = {**(fixed or {}), **variants}
    elif ggml.mode in {"linked", "whole"}:
        needs['It needs ggml.mode = "plugins".'] = {"GGML_CPU_ALL_VARIANTS": "OFF"}
    return [
        UsageError(
            f"{name}={user[name]} conflicts with this build, which needs it {value or 'unset'}.",
            f"Remove that define. {hint}",
        )
        for hint, ours in needs.items()
        for name, value in ours.items()
        if name in user and is_on(user[name]) != is_on(value)
    ]


def _switches(ggml: Ggml, backends: Sequence[Backend]) -> dict[str, str]:
    chosen = {in_ggml(backend).option: "ON" for backend in (find_backend("cpu"), *backends)}
    return dict.fromkeys(ggml.backend_options, "OFF") | chosen


def _fixed_level(platform: Platform, level: str | None, user: Mapping[str, str]) -> str:
    """Return the CPU level, or "custom" if the user's defines change its instruction sets."""
    fixed = platform.cpu_levels.get(level or "", ())
    features = ("GGML_AVX", "GGML_AMX", *platform.cpu_options)
    tuned = any(name.startswith(features) and name not in fixed for name in user)
    return "custom" if tuned else level or platform.cpu_level


def _loading(ggml: Ggml) -> dict[str, str]:
    if ggml.mode == "scripted":
        return {}
    plugins = ggml.mode == "plugins"
    shared = {"BUILD_SHARED_LIBS": "ON"} if plugins else {}
    return {"GGML_BACKEND_DL": _switch(plugins), "GGML_BACKEND_DIR": "", **shared}


def _switch(on: bool) -> str:
    return "ON" if on else "OFF"


def with_ggml(target: Target, build: GgmlBuild) -> Target:
    """Return the target that builds its ggml in this way."""
    # The launcher caches each CUDA architecture alone, for two more seconds a file. That never pays
    # here: ggml reads __CUDA_ARCH_LIST__, so any change to the list changes every file.
    kept = {name: own for name, own in target.environments.items() if own.mount != "launcher"}
    return target.model_copy(update={"ggml": build, "defines": build.defines, "environments": kept})
