"""a*x + y, on whichever device this wheel was built for."""

import ctypes
import sys
from ctypes import c_float, c_size_t
from pathlib import Path

_name = {"win32": "saxpy.dll", "darwin": "libsaxpy.dylib"}.get(sys.platform, "libsaxpy.so")
_library = ctypes.CDLL(str(Path(__file__).parent / "lib" / _name))
_library.saxpy.restype = ctypes.c_bool


def saxpy(a, x, y):
    """Return a*x + y, and the name of the device that computed it."""
    xs, ys = (c_float * len(x))(*x), (c_float * len(y))(*y)
    text = ctypes.create_string_buffer(256)
    if not _library.saxpy(
        c_float(a), xs, c_size_t(len(x)), ys, c_size_t(len(y)), text, c_size_t(256)
    ):
        raise ValueError(text.value.decode())
    return list(ys), text.value.decode()
