"""What llama-server loads beside a tiny model, also with random weights."""

from pathlib import Path

import gguf
import numpy as np

from .gguf_file import finish
from .tiny import HEAD, WIDTH

SIDE, PATCH, RANK = 128, 2, 8


def write_projector(path: Path, _source: Path) -> None:
    """For --mmproj, with any of the tiny models. An image is 256 tokens."""
    out, random = gguf.GGUFWriter(path, "clip"), np.random.default_rng(0)
    out.add_string("clip.projector_type", "gemma3")
    out.add_bool("clip.has_vision_encoder", True)
    out.add_bool("clip.use_gelu", True)
    sizes = {
        "image_size": SIDE,
        "patch_size": PATCH,
        "embedding_length": HEAD,
        "feed_forward_length": WIDTH,
        "projection_dim": WIDTH,
        "block_count": 1,
        "attention.head_count": 1,
    }
    for key, value in sizes.items():
        out.add_uint32(f"clip.vision.{key}", value)
    out.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    out.add_array("clip.vision.image_mean", [0.5] * 3)
    out.add_array("clip.vision.image_std", [0.5] * 3)
    matrices: dict[str, tuple[int, ...]] = {
        "v.patch_embd": (HEAD, 3, PATCH, PATCH),
        "v.position_embd": ((SIDE // PATCH) ** 2, HEAD),
        "mm.input_projection": (HEAD, WIDTH),
        **{f"v.blk.0.attn_{part}": (HEAD, HEAD) for part in ("q", "k", "v", "out")},
        "v.blk.0.ffn_up": (WIDTH, HEAD),
        "v.blk.0.ffn_down": (HEAD, WIDTH),
    }
    for name, dims in matrices.items():
        weights = random.standard_normal(dims) / dims[-1] ** 0.5
        out.add_tensor(f"{name}.weight", weights.astype(np.float32))
    for name in ("v.blk.0.ln1", "v.blk.0.ln2", "mm.soft_emb_norm"):
        out.add_tensor(f"{name}.weight", np.ones(HEAD, np.float32))
    finish(out)


def write_adapter(path: Path, _source: Path) -> None:
    """For --lora, with the dense model. It changes the values that are cached."""
    out, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    out.add_type("adapter")
    out.add_string("adapter.type", "lora")
    out.add_float32("adapter.lora.alpha", RANK)
    for half, dims in (("a", (RANK, WIDTH)), ("b", (HEAD, RANK))):
        weights = random.standard_normal(dims).astype(np.float32) / 2
        out.add_tensor(f"blk.0.attn_v.weight.lora_{half}", weights)
    finish(out)
