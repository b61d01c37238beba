import ctypes
from pathlib import Path

_library = ctypes.CDLL(str(Path(__file__).parent / "lib/libtiny.so"))
tiny_init = _library.tiny_init
tensor_overhead = _library.tiny_tensor_overhead
backend_count = _library.ggml_backend_reg_count
