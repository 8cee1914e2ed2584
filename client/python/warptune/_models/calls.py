"""Runs a model's forward pass on the meta device, to see how often each layer is called, and on what."""

import collections
import dataclasses
import functools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

TOKENS = 13
"""The length of the input. It is prime, so that a layer is unlikely to get this many rows for another reason."""

_LARGEST_REAL_TENSOR = 1 << 20


@dataclasses.dataclass
class LayerCall:
    input: torch.Tensor
    output_shape: tuple[int, ...]
    experts_per_token: int = 0


def is_experts(module: torch.nn.Module) -> bool:
    """Whether it holds a block's experts in transformers' common form: one 3-D weight for up, and one for down."""
    return all(hasattr(module, name) for name in ("has_gate", "has_bias", "is_transposed", "down_proj"))


def _signature(value: Any) -> Any:
    return (value.shape, value.stride(), value.dtype) if isinstance(value, torch.Tensor) else (type(value), value)


class _ShapesOnly(TorchDispatchMode):
    """Lets code that reads a small tensor's values see zeros, and remembers the shapes that operations gave."""

    def __init__(self) -> None:
        super().__init__()
        self._outputs: dict[Any, Any] = {}

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        if operation.is_view or not tensors or not all(tensor.is_meta for tensor in tensors):
            return self._run(operation, args, kwargs, tensors)
        # Blocks repeat, and PyTorch takes far longer to work out a shape than to look one up.
        key = (operation, *kwargs, *map(_signature, leaves))
        if key in self._outputs:
            shape, strides, dtype = self._outputs[key]
            return torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        output = self._run(operation, args, kwargs, tensors)
        if isinstance(output, torch.Tensor) and output.is_meta and not operation._schema.is_mutable:
            self._outputs[key] = _signature(output)
        return output

    def _run(self, operation: Any, args: Any, kwargs: Any, tensors: list[torch.Tensor]) -> Any:
        try:
            return operation(*args, **kwargs)
        except RuntimeError:
            if any(tensor.numel() > _LARGEST_REAL_TENSOR for tensor in tensors):
                raise
        args, kwargs = tree_map_only(
            torch.Tensor, lambda each: torch.zeros_like(each, device="cpu") if each.is_meta else each, (args, kwargs)
        )
        output = operation(*args, **kwargs)
        return output if "device" in kwargs else tree_map_only(torch.Tensor, lambda each: each.to("meta"), output)


def trace_calls(model: Any, modules: list[torch.nn.Module]) -> dict[torch.nn.Module, list[LayerCall]] | None:
    """The calls of `modules` in one pass over TOKENS tokens of text. None if the model cannot be run so."""
    calls: dict[torch.nn.Module, list[LayerCall]] = collections.defaultdict(list)

    def note(module: torch.nn.Module, args: Any, output: Any) -> None:
        if args and isinstance(args[0], torch.Tensor):
            calls[module].append(LayerCall(args[0], tuple(getattr(output, "shape", ()))))

    def run_experts(module: torch.nn.Module, hidden_states: Any, top_k_index: Any, *_: Any, **__: Any) -> Any:
        calls[module].append(LayerCall(hidden_states, hidden_states.shape, top_k_index.shape[-1]))
        return torch.empty_like(hidden_states)

    for module in modules:
        if is_experts(module):
            module.forward = functools.partial(run_experts, module)
        else:
            module.register_forward_hook(note)
    torch.distributions.Distribution.set_default_validate_args(False)  # Its checks would see zeros.
    try:
        with torch.no_grad(), torch.device("meta"), _ShapesOnly():
            model(input_ids=torch.zeros(1, TOKENS, dtype=torch.long), use_cache=False)
    except Exception:  # It needs other inputs, or real values.
        return None
    return calls
