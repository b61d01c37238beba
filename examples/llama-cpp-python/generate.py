"""Generates tokens from a tiny random model, on the CPU and with every layer on the device.

It passes if the two agree. With --cpu, it leaves out the device. It needs the `gguf` package, and
downloads nothing.
"""

import ctypes
import os
import re
import sys
import tempfile
from pathlib import Path

import gguf
import llama_cpp
import numpy as np

LAYERS, WIDTH, HEADS, HIDDEN, TOKENS = 2, 64, 2, 128, 16
# With this seed, the best token's score always leads the next by 0.08 or more. That is well above a
# GPU's half-precision error, so both devices must pick the same tokens.
SEED = 164
PIECES = [b"<unk>", b"<s>", b"</s>", *(f"<0x{byte:02X}>".encode() for byte in range(256))]


def write_model(path: Path) -> None:
    """Write a two-layer llama with seeded random weights."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(128)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(PIECES)
    writer.add_token_scores([0.0] * len(PIECES))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256)

    shapes = {"token_embd": (len(PIECES), WIDTH), "output": (len(PIECES), WIDTH)}
    norms = ["output_norm"]
    for layer in (f"blk.{number}" for number in range(LAYERS)):
        shapes |= {f"{layer}.attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}
        shapes |= {f"{layer}.ffn_{part}": (HIDDEN, WIDTH) for part in ("gate", "up")}
        shapes[f"{layer}.ffn_down"] = (WIDTH, HIDDEN)
        norms += [f"{layer}.attn_norm", f"{layer}.ffn_norm"]
    random = np.random.RandomState(SEED)
    for name, shape in shapes.items():
        scale = 1.0 if name == "token_embd" else shape[1] ** -0.5
        writer.add_tensor(f"{name}.weight", random.normal(0, scale, shape).astype(np.float32))
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def devices_in(log: str) -> set[str]:
    """Return the layers' devices. Until 2025, llama.cpp named only those of the layers' caches."""
    assigned = re.findall(r"layer +\d+ assigned to device (\w+)", log)
    caches = re.findall(r": +(\S.*) KV buffer size", log)
    return set(assigned or ["CPU" if name.endswith("_Host") else name for name in caches])


def generate(path: Path, gpu_layers: int) -> tuple[list[int], float, set[str]]:
    """Return the greedy tokens, the smallest lead of any of them, and the devices in use."""
    log: list[str] = []
    listener = llama_cpp.llama_log_callback(lambda _, text, __: log.append(text.decode("latin-1")))
    llama_cpp.llama_log_set(listener, ctypes.c_void_p())
    model = llama_cpp.Llama(
        str(path),
        n_gpu_layers=gpu_layers,
        n_ctx=128,
        logits_all=True,
        op_offload=gpu_layers != 0,
        offload_kqv=gpu_layers != 0,
    )
    tokens, lead, pending = [], np.inf, model.tokenize(b"gpuwheel")
    for _ in range(TOKENS):
        model.eval(pending)
        scores = model.scores[model.n_tokens - 1]
        second, best = np.argsort(scores)[-2:]
        lead = min(lead, scores[best] - scores[second])
        tokens += (pending := [int(best)])
    model.close()
    llama_cpp.llama_log_set(ctypes.cast(None, llama_cpp.llama_log_callback), ctypes.c_void_p())
    return tokens, float(lead), devices_in("".join(log))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tiny.gguf")
        write_model(path)
        expected, lead, devices = generate(path, gpu_layers=0)
        print(f"{', '.join(devices)}: {expected} (least lead {lead:.3f})")
        if os.environ.get("GPUWHEEL_BACKEND") == "cpu" or "--cpu" in sys.argv:
            return
        tokens, _, devices = generate(path, gpu_layers=-1)
        print(f"{', '.join(devices)}: {tokens}")
    if not devices or "CPU" in devices:
        sys.exit("The layers are not on a GPU device.")
    if tokens != expected:
        sys.exit("The device and the CPU generate different tokens.")


if __name__ == "__main__":
    main()
