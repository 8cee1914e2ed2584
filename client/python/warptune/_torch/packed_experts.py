"""A layer of experts with packed weights, and how checkpoints store those."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from .._errors import InvalidArgumentError
from .._layers import is_under_autocast
from .._operations.experts import halves_of, moe
from .._operations.packed import Activations
from .._packed.weight import PackedWeight
from .gates import Gate
from .packed_linear import PackedLinear

Tensors = Mapping[str, Any]

_STORED_NAMES = ("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")


class PackedExperts(nn.Module):
    """Stands in for a transformers module of experts. Its three `PackedLinear` only hold the weights.

    Until `hold` is called, a buffer of about their size shows transformers how much memory they need, and on which GPU.
    """

    def __init__(self, plain: Any, gate: Gate, stored_bytes: int) -> None:
        super().__init__()
        self.activation, self.is_interleaved = gate
        self.register_buffer("room", torch.empty(stored_bytes, dtype=torch.uint8), persistent=False)
        for name in "gate_up_proj_bias", "down_proj_bias":
            self.register_parameter(name, getattr(plain, name) if plain.has_bias else None)
        self._is_hf_initialized = True

    def hold(self, weights: Sequence[PackedWeight], activations: Activations) -> None:
        self.gate, self.up, self.down = (PackedLinear(each) for each in weights)
        self.activations = activations
        if self.gate_up_proj_bias is not None:
            self.gate_up_proj_bias.data = torch.cat(halves_of(self.gate_up_proj_bias.data, self.is_interleaved), 1)

    def forward(self, hidden_states: Any, top_k_index: Any, top_k_weights: Any) -> Any:
        device = hidden_states.device.type
        x = hidden_states.to(torch.get_autocast_dtype(device)) if is_under_autocast(hidden_states) else hidden_states
        gate_up, down = (self.gate.packed(), self.up.packed()), self.down.packed()
        biases = {"gate_up_bias": self.gate_up_proj_bias, "down_bias": self.down_proj_bias}
        y = moe(x, gate_up, down, top_k_index, top_k_weights.float(), self.activation, self.activations, **biases)
        return y.to(hidden_states.dtype)


def stored_projections(
    path: str, count: int, is_interleaved: bool, stored: Mapping[str, Tensors]
) -> list[Callable[[Callable[[str, str], Any]], dict[str, Any]]]:
    """For gate, up and down, a function that gathers its tensors with a leading axis of experts.

    Args:
        path: That of the module of experts.
        count: How many it has.
        is_interleaved: As in its `Gate`.
        stored: The checkpoint's tensors, by module and name. Each function takes one that reads such a tensor.
    """
    if "gate_up_proj_blocks" in stored.get(path, {}):  # As in gpt-oss.
        names = "blocks", "scales"

        def half(which: int) -> Any:
            return lambda read: {n: halves_of(read(path, f"gate_up_proj_{n}"), is_interleaved)[which] for n in names}

        return [half(0), half(1), lambda read: {name: read(path, f"down_proj_{name}") for name in names}]

    def stacked(part: str) -> Any:
        modules = [f"{path}.{expert}.{part}" for expert in range(count)]
        for module in modules:
            if stored.get(module, {}).keys() != stored[modules[0]].keys():
                raise InvalidArgumentError(f"{module} is not stored as {modules[0]} is; quantize all experts alike")
        return lambda read: {name: torch.stack([read(each, name) for each in modules]) for name in stored[modules[0]]}

    for parts in _STORED_NAMES:
        if all(f"{path}.0.{part}" in stored for part in parts):
            return [*map(stacked, parts)]
    raise InvalidArgumentError(f"{path} is stored quantized, in a layout of experts that cannot be packed")
