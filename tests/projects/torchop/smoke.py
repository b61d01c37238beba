"""Computes on the GPU if there is one, and has a C++ exception cross into Python."""

import sys

import torch
import torchop

values = torch.arange(4.0, device="cuda" if torch.cuda.is_available() else "cpu")
assert torchop.negate(values).tolist() == [0, -1, -2, -3]
try:
    torchop.negate(values.long())
except RuntimeError as error:
    sys.exit("negate takes floats" not in str(error))
sys.exit("There was no exception.")
