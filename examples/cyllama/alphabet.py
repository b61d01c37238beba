"""Has cyllama generate tokens with a tiny model whose weights make it recite the alphabet.

It needs the `gguf` package, and downloads nothing.
"""

import string
import sys

import cyllama
import gguf
import numpy as np

MODEL, WIDTH = "alphabet.gguf", 64
PIECES = ["<unk>", "<s>", "</s>", "<0x0A>", "▁", *string.ascii_lowercase]

# Each token has an axis of its own, and the output maps that axis to the next token.
# The one layer adds a little noise, so a device that computes nonsense loses its place.
axes = np.eye(len(PIECES), WIDTH, dtype=np.float32)
tensors = {"token_embd": axes, "output": np.roll(axes, 1, axis=0)}
for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
    tensors[name] = np.ones(WIDTH, np.float32)
noise = np.random.default_rng(0)
for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
    tensors[f"blk.0.{name}"] = noise.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH

model = gguf.GGUFWriter(MODEL, "llama")
sizes = {"context_length": 512, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
for key, size in (sizes | {"block_count": 1, "attention.head_count": 1}).items():
    model.add_uint32(f"llama.{key}", size)
model.add_layer_norm_rms_eps(1e-5)
model.add_tokenizer_model("llama")
model.add_token_list(PIECES)
for name, tensor in tensors.items():
    model.add_tensor(f"{name}.weight", tensor)
model.write_header_to_file()
model.write_kv_data_to_file()
model.write_tensors_to_file()
model.close()

settings = cyllama.GenerationConfig(max_tokens=16, temperature=0.0, n_gpu_layers=-1)
text = str(cyllama.complete("a", MODEL, settings))
print(text)
sys.exit(text != string.ascii_lowercase[1:17])
