"""SmolLM2-135M-Instruct with its trained weights: real answers, real prefill cost."""

import json
import struct
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from .gguf_file import finish, shape, start


def write(path: Path, source: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    kv_heads = config["num_key_value_heads"]
    out, _ = start(path, "llama", source, config["max_position_embeddings"])
    shape(out, layers, config["hidden_size"], config["intermediate_size"], heads, kv_heads)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, data in read_bf16(source / "model.safetensors").items():
        count = heads if "q_proj" in name else kv_heads if "k_proj" in name else 0
        if count:  # GGUF interleaves the two rotary halves of each head.
            data = data.reshape(count, 2, -1, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        target = names.get_name(name, try_suffixes=(".weight",))
        if target is None:
            raise ValueError(f"GGUF has no name for the tensor {name}")
        if data.ndim == 2:
            out.add_tensor(target, gguf.quantize(data, q8), raw_dtype=q8)
        else:
            out.add_tensor(target, data)
    finish(out)


def read_bf16(path: Path) -> dict[str, NDArray[np.float32]]:
    raw = path.read_bytes()
    (size,) = struct.unpack("<Q", raw[:8])
    tensors = {}
    for name, entry in json.loads(raw[8 : 8 + size]).items():
        if name != "__metadata__":
            begin, end = (8 + size + offset for offset in entry["data_offsets"])
            bits = np.frombuffer(raw[begin:end], np.uint16).astype(np.uint32) << 16
            tensors[name] = bits.view(np.float32).reshape(entry["shape"])
    return tensors
