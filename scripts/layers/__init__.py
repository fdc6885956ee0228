"""Checks that each module of src/ uses only what its layer allows."""
