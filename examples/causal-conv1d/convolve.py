"""Compares the package's kernel with its own reference in Python. It needs a GPU."""

import torch
from causal_conv1d.causal_conv1d_interface import causal_conv1d_fn, causal_conv1d_ref

torch.manual_seed(0)
signal, weights = torch.randn(2, 64, 128, device="cuda"), torch.randn(64, 4, device="cuda")
torch.testing.assert_close(
    causal_conv1d_fn(signal, weights), causal_conv1d_ref(signal, weights), rtol=1e-3, atol=1e-3
)
