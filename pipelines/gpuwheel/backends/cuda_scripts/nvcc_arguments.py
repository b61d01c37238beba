"""Gives a call of nvcc the build's architectures and a seed, and hands it to cuda.sh or to clang.

It runs alone, for every call, and so imports little.
"""

import glob
import mmap
import os
import re
import shutil
import sys
import zlib
from collections.abc import Collection, Sequence

_ARCHITECTURE_OPTIONS = {
    "-arch": "arch",
    "--gpu-architecture": "arch",
    "-code": "code",
    "--gpu-code": "code",
    "-gencode": "gencode",
    "--generate-code": "gencode",
}
_THREADS, _HOST = ("-t", "--threads"), ("-ccbin", "--compiler-bindir")
#: With these, nvcc writes no device code, or that of a single architecture.
_OTHER_WORK = re.compile(
    r"--?(E|M|MM|preprocess|generate-(nonsystem-)?dependencies|ptx|cubin|cuda)"
)
_MAKES_DEVICE_CODE = re.compile(r".*\.cu|cu|--?x=cu|-dlink|--device-link")
_COMPILES = {"-c", "--compile", "-dc", "--device-c"}
_FROM_CMAKE = "-forward-unknown-to-host-compiler"
_WITH_CLANG = os.environ.get("GPUWHEEL_DEVICE_COMPILER") == "clang"


def split(words: Sequence[str], names: Collection[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the other words, and each of the named options with its value."""
    others, options, pending = [], [], iter(words)
    for word in pending:
        name, has_value, value = word.partition("=")
        if name in names:
            options.append((name, value if has_value else next(pending, "")))
        elif word in {"-Xcompiler", "-Xlinker", "-Xptxas", "-o"}:
            others += [word, next(pending, "")]
        else:
            others.append(word)
    return others, options


def code_named(options: Sequence[tuple[str, str]]) -> set[str]:
    """Return the code that nvcc makes for these options, such as sm_86 and compute_86."""
    kinds = [(_ARCHITECTURE_OPTIONS[name], value) for name, value in options]
    code: set[str] = set()
    for kind, value in kinds:
        if kind != "arch":
            code.update(re.findall(r"(?:sm|compute|lto)_\w+", value.rpartition("code=")[2]))
        elif all(other != "code" for other, _ in kinds):
            code |= {value, value.replace("sm_", "compute_")}
    return code


def settled(named: set[str], asked: Sequence[str], *, from_cmake: bool) -> set[str]:
    """Return the code to make where the project has named some, or none."""
    special = {name for name in named if re.search(r"\d[af]$", name)}
    # A file for one chip's own instructions cannot be compiled for another chip.
    if (named and named == special) or any(name.startswith("lto_") for name in named):
        return named
    # Without its suffix, such code may compile and then lack its kernels' bodies.
    kept = {name for name in special if name[:-1] in asked}
    wanted = kept | {name for name in asked if name in named or name not in {k[:-1] for k in kept}}
    # A CMake project may give some targets only those architectures that can run them.
    return named if from_cmake and named and named <= wanted else wanted


def _oldest(code: Collection[str]) -> int:
    return min((int(number) for name in code for number in re.findall(r"\d+", name)), default=0)


def _listed(code: Collection[str]) -> str:
    return ", ".join(sorted(code, key=lambda name: (name[0] == "c", _oldest([name]), name)))


def _taken_from_variables() -> list[str]:
    """Return the architectures among the flags that nvcc would add by itself, and remove them."""
    taken = []
    for variable in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        others, options = split(os.environ.get(variable, "").split(), _ARCHITECTURE_OPTIONS)
        if options:
            os.environ[variable] = " ".join(others)
            taken += [f"{name}={value}" for name, value in options]
    return taken


def _with_architectures(words: list[str]) -> list[str]:
    others, options = split(words, _ARCHITECTURE_OPTIONS)
    asked = os.environ.get("GPUWHEEL_CUDA_CODE", "").split()
    makes_code = options or any(map(_MAKES_DEVICE_CODE.fullmatch, others))
    # CMake's probes ask nvcc what it does by itself.
    is_probe = "/CMakeFiles/" in f"{os.getcwd()}/"  # noqa: PTH109
    if not (asked and makes_code) or is_probe or any(map(_OTHER_WORK.fullmatch, others)):
        return words
    named = code_named(options)
    if (code := settled(named, asked, from_cmake=_FROM_CMAKE in words)) == named:
        return words
    if _oldest(code) < _oldest(named) and "GPUWHEEL_ARCH_CHOSEN" not in os.environ:
        sys.exit(
            f"gpuwheel: error: the project compiles for {_listed(named)}, so its kernels may not"
            f" work on sm_{_oldest(code)}, which is among the defaults. Choose with --arch."
        )
    if named:
        with open(os.environ["GPUWHEEL_NOTICES"], "a") as notices:  # noqa: PTH123
            notices.write(
                f"the project's own nvcc flags ask for {_listed(named)};"
                f" gpuwheel compiled for {_listed(code)} instead\n"
            )
    flags = (f"-gencode=arch=compute_{name.partition('_')[2]},code={name}" for name in code)
    return [*sorted(flags), *others]


def _without_our_host_compiler(words: list[str]) -> list[str]:
    """torch and Rust name $CC or $CXX. That is our script, in whose place cuda.sh puts gcc."""
    others, options = split(words, _HOST)
    ours = os.environ["GPUWHEEL_MOUNT_COMPILER"]
    programs = (shutil.which(value) or value for _, value in options)
    return others if all(f"{path}/".startswith(f"{ours}/") for path in programs) else words


def _with_seed(words: list[str]) -> list[str]:
    """Keep nvcc from putting its process id into the names of a file that exports no symbol."""
    if _COMPILES.isdisjoint(words) or any("frandom-seed" in word.split("=")[0] for word in words):
        return words
    with open(f"{os.environ['GPUWHEEL_MOUNT_SDK']}/bin/nvcc", "rb") as file:  # noqa: PTH123
        # Asking nvcc would cost each compile another process. Older ones lack the option.
        program = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if not _WITH_CLANG and program.find(b"frandom-seed") < 0:
            return words
    # Objects that are linked together need different seeds, whatever the engine's folders are.
    names = [os.getcwd(), *(word for word in words if word.endswith((".o", ".cu")))]  # noqa: PTH109
    top = os.environ["GPUWHEEL_MOUNT_BUILD"].rpartition("/")[0]
    seed = zlib.crc32(os.fsencode(" ".join(name.removeprefix(top) for name in names)))
    return [f"--frandom-seed={seed}", *words]


def _is_for_nvcc_itself(words: Sequence[str]) -> bool:
    """CMake learns of the toolkit from nvcc's first compile, and a call with no file is a query."""
    has_file = any(word[:1] != "-" and os.path.isfile(word) for word in words)  # noqa: PTH113
    return os.getcwd().endswith("/CompilerIdCUDA") or not has_file  # noqa: PTH109


def _run_clang(words: list[str]) -> None:
    sys.path.insert(0, folder := os.environ["GPUWHEEL_MOUNT_COMPILER"])
    import clang_arguments  # type: ignore[import-not-found]

    try:
        options = clang_arguments.read_options(words)
        if not clang_arguments.has_cuda(options):
            host = clang_arguments.for_host(options)
            links = {"-c", "-E", "-M", "-MM"}.isdisjoint(host) and (
                "-cudart",
                "none",
            ) not in options
            host += [f"-L{os.environ['CUDA_HOME']}/lib", "-lcudart"] if links else []
            os.execv(os.environ["CXX"], [os.environ["CXX"], *host])
        # A probe of CMake's may name no architecture.
        named = code_named([option for option in options if option[0] in _ARCHITECTURE_OPTIONS])
        code = named or set(os.environ["GPUWHEEL_CUDA_CODE"].split()[:1])
        words = clang_arguments.for_clang(options, code, os.environ)
    except clang_arguments.UntranslatableError as error:
        sys.exit(
            f"gpuwheel: error: clang compiles this build's CUDA, and has no equivalent of nvcc's"
            f" {error}. Have the project leave that out, or build with nvcc."
        )
    (clang,) = glob.glob(f"{os.environ['GPUWHEEL_MOUNT_SDK']}/bin/clang-[0-9]*")  # noqa: PTH207
    os.execve(f"{folder}/cc", [f"{folder}/cc", *words], os.environ | {"GPUWHEEL_DRIVER": clang})


if __name__ == "__main__":
    # The step already has a compile on every core, and sccache cannot split one with threads.
    given = [word for word in split(sys.argv[1:], _THREADS)[0] if not re.fullmatch(r"-t\d+", word)]
    given += _taken_from_variables()
    script = f"{os.environ['GPUWHEEL_MOUNT_COMPILER']}/nvcc"
    given = _with_seed(_with_architectures(_without_our_host_compiler(given)))
    if _WITH_CLANG and not _is_for_nvcc_itself(given):
        _run_clang(given)
    os.execv(script, [script, "--settled", *given])
