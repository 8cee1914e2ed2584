"""Runs a PyTorch model's matrix products and convolutions on tuned kernels. Importing it registers the backend.

model = torch.compile(model, backend="warptune")  # Or, with no compiler: warptune.torch.accelerate(model)
print(warptune.torch.report())
"""

import functools
from typing import Any, TypeVar

import torch
from torch import nn
from torch._dynamo.backends import registry

from ._dispatch import CALLS, observers
from ._launch import Launch
from ._layers import ROUTED, is_fusable, is_routable, layer_operation, math_of, parameters_of, runs_of
from ._torch.backend import compile_graph
from ._torch.custom_ops import is_in_transform, run_as_custom_op
from ._torch.eager import run_eagerly
from ._torch.preload import run_preloaded
from ._torch.report import Report, Row, report

__all__ = ["Report", "Row", "accelerate", "report", "routes"]

if "warptune" not in registry._COMPILER_FNS:  # The package's entry point may have registered it.
    registry.register_backend(compile_graph, "warptune")

Model = TypeVar("Model", bound=nn.Module)

_is_capturing = torch.cuda.is_current_stream_capturing
_cached_operation = functools.lru_cache(maxsize=1 << 12)(layer_operation)


def _run(layer: Any, x: Any, weight: Any, bias: Any, epilogue: str | None) -> Any:
    """The layer's output, or None if the call is left to PyTorch."""
    if isinstance(layer, nn.Linear):
        kind, settings = "linear", None
    else:
        kind, settings = "conv", (layer.stride, layer.padding, layer.dilation, layer.groups)
    tensors = (x, weight) if bias is None else (x, weight, bias)
    if not torch.compiler.is_dynamo_compiling():
        math = math_of(kind, x.dtype)
        operation = _cached_operation(kind, settings, math, bias is not None, epilogue, layer._warptune_when)
        if layer._warptune_preloads and type(x) is torch.Tensor and x.is_cuda and _is_capturing():
            return run_preloaded(operation, tensors)
        return run_eagerly(operation, tensors, (), None)
    if type(x) is not torch.Tensor or type(weight) not in (torch.Tensor, nn.Parameter) or is_in_transform():
        return None
    # The op reads PyTorch's precision each time it runs.
    operation = layer_operation(kind, settings, None, bias is not None, epilogue, layer._warptune_when)
    return run_as_custom_op(operation, tensors, (), None)


class _Layer(nn.Module):
    def forward(self, input: Any) -> Any:
        weight, bias = parameters_of(self)
        output = _run(self, input, weight, bias, None) if is_routable(self, input, weight, bias) else None
        return super().forward(input) if output is None else output


class Linear(_Layer, nn.Linear):
    """An accelerated `torch.nn.Linear`."""


class Conv1d(_Layer, nn.Conv1d):
    """An accelerated `torch.nn.Conv1d`."""


class Conv2d(_Layer, nn.Conv2d):
    """An accelerated `torch.nn.Conv2d`."""


class Conv3d(_Layer, nn.Conv3d):
    """An accelerated `torch.nn.Conv3d`."""


class Sequential(nn.Sequential):
    """A `torch.nn.Sequential` in which a layer and the activation after it are one kernel."""

    def forward(self, input: Any) -> Any:
        if observers:
            return super().forward(input)
        for members, epilogue in runs_of(self):
            output = None
            if epilogue is not None and isinstance(members[0], _Layer) and is_fusable(members[0], input):
                weight, bias = parameters_of(members[0])
                output = _run(members[0], input, weight, bias, epilogue)
            if output is not None:
                input = output
                continue
            for member in members:
                input = member(input)
        return input


_ACCELERATED = {nn.Linear: Linear, nn.Conv1d: Conv1d, nn.Conv2d: Conv2d, nn.Conv3d: Conv3d}
ROUTED.update({ours: theirs for theirs, ours in _ACCELERATED.items()})


def accelerate(model: Model, *, untuned: bool = False, preload: bool = True) -> Model:
    """Routes a model's linear and convolution layers through warptune, in place, and returns the model.

    Its parameters, hooks and `state_dict` stay as they are. Each call whose problem has been tuned for this GPU runs
    the winner, and any other is left to PyTorch: `routes` tells which. In inference, an activation that follows a
    layer in a `Sequential` is fused into it.

    Args:
        model: Any module. Subclasses of the layers are left alone.
        untuned: Also route problems that have not been tuned. They may run slower than in PyTorch.
        preload: In a CUDA graph, read a linear layer's weights into L2 while the kernels before it run.
    """
    for module in model.modules():
        if type(module) in ROUTED:
            module.__class__ = _ACCELERATED[ROUTED[type(module)]]
            module._warptune_when = "possible" if untuned else "tuned"
            module._warptune_preloads = preload
        elif type(module) is nn.Sequential and any(type(member) in ROUTED for member in module):
            module.__class__ = Sequential
    return model


def routes() -> dict[str, Launch | None]:
    """The problems that have been looked up since the last refresh: each one's launch, or None if PyTorch runs it."""
    return {call.line: call.launch for call in list(CALLS.values()) if call.line and (call.launch or call.declined)}
