"""The parts of a GGUF file that every test model has."""

import json
from pathlib import Path

import gguf

TEMPLATE = Path(__file__).parents[1] / "templates/chat-template.jinja"


def start(path: Path, arch: str, source: Path, context: int) -> tuple[gguf.GGUFWriter, int]:
    """Open a model file and write the tokenizer; returns the writer and the vocabulary size."""
    spec = json.loads((source / "tokenizer.json").read_text("utf-8"))
    vocab = spec["model"]["vocab"]
    special = {token["id"] for token in spec["added_tokens"]}
    kinds = gguf.TokenType
    out = gguf.GGUFWriter(path, arch)
    out.add_name(path.stem)
    out.add_context_length(context)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(sorted(vocab, key=vocab.get))
    out.add_token_types(
        [kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(vocab))]
    )
    out.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in spec["model"]["merges"]]
    )
    out.add_bos_token_id(1)
    out.add_eos_token_id(2)
    out.add_add_bos_token(False)
    out.add_chat_template(TEMPLATE.read_text("utf-8"))
    return out, len(vocab)


def shape(
    out: gguf.GGUFWriter, layers: int, width: int, feed: int, heads: int, kv_heads: int
) -> None:
    out.add_block_count(layers)
    out.add_embedding_length(width)
    out.add_feed_forward_length(feed)
    out.add_head_count(heads)
    out.add_head_count_kv(kv_heads)
    out.add_rope_freq_base(100_000.0)


def finish(out: gguf.GGUFWriter) -> None:
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
