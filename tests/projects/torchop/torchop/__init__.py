import torch  # noqa: F401

from torchop._native import negate

__all__ = ["negate"]
