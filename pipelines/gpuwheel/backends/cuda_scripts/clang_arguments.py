"""Translates a call of nvcc into one of clang. A flag that has no translation is an error.

nvcc_arguments.py imports this from the `compiler` mount, once it has settled the architectures.
"""

# This runs for every compile, and importing pathlib would slow its start.
# ruff: noqa: PTH110, PTH123

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

Option = tuple[str, str]

#: By the name that is used here, nvcc's other name for an option that takes a value.
_WITH_VALUE = {
    "-o": "--output-file",
    "-x": "--x",
    "-I": "--include-path",
    "-isystem": "--system-include",
    "-include": "--pre-include",
    "-D": "--define-macro",
    "-U": "--undefine-macro",
    "-L": "--library-path",
    "-l": "--library",
    "-O": "--optimize",
    "-std": "--std",
    "-MF": "--dependency-output",
    "-MT": "--dependency-target-name",
    "-optf": "--options-file",
    "-Xcompiler": "--compiler-options",
    "-Xlinker": "--linker-options",
    "-Xptxas": "--ptxas-options",
    "-Xfatbin": "--fatbin-options",
    "-Xcudafe": "--cudafe-options",
    "-gencode": "--generate-code",
    "-arch": "--gpu-architecture",
    "-code": "--gpu-code",
    "-ftz": "--ftz",
    "-fmad": "--fmad",
    "-prec-div": "--prec-div",
    "-prec-sqrt": "--prec-sqrt",
    "-rdc": "--relocatable-device-code",
    "-maxrregcount": "--maxrregcount",
    "-default-stream": "--default-stream",
    "-compress-mode": "--compress-mode",
    "-cudart": "--cudart",
    "-frandom-seed": "--frandom-seed",
    "-Werror": "--Werror",
    "-diag-suppress": "--diag-suppress",
    "-diag-warn": "--diag-warn",
    "-split-compile": "--split-compile",
    "-static-global-template-stub": "--static-global-template-stub",
    "-ccbin": "--compiler-bindir",
}
#: The flags that stand alone: nvcc's two names, and what clang is given for them.
_SWITCHES = {
    ("-c", "--compile"): "-c",
    ("-E", "--preprocess"): "-E --cuda-device-only",
    ("-M", "--generate-dependencies"): "-M --cuda-host-only",
    ("-MM", "--generate-nonsystem-dependencies"): "-MM --cuda-host-only",
    ("-MD", "--generate-dependencies-with-compile"): "-MD",
    ("-MMD", "--generate-nonsystem-dependencies-with-compile"): "-MMD",
    ("-MP", "--generate-dependency-targets"): "-MP",
    ("-ptx", "--ptx"): "-S --cuda-device-only",
    ("-cubin", "--cubin"): "-c --cuda-device-only",
    ("-shared", "--shared"): "-shared",
    ("-g", "--debug"): "-Xarch_host -g",
    ("-G", "--device-debug"): "-Xarch_device -O0 -Xarch_device -g --cuda-noopt-device-debug",
    ("-lineinfo", "--generate-line-info"): "-Xarch_device -gline-directives-only",
    ("-w", "--disable-warnings"): "-w",
    ("-v", "--verbose"): "-v",
    ("-res-usage", "--resource-usage"): "-Xcuda-ptxas -v",
    ("-Wreorder", "--Wreorder"): "-Wreorder",
    # clang always does what these ask for.
    ("-m64", "--m64"): "",
    ("-extended-lambda", "--extended-lambda"): "",
    ("-expt-extended-lambda", "--expt-extended-lambda"): "",
    ("-expt-relaxed-constexpr", "--expt-relaxed-constexpr"): "",
    ("-allow-unsupported-compiler", "--allow-unsupported-compiler"): "",
    # These turn off a warning that only nvcc has.
    ("-Wno-deprecated-gpu-targets", "--Wno-deprecated-gpu-targets"): "",
    # These are read in other places.
    ("-use_fast_math", "--use_fast_math"): "",
    ("-no-compress", "--no-compress"): "",
    ("-forward-unknown-to-host-compiler", "--forward-unknown-to-host-compiler"): "",
    ("-forward-unknown-to-host-linker", "--forward-unknown-to-host-linker"): "",
}
_SHORT = {long: short for short, long in (*_WITH_VALUE.items(), *_SWITCHES)}
_ALONE = {short: words.split() for (short, _), words in _SWITCHES.items()}
_ATTACHED = re.compile(r"(-[IDULlO])(.+)", re.DOTALL)
#: CMake has nvcc hand the flags that it does not know to the host's compiler. These are such flags.
_FOR_THE_HOST = re.compile(
    r"-(W[a-z][\w+=,-]*|f(?!atbin)[A-Za-z][\w+=,/.-]*|m(arch|tune|avx|sse|f).*)"
)
_ONLY_DIAGNOSTICS = re.compile(r"--(diag_(suppress|warning|remark)|display_error_number)\b|\w+$")
#: What follows nvcc's own -Werror.
_NVCCS_KINDS = r"all-warnings|cross-execution|default-stream|missing-launch|ext-lambda|reorder"
_HOST, _INPUT = "host", "input"
_PORTABLE_TRIPLE = "x86_64-conda-linux-gnu"


class UntranslatableError(Exception):
    """clang cannot do what one of nvcc's flags asks for. The message is that flag."""


def read_options(words: Sequence[str]) -> list[Option]:
    """Return each option's short name and its value. A file is an `input`."""
    options: list[Option] = []
    pending = list(reversed(words))
    forwards = any(word.lstrip("-") == "forward-unknown-to-host-compiler" for word in words)
    while pending:
        name, has_value, value = (word := pending.pop()).partition("=")
        name, following = _SHORT.get(name, name), "".join(pending[-1:])
        if not word.startswith(("-", "@")):
            options.append((_INPUT, word))
        elif name in _ALONE and not has_value:
            options.append((name, ""))
        elif name == "-Werror" and forwards and not re.match(_NVCCS_KINDS, value or following):
            options.append((_HOST, word))
        elif name in _WITH_VALUE:
            options.append((name, value if has_value or not pending else pending.pop()))
        elif match := _ATTACHED.fullmatch(word) if not word.startswith("-lto") else None:
            options.append((match[1], match[2]))
        elif forwards and (_FOR_THE_HOST.fullmatch(word) or word in {"-pthread", "-pedantic"}):
            options.append((_HOST, word))
        elif word.startswith("@"):
            options.append(("-optf", word[1:]))
        else:
            raise UntranslatableError(word)
        if options[-1][0] == "-optf":
            with open(options.pop()[1]) as file:
                pending += reversed(shlex.split(file.read()))
    return options


def has_cuda(options: Sequence[Option]) -> bool:
    """Tell whether a call compiles CUDA. Any other is for the host's compiler alone."""
    files = [value for name, value in options if name == _INPUT]
    return bool(files) and (("-x", "cu") in options or any(file.endswith(".cu") for file in files))


def for_host(options: Sequence[Option]) -> list[str]:
    """Return the words with which the host's compiler does a call that has no CUDA in it."""
    words = []
    for name, value in options:
        if name in {"-c", "-E", "-M", "-MM", "-MD", "-MMD", "-MP", "-shared", "-g", "-w", "-v"}:
            words.append(name)
        else:
            words += _common(name, value)
    return words


def for_clang(options: Sequence[Option], code: set[str], env: Mapping[str, str]) -> list[str]:
    """Return clang's words for a compile of CUDA. `code` is such as sm_86 and compute_86."""
    last = dict(options)
    if last.keys().isdisjoint({"-c", "-E", "-M", "-MM", "-ptx", "-cubin"}):
        raise UntranslatableError("compiling and linking in one call")
    words = [*_target(env), *_architectures(code), *_arithmetic(last)]
    # Whatever -O says for the host, nvcc optimises the device's code fully.
    device = [] if "-G" in last else ["-Xarch_device", "-O3"]
    words += [] if "-no-compress" in last else ["-Xcuda-fatbinary", "-compress-all"]
    words += ["-std=gnu++17", "-x", "cuda"]
    for name, value in options:
        words += (
            _ALONE[name] if name in _ALONE else _for_device(name, value) or _common(name, value)
        )
    return [*words, *device]


def _common(name: str, value: str) -> list[str]:
    """Translate an option that means the same to gcc and to clang, or nothing to either."""
    if name in {_INPUT, _HOST}:
        return [value]
    if name in {"-I", "-L", "-l", "-U"}:
        return [name + item for item in value.split(",")]
    if name in {"-D", "-O"}:
        return [name + value.replace("\\,", ",")]
    if name in {"-o", "-MF", "-MT", "-isystem", "-include"}:
        return [name, value]
    if name == "-std":
        return [f"-std={value.replace('c++', 'gnu++')}"]  # nvcc gives gcc its extensions too.
    if name == "-Xcompiler":
        return _listed(value)
    if name == "-Xlinker":
        return [word for item in _listed(value) for word in (name, item)]
    if name == "-x" and value != "cu":
        return [name, value]
    if name == "-ccbin" or (name == "-rdc" and value != "false"):
        raise UntranslatableError(f"{name}={value}")
    return []


def _for_device(name: str, value: str) -> list[str]:
    if name in {"-Xptxas", "-Xfatbin"}:
        flag = "-Xcuda-ptxas" if name == "-Xptxas" else "-Xcuda-fatbinary"
        return [word for item in _listed(value) for word in (flag, item)]
    if name == "-Xcudafe" and not all(map(_ONLY_DIAGNOSTICS.match, _listed(value))):
        raise UntranslatableError(f"{name}={value}")
    if name == "-gencode" and len(set(re.findall(r"_(\d+)", value))) > 1:
        raise UntranslatableError(f"{name}={value}")  # It names two architectures.
    translations = {
        "-maxrregcount": ["-Xcuda-ptxas", f"--maxrregcount={value}"],
        "-compress-mode": ["-Xcuda-fatbinary", f"--compress-mode={value}"],
        "-default-stream": [f"-fgpu-default-stream={'legacy' if value == 'null' else value}"],
        "-frandom-seed": [f"-cuid={value}"],
        "-Werror": ["-Werror"] if "all-warnings" in value else [],
    }
    return translations.get(name, [])


def _listed(value: str) -> list[str]:
    """nvcc splits a list at its commas, and then hands it to a shell."""
    return shlex.split(re.sub(r"(?<!\\),", " ", value).replace("\\,", ","))


def _architectures(code: set[str]) -> Iterator[str]:
    """clang has no way to embed PTX without its machine code, so compute_86 brings sm_86 too."""
    yield "--no-cuda-include-ptx=all"
    for name in sorted(code):
        kind, _, number = name.partition("_")
        if not re.fullmatch(r"(sm|compute)_\d+[af]?", name):
            raise UntranslatableError(f"-arch={name}")
        yield f"--offload-arch=sm_{number}"
        if kind == "compute":
            yield f"--cuda-include-ptx=sm_{number}"
        # nvcc defines these for the code of one chip, or of one family.
        for macro in {"a": ("", "_FAMILY"), "f": ("_FAMILY",)}.get(number[-1], ()):
            yield from (f"-Xarch_sm_{number}", f"-D__CUDA_ARCH{macro}_SPECIFIC__={number[:-1]}0")


def _arithmetic(last: Mapping[str, str]) -> Iterator[str]:
    """clang's own -ffast-math would also assume that no value is infinite. nvcc never does."""
    is_fast = "-use_fast_math" in last

    def is_on(name: str, default: bool) -> bool:
        return last[name] == "true" if name in last else default

    if is_fast:
        yield "-fgpu-approx-transcendentals"
    if is_on("-ftz", is_fast):
        yield "-fgpu-flush-denormals-to-zero"
    if not is_on("-fmad", True):
        yield from ("-Xarch_device", "-ffp-contract=off", "-Xcuda-ptxas", "--fmad=false")
    division = 2 if is_on("-prec-div", not is_fast) else 0 if is_fast else 1
    # Unlike nvcc, clang takes an approximate square root from NVIDIA's library unless it is told.
    root = int(is_on("-prec-sqrt", not is_fast))
    settings = [f"nvptx-prec-divf32={division}", f"nvptx-prec-sqrtf32={root}"]
    settings.append(f"nvvm-reflect-add=__CUDA_PREC_SQRT={root}")
    settings.append(f"nvvm-reflect-add=__CUDA_PREC_DIV={int(division == 2)}")
    for setting in settings:
        yield from ("-mllvm", f"-{setting}")


def _target(env: Mapping[str, str]) -> Iterator[str]:
    sdk, tools = env["GPUWHEEL_MOUNT_SDK"], env["GPUWHEEL_MOUNT_TOOLCHAIN"]
    triple, cuda = env.get("GPUWHEEL_TRIPLE", _PORTABLE_TRIPLE), f"{sdk}/targets/x86_64-linux"
    (gcc,) = glob.glob(f"{tools}/lib/gcc/{triple}/*/include/c++")  # noqa: PTH207
    (own,) = glob.glob(f"{sdk}/lib/clang/*/include")  # noqa: PTH207
    (nvcc,) = glob.glob(f"{sdk}/conda-meta/cuda-nvcc-tools-*.json")  # noqa: PTH207
    yield from ("--driver-mode=g++", "--no-default-config", f"--target={triple}")
    yield from (f"--cuda-path={cuda}", "--no-offload-new-driver", "-Qunused-arguments")
    yield from ("-Wno-unknown-cuda-version", "-Wno-unknown-warning-option", "-Wno-pass-failed")
    yield from (f"-ffile-prefix-map={sdk}=/sdk", "-fgpu-defer-diag", "-nostdlibinc")
    version = re.findall(r"\d+", nvcc.rpartition("tools-")[2])
    for part, number in zip(("MAJOR", "MINOR", "BUILD"), version, strict=False):
        yield f"-D__CUDACC_VER_{part}__={number}"
    yield from ("-D__CUDACC_EXTENDED_LAMBDA__", "-D__CUDACC_RELAXED_CONSTEXPR__")
    if "mingw" in triple:
        # These make clang agree with MinGW's gcc, and keep its x87 code away from the device.
        yield from ("-femulated-tls", "-mms-bitfields", "-D__CRT__NO_INLINE")
    # The order is clang's own, after the headers that adapt it.
    folders = [f"{env['GPUWHEEL_MOUNT_COMPILER']}/clang", f"{own}/cuda_wrappers"]
    folders += [gcc, f"{gcc}/{triple}", f"{gcc}/backward", own]
    folders += [f"{tools}/{triple}/sysroot/usr/include", f"{cuda}/include/cccl"]
    yield from (f"-isystem{folder}" for folder in folders if os.path.exists(folder))
