"""Measurements on a real llama-server, bare and behind keepwarm: the yardstick and the demo."""
