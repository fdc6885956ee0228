"""Fetch the files that SGLang and vLLM read of a model: download_model.py NAME DIR"""

import sys

from huggingface_hub import hf_hub_download

FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
]

if __name__ == "__main__":
    # By name, because some mirrors of the hub serve files but cannot list them.
    for file in FILES:
        hf_hub_download(sys.argv[1], file, local_dir=sys.argv[2])
