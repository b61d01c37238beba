"""`gpuwheel.units`, under the name that programs know it by too."""

from gpuwheel.units import duration, size

__all__ = ["duration", "size"]
