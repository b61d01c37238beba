"""The processor. Every other backend's wheel has this one too."""

import platform
import re
from pathlib import Path

from gpuwheel.backends.base import Backend, Device


class Cpu(Backend):
    def has_driver(self) -> bool:
        return True

    def devices(self) -> list[Device]:
        model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        return [Device(model[1].strip() if model else platform.machine(), software=False)]


BACKEND = Cpu(
    name="cpu",
    lock=None,
    ggml_option="GGML_CPU",
    ggml_target="ggml-cpu",
    ggml_folders=("ggml-cpu",),
    ggml_registry="CPU",
    avoidable=False,
)
