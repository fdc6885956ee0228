"""Fetch the files that SGLang reads of a model: download_model.py NAME DIR"""

import sys

from huggingface_hub import snapshot_download

FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer*",
    "special_tokens_map.json",
]

if __name__ == "__main__":
    snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=FILES)
