"""Lists the GPU models that gpuwheel knows by name, and says which device code runs on which.

The smoke test runs this on the Python under test, so it needs only Python 3.10's standard library.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from gpuwheel.checks.architectures import in_order, number_of
from gpuwheel.errors import UsageError


class GpuModel(NamedTuple):
    """The GPUs that share one architecture."""

    backend: str
    architecture: str
    #: The name that is shown to people: the family, with examples of its products.
    family: str
    #: A regular expression for its product names, in lower case and with no spaces.
    names: str


GPU_MODELS = [
    GpuModel("cuda", "sm_50", "Maxwell (GTX 750)", r"gtx750(ti)?|m10"),
    GpuModel("cuda", "sm_52", "Maxwell (GTX 900)", r"gtx9[5-8]0(ti)?|m[46]0"),
    GpuModel("cuda", "sm_60", "Pascal (P100)", r"g?p100"),
    GpuModel("cuda", "sm_61", "Pascal (GTX 10)", r"gtx?10[3-8]0(ti)?|p40?|p[2456]000|titanxp"),
    GpuModel("cuda", "sm_70", "Volta (V100)", r"g?v100s?|titanv"),
    GpuModel(
        "cuda",
        "sm_75",
        "Turing (RTX 20, T4)",
        r"(rtx20[6-8]0|gtx16[356]0)(ti)?|t4g?|titanrtx|rtx[4568]000",
    ),
    GpuModel("cuda", "sm_80", "Ampere (A100)", r"a[18]00|a30"),
    GpuModel(
        "cuda",
        "sm_86",
        "Ampere (RTX 30, A10)",
        r"rtx(30[5-9]0|2050)(ti)?|a(2|10g?|16|40)|(rtx)?a[1-6][05]00",
    ),
    GpuModel("cuda", "sm_87", "Ampere (Jetson Orin)", r"(jetson)?(agx)?orin(nx|nano)?"),
    GpuModel(
        "cuda", "sm_89", "Ada (RTX 40, L4)", r"rtx40[5-9]0(ti|d)?|l(4|20|40s?)|rtx[1-6][05]00ada"
    ),
    GpuModel("cuda", "sm_90", "Hopper (H100)", r"g?h[128]00|h20(3e)?"),
    GpuModel("cuda", "sm_100", "Blackwell (B200)", r"g?b[12]00"),
    GpuModel("cuda", "sm_103", "Blackwell (B300)", r"g?b300"),
    GpuModel(
        "cuda",
        "sm_120",
        "Blackwell (RTX 50)",
        r"rtx50[5-9]0(ti|d|dv2)?|rtxpro[1-6][05]00d?(blackwell)?",
    ),
    GpuModel("cuda", "sm_121", "Blackwell (DGX Spark)", r"gb10|(dgx)?spark"),
    GpuModel("rocm", "gfx900", "Vega (RX Vega)", r"(rx)?vega(56|64)|mi25"),
    GpuModel("rocm", "gfx906", "Vega (MI50)", r"mi[56]0|vii"),
    GpuModel("rocm", "gfx908", "CDNA (MI100)", r"mi100"),
    GpuModel("rocm", "gfx90a", "CDNA 2 (MI200)", r"mi2[015]0x?(mi250)?"),
    GpuModel("rocm", "gfx942", "CDNA 3 (MI300)", r"mi3(00|08|25)[ax]?"),
    GpuModel("rocm", "gfx950", "CDNA 4 (MI350)", r"mi35[05]x?"),
    GpuModel("rocm", "gfx1010", "RDNA (RX 5700)", r"rx5[67]00(xt)?"),
    GpuModel("rocm", "gfx1030", "RDNA 2 (RX 6800, 6900)", r"rx6(800|900|950)(xt)?|w6800|v620"),
    GpuModel("rocm", "gfx1031", "RDNA 2 (RX 6700)", r"rx67[05]0(xt)?"),
    GpuModel("rocm", "gfx1032", "RDNA 2 (RX 6600)", r"rx66[05]0(xt)?|w6600"),
    GpuModel("rocm", "gfx1100", "RDNA 3 (RX 7900)", r"rx7900(xtx?|gre)?|w7[89]00"),
    GpuModel("rocm", "gfx1101", "RDNA 3 (RX 7700, 7800)", r"rx7[78]00(xt)?|w7700"),
    GpuModel("rocm", "gfx1102", "RDNA 3 (RX 7600)", r"rx7600(xt)?|w7[56]00"),
    GpuModel("rocm", "gfx1103", "RDNA 3 (Radeon 780M)", r"7[468]0m"),
    GpuModel("rocm", "gfx1150", "RDNA 3.5 (Radeon 890M)", r"8[89]0m"),
    GpuModel(
        "rocm",
        "gfx1151",
        "RDNA 3.5 (Ryzen AI Max)",
        r"80[456]0s|strixhalo|ryzenaimax(pro)?(3[89][05])?",
    ),
    GpuModel("rocm", "gfx1200", "RDNA 4 (RX 9060)", r"rx9060(xt)?"),
    GpuModel("rocm", "gfx1201", "RDNA 4 (RX 9070)", r"rx9070(xt|gre)?|(ai)?(pro)?r9700"),
    GpuModel(
        "sycl",
        "spir64",
        "Intel (Arc, Xe)",
        r"arc(pro)?([ab]\d\d0?m?|1[34]0[tv])?|[ab][357][1578]0|irisxe(max)?|max1[15][05]0"
        r"|flex1[47]0",
    ),
]
#: The GPUs that are built into an Arm processor.
ONLY_WITH_ARM = {"sm_87", "sm_121"}
#: What drivers print around a GPU's name: the processor that it is a part of, its memory, its
#: partition, and remarks such as (TM) or (RADV NAVI31).
REMARKS = r"\bryzen[^/]*\bw/|\bmig \d\S*|\b\d+ ?gb\b|\bhbm\w+|\([^()]*\)|\b(vf|hf|oam)\b"
BRANDS = (
    r"nvidia|geforce|tesla|quadro|amd|radeon(pro)?|instinct|intel|datacenter|graphics|series"
    r"|super|laptop|gpu|generation|sff|sxm\d?|pcie|nvl|(with)?maxq(design)?"
    r"|(server|workstation|founders)(edition)?"
)
#: No GPU's name is longer than this.
_MOST_WORDS = 12
_TEGRA = {53, 62, 72, 87, 101}
#: The GPUs on which each target runs that is not one GPU's own.
_GENERIC = {
    "amdgcnspirv": "gfx.+",
    **dict.fromkeys(("spir64", "spirv64"), "spir64.*"),
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9(4[0-2]|50)",
    "gfx10-1-generic": "gfx101.",
    "gfx10-3-generic": "gfx103.",
    "gfx11-generic": "gfx11[05].",
    "gfx12-generic": "gfx120.",
}


def find_gpu(text: str) -> GpuModel:
    """Return the GPU model that a user means by a product name or an architecture."""
    # rocminfo and HIP print a GPU's modes after its architecture.
    plain = _plain(re.sub(r"(?i):(xnack|sramecc)[+-]", "", text))
    if match := re.fullmatch(r"(?:sm|compute)?([1-9]|1\d)\.?(\d)[af]?", plain):
        return model_of(f"sm_{match[1]}{match[2]}")
    if re.fullmatch(r"gfx\d[\da-f]{2,3}", plain):
        return model_of(plain)
    if gpu := gpu_named(text):
        return gpu
    raise UsageError(
        f"The card '{text}' is not known by that name.",
        "Give its architecture, such as sm_89 or gfx1100. nvidia-smi --query-gpu=compute_cap"
        " or rocminfo prints it.",
    )


def model_of(architecture: str) -> GpuModel:
    """Return the GPU model of an architecture, which need not be in the list."""
    backend = "cuda" if number_of(architecture) else "rocm"
    known = (gpu for gpu in GPU_MODELS if gpu.architecture == architecture)
    return next(known, GpuModel(backend, architecture, architecture, ""))


def gpu_named(text: str) -> GpuModel | None:
    """Return the GPU model that has a product of this name, if one is known."""
    names = [prefix + _plain(text) for prefix in ("", "rtx", "gtx", "rx")]
    matching = (gpu for gpu in GPU_MODELS if any(re.fullmatch(gpu.names, name) for name in names))
    return next(matching, None)


def with_gpu_names_read(words: Sequence[str]) -> Iterator[str]:
    """Yield the words, with an architecture in place of each run that is a GPU's name."""
    start = 0
    while start < len(words):
        found, end = words[start], start + 1
        for stop in range(min(len(words), start + _MOST_WORDS), start, -1):
            name, plus, ptx = " ".join(words[start:stop]).partition("+ptx")
            # "50 60" are two architectures, and no RTX 5060.
            is_numbers = all(re.fullmatch(r"[\d.]{1,3}", word) for word in name.split())
            if not (is_numbers or ptx) and (gpu := gpu_named(name)):
                found, end = gpu.architecture + plus, stop
                break
        yield found
        start = end


def _plain(text: str) -> str:
    return re.sub(BRANDS, "", re.sub(r"[^a-z0-9.]", "", re.sub(REMARKS, "", text.lower())))


def running_on(gpu: GpuModel, architectures: Collection[str]) -> list[str]:
    """Return those of `architectures` that run on a GPU: machine code first, newest first."""
    fitting = [name for name in architectures if _runs(name, gpu.architecture)]
    return sorted(fitting, key=lambda name: (name.startswith("compute_"), -number_of(name)))


def why_none_runs(gpu: GpuModel, architectures: Collection[str]) -> str:
    """Return words such as "has code for sm_90, which is for later cards"."""
    why = "which is for other cards"
    if gpu.backend == "cuda":
        older = all(number_of(name) > number_of(gpu.architecture) for name in architectures)
        why = "which is for later cards" if older else "and no PTX that this card can use"
    return f"has code for {', '.join(in_order(architectures))}, {why}"


def _runs(code: str, gpu: str) -> bool:
    built, has = number_of(code), number_of(gpu)
    if not (built and has):
        # AMD's code that names a feature, such as xnack+, runs only on a GPU in that mode.
        (target, *features), (chip, *modes) = code.split(":"), gpu.split(":")
        fits = target == chip or re.fullmatch(_GENERIC.get(target, "(?!)"), chip)
        return bool(fits) and set(features) <= set(modes)
    if code.endswith("a") or built == has:
        return built == has
    if code.startswith("compute_") and not code.endswith("f"):
        return built < has
    return built < has and built // 10 == has // 10 and _TEGRA.isdisjoint({built, has})
