"""A table of machines as the vendors' tools describe them, and an index to choose from for each.

The tools' layouts are those of nvidia-smi 470 to 590, rocminfo 6 and 7, and vulkaninfo 1.3 and 1.4.
The machines themselves are made up.
"""

import hashlib
import json
from dataclasses import dataclass, field

from gpuwheel.installing.inside import MARK
from gpuwheel.publishing.manifest import FILE, Manifest
from gpuwheel.publishing.pages import pages
from support.cli import write_files

LINUX, ARM, WINDOWS, MAC = "Linux x86_64", "Linux aarch64", "Windows x86_64", "macOS arm64"
PACKAGES = ("llama", "kernels", "speech", "ops")
_TAGS = {
    LINUX: ("manylinux_2_28_x86_64", ["glibc 2.28"]),
    ARM: ("manylinux_2_28_aarch64", ["glibc 2.28"]),
    WINDOWS: ("win_amd64", []),
    MAC: ("macosx_13_0_arm64", ["macOS 13.0"]),
}
_RDNA = "gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1151"
#: By label: the backend, its architectures, its driver, and what it needs of the system.
_CODE = {
    "cu124": ("cuda", "sm_61 sm_70 sm_75 sm_86 compute_86", "NVIDIA 525, or 550 for the PTX", ""),
    "cu128": ("cuda", "sm_75 sm_80 sm_90 sm_120", "NVIDIA 525", ""),
    "cu129": ("cuda", "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120", "NVIDIA 525", "libcuda.so.1"),
    "cu130": ("cuda", "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120", "NVIDIA 580", "libcuda.so.1"),
    "rocm6.4": ("rocm", _RDNA, "ROCm 6", "libamdhip64.so.6 libhipblas.so.2"),
    "rocm7.2": ("rocm", f"{_RDNA} gfx1201", "ROCm 7", "libamdhip64.so.7 libhipblas.so.3"),
    "sycl": ("sycl", "spir64", None, "libze_loader.so.1"),
    "vulkan": ("vulkan", "spirv", "Vulkan 1.2, or 1.3 for some shaders", "libvulkan.so.1"),
    "metal": ("metal", "", None, ""),
}


def entry(project, version, label, system=LINUX, *, local=True, python="py3-none", **more):
    tag, least = _TAGS[system]
    full = f"{version}+{label.replace('.torch', 'torch')}" if local else version
    name = f"{project.replace('-', '_')}-{full}-{python}-{tag}.whl"
    facts = {"name": name, "sha256": hashlib.sha256(name.encode()).hexdigest(), "size": 21_000_000}
    facts |= {"backend": label, "systems": [system], "least": least, "requires_python": ">=3.10"}
    if code := _CODE.get(label.partition(".torch")[0]):
        backend, architectures, driver, needs = code
        late = {"compiles_at_run_time": not architectures, "driver": driver}
        facts["code"] = [{"backend": backend, "architectures": architectures.split(), **late}]
        facts["needs"] = needs.split() if system.startswith("Linux") else []
    return facts | more


def manifest():
    """llama falls back to the CPU, kernels does not, speech is split, and ops extends torch."""
    llama = {
        ("1.0", LINUX): "cpu cu124 vulkan",
        ("1.0", WINDOWS): "cpu cu124",
        ("1.0", MAC): "metal",
        ("1.1", LINUX): "cpu cu129 cu130 rocm6.4 rocm7.2 sycl vulkan",
        ("1.1", WINDOWS): "cpu cu129 vulkan",
        ("1.1", ARM): "cpu cu130 vulkan",
        ("2.0rc1", LINUX): "cpu cu130",
    }
    wheels = [
        entry("llama", version, label, system, falls_back=label != "cpu", summary="Runs models")
        for (version, system), labels in llama.items()
        for label in labels.split()
    ]
    kernels = [("3.0", "cu124", "cp311"), ("3.0", "cu124", "cp312"), ("3.1", "cu130", "cp312")]
    wheels += [
        entry("kernels", version, label, python=f"{python}-{python}", cpu="avx2")
        for version, label, python in kernels
    ]
    failure = {"test": "floor", "python": "3.12", "result": "failed", "detail": "it crashed"}
    for version in ("0.9", "1.0"):
        wheels.append(entry("speech", version, "cpu", local=False, python="cp312-abi3"))
        plugin = {"local": False, "falls_back": True, "requires": [f"speech=={version}"]}
        smoke = [failure] if version == "1.0" else []
        wheels.append(entry("speech-cuda12", version, "cu129", smoke=smoke, **plugin))
    wheels.append(entry("speech-vulkan", "1.0", "vulkan", **plugin))
    wheels += [
        entry("ops", "0.5", f"{label}.torch{torch}", requires=[f"torch=={torch}.*"])
        for label, torch in (("cu128", "2.9"), ("cu130", "2.11"), ("cpu", "2.11"))
    ]
    return Manifest.model_validate({"wheels": wheels})


def write_index(folder, listed=None):
    listed = listed or manifest()
    return write_files(folder, {FILE: listed.model_dump_json(), **pages(listed)})


@dataclass(frozen=True)
class Machine:
    name: str
    #: For each of `PACKAGES`: the release and label to be chosen, or `-` for none.
    expected: str
    #: nvidia-smi's rows, rocminfo's GPUs as `gfx:name`, and vulkaninfo's as `kind version name`.
    nvidia: str | None = None
    rocm: tuple[str, ...] | None = None
    vulkan: tuple[str, ...] = ()
    libraries: str = ""
    system: str = LINUX
    python: str = "3.12"
    release: str = "2.39"
    flags: str = "sse4_2 avx avx2"
    torch: str = ""
    files: dict[str, str] = field(default_factory=dict)

    def write(self, root):
        """Write its tools, its Python and its system's files. Return that Python."""
        system, machine = self.system.rsplit(" ", 1)
        answer = {
            "python": self.python,
            "platform": {"Windows": "win32", "macOS": "darwin"}.get(system, "linux"),
            "machine": "amd64" if self.system == WINDOWS else machine,
            "glibc": self.release if system == "Linux" else "",
            "macos": self.release if system == "macOS" else "",
            "path": [str(root / "site-packages")],
            "has_pip": True,
        }
        outputs = {"python": MARK + json.dumps(answer), "vulkaninfo": _vulkaninfo(self.vulkan)}
        outputs |= {} if self.rocm is None else {"rocminfo": _rocminfo(self.rocm)}
        outputs |= {} if self.nvidia is None else {"nvidia-smi": self.nvidia + "\n"}
        files = {"proc/cpuinfo": f"flags\t\t: fpu {self.flags}\n", **self.files}
        files |= dict.fromkeys(self.libraries.split(), "")
        for tool, text in outputs.items():
            files[f"{tool}.txt"] = (
                text.replace("\n", "\r\n") if system == "Windows" and tool != "python" else text
            )
            files[f"bin/{tool}"] = f'#!/bin/sh\nexec /bin/cat "{root}/{tool}.txt"\n'
        if self.nvidia and self.nvidia.count(",") == 1:
            refusal = """*compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'"""
            check = f'case "$1" in {refusal}; exit 2;; esac\nexec'
            files["bin/nvidia-smi"] = files["bin/nvidia-smi"].replace("exec", check)
        if self.torch:
            version, _, cuda = self.torch.partition(" ")
            lines = [f"__version__ = '{version}'", f"cuda: Optional[str] = {cuda or None!r}"]
            files["site-packages/torch/version.py"] = "\n".join(
                [*lines, "hip: Optional[str] = None"]
            )
        for tool in write_files(root, files).glob("bin/*"):
            tool.chmod(0o755)
        return root / "bin/python"


def _rocminfo(gpus):
    if not gpus:
        return (
            "\x1b[37mROCk module is loaded\x1b[0m\n"
            "\x1b[31mUnable to open /dev/kfd read-write: Permission denied\x1b[0m\n"
            '\x1b[31muser is not member of "render" group, the default DRM access group.\x1b[0m\n'
        )
    processor = "AMD Ryzen 9 PRO 7940HS w/ Radeon 780M Graphics"
    agents = [(processor, processor, "CPU"), *((*gpu.split(":"), "GPU") for gpu in gpus)]
    lines = ["ROCk module is loaded", "Runtime Version:         1.1", "=" * 10, "HSA Agents"]
    for number, (name, product, kind) in enumerate([*agents, ("aie2", "AIE-ML", "DSP")], 1):
        fields = {"Name": name, "Uuid": f"{kind}-XX", "Marketing Name": product}
        fields |= {"Vendor Name": "AMD", "Node": number - 1, "Device Type": kind}
        lines += ["*******", f"Agent {number}", "*******"]
        lines += [f"  {key + ':':<25}{value}" for key, value in fields.items()]
        lines += ["  ISA Info:", "    ISA 1", f"      {'Name:':<25}amdgcn-amd-amdhsa--{name}"]
    return "".join(f"{line:<62}\n" for line in [*lines, "*** Done ***"])


def _vulkaninfo(gpus):
    lines = ["==========", "VULKANINFO", "==========", "", "Vulkan Instance Version: 1.3.275"]
    lines += ["", "Devices:", "========"]
    for number, gpu in enumerate([*gpus, "CPU 1.3.230 llvmpipe (LLVM 15.0.6, 256 bits)"]):
        kind, version, name = gpu.split(" ", 2)
        kind += "" if kind == "CPU" else "_GPU"
        packed = f"4202631 ({version})" if version.startswith("1.1") else version
        fields = {"apiVersion": packed, "driverVersion": "24.0.9", "vendorID": "0x1002"}
        fields |= {"deviceType": f"PHYSICAL_DEVICE_TYPE_{kind}", "deviceName": name}
        lines += [f"GPU{number}:", *(f"\t{key:<19}= {value}" for key, value in fields.items())]
    return "\n".join(lines) + "\n"


def _geforce(name, expected, driver, capability, **more):
    """A desktop's driver offers Vulkan too."""
    product = f"NVIDIA GeForce {name.partition(',')[0]}"
    more["vulkan"] = (*more.get("vulkan", ()), f"DISCRETE 1.3.289 {product}")
    return Machine(name, expected, f"{product}, {driver}, {capability}", **more)


_ROCM_6, _ROCM_7 = "opt/rocm-6.4.1/lib/libamdhip64.so.6", "opt/rocm/lib/libamdhip64.so.7"
_NO_GPU = "1.1 cpu | - | 1.0 cpu | 0.5 cpu.torch2.11"
_VULKAN = "1.1 vulkan | - | 1.0 vulkan | 0.5 cpu.torch2.11"
_NOTHING = "- | - | - | -"
_XTX = {"rocm": ("gfx1100:Radeon RX 7900 XTX",)}
_XTX["vulkan"] = ("DISCRETE 1.4.305 AMD Radeon RX 7900 XTX (RADV NAVI31)",)
_IRIS = ("INTEGRATED 1.3.278 Intel(R) Iris(R) Xe Graphics (ADL GT2)",)
_ARC = ("DISCRETE 1.3.289 Intel(R) Arc(tm) A770 Graphics (DG2)",)
_PCI = "sys/bus/pci/devices/0000:01:00.0"
_NEW, _OLD = "3.1 cu130 | {} | 0.5 cu130.torch2.11", "3.0 cu124 | {} | 0.5 cu128.torch2.9"
_NEW_DESKTOP, _OLD_DESKTOP = _NEW.format("1.0 vulkan"), _OLD.format("1.0 vulkan")
_NEW_SERVER, _OLD_SERVER = _NEW.format("0.9 cu129"), _OLD.format("0.9 cu129")

# fmt: off
MACHINES = [
    Machine("a server with no GPU", _NO_GPU),
    _geforce("RTX 4090", f"1.1 cu130 | {_NEW_DESKTOP}", "580.95.05", "8.9"),
    _geforce("RTX 3060", f"1.1 cu129 | {_OLD_DESKTOP}", "550.163.01", "8.6"),
    _geforce("RTX 5090", f"1.1 cu129 | {_OLD_DESKTOP}", "575.64.03", "12.0"),
    _geforce("RTX 4060 Laptop GPU", f"1.1 cu130 | {_NEW_DESKTOP}", "590.48.01", "8.9",
             vulkan=_IRIS),
    _geforce("GTX 1080 Ti", "1.1 vulkan | 3.0 cu124 | 1.0 vulkan | 0.5 cpu.torch2.11", "580.82.07",
             "6.1"),
    _geforce("RTX 2070, with an old driver", _VULKAN, "515.105.01", "7.5"),
    _geforce("RTX 3080, on Python 3.11", "1.1 cu130 | 3.0 cu124 | - | 0.5 cu130.torch2.11",
             "580.65.06", "8.6", python="3.11"),
    _geforce("RTX 3090, on Python 3.14t", "1.1 cu130 | - | - | 0.5 cu130.torch2.11", "580.65.06",
             "8.6", python="3.14t"),
    _geforce("RTX 3070, with no AVX2", "1.1 cu130 | - | 1.0 vulkan | 0.5 cu130.torch2.11",
             "580.65.06", "8.6", flags="sse4_2 avx"),
    _geforce("RTX 4070, with torch 2.9", "1.1 cu130 | 3.1 cu130 | 1.0 vulkan | 0.5 cu128.torch2.9",
             "580.65.06", "8.9", torch="2.9.1+cu128 12.8"),
    _geforce("RTX 4080, with a CPU's torch",
             "1.1 cu130 | 3.1 cu130 | 1.0 vulkan | 0.5 cpu.torch2.11", "580.65.06", "8.9",
             torch="2.11.0+cpu"),
    _geforce("RTX 3050, with torch 2.6", "1.1 cu130 | 3.1 cu130 | 1.0 vulkan | -", "580.65.06",
             "8.6", torch="2.6.0 12.4"),
    _geforce("RTX 4070 Ti SUPER, on Windows", "1.1 cu129 | - | - | -", "581.57", "8.9",
             system=WINDOWS),
    Machine("two H100", f"1.1 cu130 | {_NEW_SERVER}",
            "NVIDIA H100 80GB HBM3, 580.95.05, 9.0\n" * 2),
    Machine("an H100 whose driver is too old for the PTX",
            "1.1 cu129 | - | 0.9 cu129 | 0.5 cu128.torch2.9", "NVIDIA H100 PCIe, 535.183.01, 9.0"),
    Machine("a T4", f"1.1 cu129 | {_OLD_SERVER}", "Tesla T4, 550.54.15, 7.5"),
    Machine("a V100", "1.0 cu124 | 3.0 cu124 | 1.0 cpu | 0.5 cpu.torch2.11",
            "Tesla V100-SXM2-32GB, 535.104.05, 7.0"),
    Machine("a P40 whose nvidia-smi has no compute_cap", _NO_GPU, "Tesla P40, 470.256.02"),
    Machine("an A100 on CentOS 7", _NOTHING, "NVIDIA A100-SXM4-40GB, 535.54.03, 8.0",
            release="2.17"),
    Machine("a broken driver", _NO_GPU, "NVIDIA-SMI has failed because it couldn't communicate with"
            " the NVIDIA driver. Make sure that the latest NVIDIA driver is installed."),
    Machine("a GPU with no driver", _NO_GPU,
            files={f"{_PCI}/class": "0x030000\n", f"{_PCI}/vendor": "0x10de\n"}),
    Machine("an RTX 3060 on Mesa's driver", _VULKAN,
            vulkan=("DISCRETE 1.3.296 NVIDIA GeForce RTX 3060 (NVK GA106)",)),
    Machine("a DGX Spark", "1.1 cu130 | - | - | -", "NVIDIA GB10, 580.95.05, 12.1", system=ARM),
    Machine("a Jetson Orin", "1.1 vulkan | - | - | -", "Orin (nvgpu), 540.4.0, 8.7", system=ARM,
            vulkan=("INTEGRATED 1.3.251 NVIDIA Tegra Orin (nvgpu)",)),
    Machine("an RX 7900 with ROCm 6", _VULKAN.replace("vulkan", "rocm6.4", 1), libraries=_ROCM_6,
            **_XTX),
    Machine("an RX 7900 with ROCm 7", _VULKAN.replace("vulkan", "rocm7.2", 1), libraries=_ROCM_7,
            **_XTX),
    Machine("an RX 7900 with no ROCm", _VULKAN, vulkan=_XTX["vulkan"]),
    Machine("an RX 7900 that its user may not open", _VULKAN, rocm=(), vulkan=_XTX["vulkan"],
            libraries=_ROCM_7),
    Machine("an RX 6700 XT", _VULKAN, rocm=("gfx1031:AMD Radeon RX 6700 XT",), libraries=_ROCM_6,
            vulkan=("DISCRETE 1.3.274 AMD Radeon RX 6700 XT (RADV NAVI22)",)),
    Machine("an RX 9070 beside an APU", _VULKAN.replace("vulkan", "rocm7.2", 1), libraries=_ROCM_7,
            rocm=("gfx1036:AMD Radeon Graphics", "gfx1201:AMD Radeon RX 9070 XT"),
            vulkan=("INTEGRATED 1.4.311 AMD Radeon Graphics (RADV RAPHAEL_MENDOCINO)",
                    "DISCRETE 1.4.311 AMD Radeon Graphics (RADV GFX1201)")),
    Machine("a Strix Halo", _VULKAN.replace("vulkan", "rocm7.2", 1), libraries=_ROCM_7,
            rocm=("gfx1151:AMD Radeon 8060S Graphics",),
            vulkan=("INTEGRATED 1.4.318 Radeon 8060S Graphics (RADV GFX1151)",)),
    Machine("an MI300X", _NO_GPU.replace("cpu", "rocm6.4", 1), libraries=_ROCM_6,
            rocm=("gfx942:AMD Instinct MI300X",)),
    Machine("an RX 580 on Windows", "1.1 vulkan | - | - | -", system=WINDOWS,
            vulkan=("DISCRETE 1.3.260 Radeon RX 580 Series",)),
    Machine("an Arc A770 with Level Zero", _VULKAN.replace("vulkan", "sycl", 1), vulkan=_ARC,
            libraries="usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1"),
    Machine("an Arc A770 with only Mesa", _VULKAN, vulkan=_ARC),
    Machine("a laptop whose Vulkan is too old", _NO_GPU,
            vulkan=("INTEGRATED 1.1.102 Intel(R) HD Graphics 4400 (HSW GT2)",)),
    Machine("a Raspberry Pi 5", "1.1 vulkan | - | - | -", system=ARM,
            vulkan=("INTEGRATED 1.2.289 V3D 7.1.7.0",)),
    Machine("a Mac with an M3", "1.0 metal | - | - | -", system=MAC, release="15.6"),
    Machine("a Mac on macOS 12", _NOTHING, system=MAC, release="12.7"),
    Machine("an Intel Mac", _NOTHING, system="macOS x86_64", release="14.7"),
    Machine("Alpine", _NOTHING, system="Linux (musl) x86_64"),
    Machine("Python 3.9", _NOTHING, python="3.9"),
]
# fmt: on
