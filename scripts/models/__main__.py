"""Write test models into a folder: python -m models DIR NAME..."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download

from . import extras, smol, tiny

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
WRITERS: dict[str, Callable[[Path, Path], None]] = {
    "smol": smol.write,
    "dense": partial(tiny.write, arch="llama"),
    "hybrid": partial(tiny.write, arch="qwen35"),
    "window": partial(tiny.write, arch="gemma3"),
    "vision": extras.write_projector,
    "lora": extras.write_adapter,
}


def main() -> None:
    folder, names = Path(sys.argv[1]), sys.argv[2:]
    source = folder / "smol-hf"
    weights = ["model.safetensors"] if "smol" in names else []
    print(f"Downloading {SOURCE} ({'270 MB' if weights else 'its tokenizer'})", flush=True)
    # By name, because some mirrors of the hub serve files but cannot list them.
    for file in ["config.json", "tokenizer.json", *weights]:
        hf_hub_download(SOURCE, file, local_dir=source)
    for name in names:
        print(f"Writing {name}.gguf", flush=True)
        # Only a whole model gets the name that marks it as done.
        unfinished = folder / f"{name}.unfinished"
        WRITERS[name](unfinished, source)
        unfinished.replace(folder / f"{name}.gguf")


if __name__ == "__main__":
    main()
