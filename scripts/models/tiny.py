"""Models with random weights, so small that agent-sized prompts take seconds.

dense   full attention: the cache can be cut back to any token.
hybrid  the Qwen 3.5/3.6 architecture: it can go back only to a checkpoint.
window  the Gemma 3 architecture: one layer sees only the last 512 tokens.
"""

import json
from pathlib import Path

import numpy as np

from .gguf_file import finish, shape, start

WIDTH, HEAD, FEED, CONTEXT = 64, 32, 128, 262_144


def write(path: Path, source: Path, arch: str) -> None:
    hybrid, window = arch == "qwen35", arch == "gemma3"
    out, vocab = start(path, arch, source, CONTEXT)
    shape(out, 2 if hybrid or window else 1, WIDTH, FEED, 1, 1)
    out.add_key_length(HEAD)
    out.add_value_length(HEAD)
    out.add_rope_dimension_count(HEAD)
    random = np.random.default_rng(0)

    def noise(name: str, *dims: int) -> None:
        out.add_tensor(name, (random.standard_normal(dims) / dims[-1] ** 0.5).astype(np.float32))

    def ones(name: str, size: int, scale: float = 1.0) -> None:
        out.add_tensor(name, np.full(size, scale, np.float32))

    def feed_forward(layer: int) -> None:
        ones(f"blk.{layer}.attn_norm.weight", WIDTH)
        ones(f"blk.{layer}.{'post_attention_norm' if hybrid else 'ffn_norm'}.weight", WIDTH)
        noise(f"blk.{layer}.ffn_gate.weight", FEED, WIDTH)
        noise(f"blk.{layer}.ffn_up.weight", FEED, WIDTH)
        noise(f"blk.{layer}.ffn_down.weight", WIDTH, FEED)

    embedding = (random.standard_normal((vocab, WIDTH)) / WIDTH**0.5).astype(np.float32)
    embedding[:, 0] = 0.25  # A constant input, which gives the recurrent write gate a bias.
    out.add_tensor("token_embd.weight", embedding)
    ones("output_norm.weight", WIDTH)
    # Only plain ASCII words get a positive logit, so greedy output is valid text.
    spec = json.loads((source / "tokenizer.json").read_text("utf-8"))["model"]["vocab"]
    words = [
        i
        for text, i in spec.items()
        if text[0] == "Ġ" and text[1:].isascii() and text[1:].isalpha()
    ]
    head = np.zeros((vocab, WIDTH), np.float32)
    head[words] = random.standard_normal((len(words), WIDTH))
    out.add_tensor("output.weight", head)

    if hybrid:
        out.add_rope_dimension_sections([6, 5, 5, 0])
        out.add_ssm_conv_kernel(4)
        out.add_ssm_state_size(HEAD)
        out.add_ssm_group_count(1)
        out.add_ssm_time_step_rank(1)
        out.add_ssm_inner_size(HEAD)
        out.add_uint32(f"{arch}.full_attention_interval", 2)
        feed_forward(0)
        noise("blk.0.attn_qkv.weight", 3 * HEAD, WIDTH)
        noise("blk.0.attn_gate.weight", HEAD, WIDTH)
        noise("blk.0.ssm_conv1d.weight", 3 * HEAD, 4)
        ones("blk.0.ssm_dt.bias", 1)
        # Slow decay and weak writes: a wrong state still shows thousands of tokens later.
        ones("blk.0.ssm_a", 1, -1e-5)
        out.add_tensor("blk.0.ssm_beta.weight", -3 * np.eye(1, WIDTH, dtype=np.float32))
        noise("blk.0.ssm_alpha.weight", 1, WIDTH)
        ones("blk.0.ssm_norm.weight", HEAD)
        noise("blk.0.ssm_out.weight", WIDTH, HEAD)
    if window:
        out.add_sliding_window(512)
        out.add_uint32(f"{arch}.attention.sliding_window_pattern", 2)
    for layer in [0, 1] if window else [int(hybrid)]:
        feed_forward(layer)
        noise(f"blk.{layer}.attn_q.weight", HEAD * (2 if hybrid else 1), WIDTH)
        noise(f"blk.{layer}.attn_k.weight", HEAD, WIDTH)
        noise(f"blk.{layer}.attn_v.weight", HEAD, WIDTH)
        noise(f"blk.{layer}.attn_output.weight", WIDTH, HEAD)
        if hybrid or window:
            ones(f"blk.{layer}.attn_q_norm.weight", HEAD)
            ones(f"blk.{layer}.attn_k_norm.weight", HEAD)
        if window:
            ones(f"blk.{layer}.post_attention_norm.weight", WIDTH)
            ones(f"blk.{layer}.post_ffw_norm.weight", WIDTH)
    finish(out)
