"""How much of what an agent goes on to use survives a fold: `scripts/needed`."""
