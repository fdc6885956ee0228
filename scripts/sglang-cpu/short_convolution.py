"""Plain PyTorch in place of SGLang's short convolution, of which it has only GPU kernels.

It covers what the hybrid model LFM2 asks for: no bias and no activation.
"""

from importlib import import_module
from typing import Any

torch = import_module("torch")
Tensor = Any


def convolve(inputs: Tensor, weight: Tensor, state: Tensor) -> Tensor:
    """`inputs` is channels by tokens. `state` holds those before them, and is moved on."""
    whole = torch.cat([state.to(inputs.dtype), inputs], dim=1)
    state.copy_(whole[:, -state.shape[1] :])
    return torch.nn.functional.conv1d(whole, weight.unsqueeze(1), groups=len(weight))


def causal_conv1d_fn(inputs: Tensor, weight: Tensor, bias: None, **batch: Tensor) -> Tensor:
    pieces = inputs.split(batch["query_start_loc"].diff().tolist(), dim=1)
    states = [batch["conv_states"][slot] for slot in batch["cache_indices"].tolist()]
    for state, goes_on in zip(states, batch["has_initial_state"].tolist(), strict=True):
        if not goes_on:
            state.zero_()
    outputs = [convolve(piece, weight, state) for piece, state in zip(pieces, states, strict=True)]
    return torch.cat(outputs, dim=1)


def causal_conv1d_update(
    inputs: Tensor, states: Tensor, weight: Tensor, bias: None, **batch: Tensor
) -> Tensor:
    rows = zip(inputs, batch["conv_state_indices"].tolist(), strict=True)
    return torch.stack([convolve(row[:, None], weight, states[slot])[:, 0] for row, slot in rows])
