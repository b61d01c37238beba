import ctypes
import sys
from pathlib import Path

_folder = Path(__file__).parent / "lib"
if sys.platform == "win32":
    _library, _ggml = (ctypes.CDLL(str(_folder / name)) for name in ("tiny.dll", "ggml.dll"))
else:
    _library = _ggml = ctypes.CDLL(str(_folder / "libtiny.so"))
tiny_init = _library.tiny_init
tensor_overhead = _library.tiny_tensor_overhead
backend_count = _ggml.ggml_backend_reg_count
