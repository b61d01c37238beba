"""Writes a stub driver that has no device. NVIDIA ships no loadable stub for Windows."""

from collections.abc import Collection

from gpuwheel.programs.pe_writer import SECTION, dll, export_table

#: The functions that gpuwheel itself calls when a driver has no device.
_ALWAYS = ("cuInit", "cuGetErrorName", "cuGetErrorString")
#: The machine code of `mov eax, 100; ret`, which returns CUDA_ERROR_NO_DEVICE.
_CODE = b"\xb8\x64\0\0\0\xc3".ljust(16, b"\0")


def driver_with_no_device(name: str, functions: Collection[str]) -> bytes:
    """Return a DLL whose functions all report that there is no device."""
    start = SECTION + len(_CODE)
    table = export_table(name, dict.fromkeys({*_ALWAYS, *functions}, SECTION), start)
    return dll(_CODE + table, (start, len(table)))
