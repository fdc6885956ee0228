"""The GGUF test models. All three share SmolLM2's tokenizer and one chat template."""
