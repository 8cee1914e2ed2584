"""Runs transformers' layers of experts. Importing this registers `experts_implementation="warptune"`."""

from typing import Any

import torch
from transformers.integrations import moe as of_transformers

from .._layers import is_under_autocast
from .._operations.experts import grouped_linear, moe
from .gates import Gate, gate_of
from .mixture import through_experts

# torch.compile cannot follow gate_of, and the usual gates do not need it.
_FUNCTION_OF_CLASS = {"SiLU": "silu", "SiLUActivation": "silu", "GELUActivation": "gelu", "GELUTanh": "gelu_tanh"}


def _fused_gate(module: Any) -> Gate | None:
    if module.is_transposed or not module.has_gate:  # Interleaved, such weights would have no contiguous axis.
        return None
    is_default = type(module)._apply_gate is of_transformers._default_apply_gate
    if is_default and (function := _FUNCTION_OF_CLASS.get(type(module.act_fn).__name__)):
        return Gate(f"{function}(gate) * up", False)
    return None if torch.compiler.is_compiling() else gate_of(module)


def forward(module: Any, hidden_states: Any, top_k_index: Any, top_k_weights: Any) -> Any:
    name, device = "gate_up_proj" if module.has_gate else "up_proj", hidden_states.device.type
    up, down = getattr(module, name), module.down_proj
    up_bias, down_bias = (getattr(module, f"{name}_bias"), module.down_proj_bias) if module.has_bias else (None, None)
    if is_under_autocast(hidden_states):
        up, down = up.to(torch.get_autocast_dtype(device)), down.to(torch.get_autocast_dtype(device))
    x, weights = hidden_states.to(up.dtype), top_k_weights.float()
    if gate := _fused_gate(module):
        options: dict[str, Any] = {"gate_up_bias": up_bias, "down_bias": down_bias, "interleaved": gate.is_interleaved}
        return moe(x, up, down, top_k_index, weights, gate.activation, **options).to(hidden_states.dtype)
    if module.is_transposed:
        up, down = up.mT, down.mT

    def activated(rows: Any, ends: Any, shares: Any) -> Any:
        values = (module._apply_gate if module.has_gate else module.act_fn)(grouped_linear(rows, up, ends, up_bias))
        return (values * shares[:, None]).to(rows.dtype)

    return through_experts(x, top_k_index, weights, activated, down, down_bias, None).to(hidden_states.dtype)


of_transformers.ALL_EXPERTS_FUNCTIONS.register("warptune", forward)
