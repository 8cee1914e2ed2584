"""PyTorch's layers as operations. `accelerate` and `capture` both ask here, so that they agree on the problems.

This is outside `warptune.torch`, whose import registers the custom ops, since a captured program must not change.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules import module as modules

from ._operation import Operation, When, new_operation
from ._stock_code import is_patched

PLAIN = torch.Tensor, nn.Parameter
_CASTABLE = torch.float16, torch.bfloat16, torch.float32
_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
FUSED_INTO = [nn.Linear, *_CONVOLUTIONS]
"""The classes of the layers that take an activation. Their subclasses may have another `forward`."""

_ACTIVATIONS = {nn.ReLU: "relu(acc)", nn.ReLU6: "clamp(acc, 0, 6)", nn.SiLU: "silu(acc)", nn.GELU: "gelu(acc)"}
_ACTIVATIONS |= {nn.Sigmoid: "sigmoid(acc)", nn.Tanh: "tanh(acc)"}
_IN_PYTORCH = {epilogue: kind().forward for kind, epilogue in _ACTIVATIONS.items()}
_IN_PYTORCH["gelu_tanh(acc)"] = nn.GELU("tanh").forward


if hasattr(torch._C, "_get_fp32_precision_getter"):
    _precision_of = torch._C._get_fp32_precision_getter
else:

    def _precision_of(backend: str, operation: str) -> str:
        allows = torch.backends.cudnn.allow_tf32 if operation == "conv" else torch.backends.cuda.matmul.allow_tf32
        return "tf32" if allows else "ieee"


_is_cudnn_enabled = torch._C._get_cudnn_enabled


def math_of(kind: str, dtype: Any) -> str | None:
    """The precision that PyTorch is now set to for this operation. Without cuDNN, it convolves by matrix products."""
    if dtype != torch.float32:
        return None
    is_cudnn = kind.startswith("conv") and _is_cudnn_enabled()
    return "tf32" if _precision_of("cuda", "conv" if is_cudnn else "matmul") == "tf32" else None


def layer_operation(
    kind: str, settings: Any, math: str | None, has_bias: bool, epilogue: str | None, when: When
) -> Operation:
    """The operation that stands for a call of PyTorch's."""
    return new_operation(kind, settings, epilogue, has_bias, ("bias",) if has_bias else (), math=math, when=when)


def parameters_of(layer: Any) -> tuple[Any, Any]:
    """The weight and the bias. Those that are plain parameters are read past `Module.__getattr__`, which is slow."""
    if not torch.compiler.is_dynamo_compiling():
        attributes, own = layer.__dict__, layer._parameters
        if "weight" in own and "bias" in own and "weight" not in attributes and "bias" not in attributes:
            return own["weight"], own["bias"]
    return layer.weight, layer.bias


def is_routable(layer: Any, x: Any, weight: Any, bias: Any, is_cast: bool = False) -> bool:
    """Whether warptune computes what the layer would. With `is_cast`, autocast gives its tensors one type first."""
    allowed = _CASTABLE if is_cast else (x.dtype,)
    if x.dtype not in allowed or weight.dtype not in allowed or (bias is not None and bias.dtype not in allowed):
        return False
    if not isinstance(layer, _CONVOLUTIONS):
        return x.dtype in _CASTABLE or x.dtype == torch.float64
    is_plain = layer.padding_mode == "zeros" and x.dim() == weight.dim()
    if layer.padding == "same":
        is_plain = is_plain and all(n % 2 == 1 for n in layer.kernel_size)
    # PyTorch lays out f64 results otherwise.
    return is_plain and x.dtype in _CASTABLE


def is_under_autocast(x: Any) -> bool:
    """PyTorch raises if it is asked about a device that has no autocast, such as "meta"."""
    device = x.device.type
    return device in ("cuda", "cpu") and bool(torch.is_autocast_enabled(device))


def is_fusable(layer: Any, x: Any) -> bool:
    """The backward pass of a fused activation would compute the product again, so only inference fuses."""
    tensors = x, *parameters_of(layer)
    if any(tensor is not None and type(tensor) not in PLAIN for tensor in tensors) or x is None:
        return False
    if is_under_autocast(x) or not is_routable(layer, *tensors):
        return False
    return not torch.is_grad_enabled() or not any(tensor is not None and tensor.requires_grad for tensor in tensors)


def _runs_stock_code(module: Any) -> bool:
    hooks = module._forward_hooks, module._forward_pre_hooks, modules._global_forward_hooks
    if any(hooks) or modules._global_forward_pre_hooks or is_patched(type(module).__name__):
        return False
    return "forward" not in module.__dict__ and "_conv_forward" not in module.__dict__


def _epilogue_of(module: Any) -> str | None:
    if type(module) is nn.GELU and module.approximate == "tanh":
        return "gelu_tanh(acc)"
    if type(module) is nn.ReLU6 and (module.min_val, module.max_val) != (0, 6):
        return None
    return _ACTIVATIONS.get(type(module))


def runs_of(sequence: Any) -> Iterator[tuple[Sequence[Any], str | None]]:
    """Cuts a Sequential into single modules, and layers with the activation that follows and its epilogue.

    Nothing but the activation sees such a layer's output. A folded batch norm may have left an Identity between them.
    """
    members, start = list(sequence), 0
    while start < len(members):
        end, epilogue = start + 1, None
        if type(members[start]) in FUSED_INTO:
            while end < len(members) and type(members[end]) is nn.Identity:
                end += 1
            epilogue = _epilogue_of(members[end]) if end < len(members) else None
            if epilogue and not all(_runs_stock_code(member) for member in members[start : end + 1]):
                epilogue = None
        end = start + 1 if epilogue is None else end + 1
        yield members[start:end], epilogue
        start = end


def linear_of_gpt2(x: Any, weight: Any, bias: Any) -> Any:
    """Calls what transformers' `Conv1D` calls, for the sake of function modes."""
    return torch.addmm(bias, x.reshape(-1, x.size(-1)), weight).view(*x.shape[:-1], weight.size(1))


def in_pytorch(operation: Operation, tensors: Sequence[Any]) -> Any:
    """Runs a layer's operation, or one of its backward pass, on PyTorch's kernels."""
    if operation.kind == "matmul":
        return functional.linear(tensors[0], tensors[1].T, tensors[2]) if operation.bias else torch.matmul(*tensors)
    if operation.kind == "linear":
        result = functional.linear(*tensors)
    elif operation.kind == "conv":
        convolve = getattr(functional, f"conv{tensors[0].dim() - 2}d")
        result = convolve(*tensors[:2], tensors[2] if operation.bias else None, **operation.settings._asdict())
    else:
        is_dgrad = operation.kind == "conv_dgrad"
        y, w, x = tensors if is_dgrad else (tensors[1], tensors[2], tensors[0])
        stride, padding, dilation, groups = operation.settings
        if isinstance(padding, str):
            padding = [(padding == "same") * step * (n - 1) // 2 for step, n in zip(dilation, w.shape[2:], strict=True)]
        wanted = is_dgrad, not is_dgrad, False
        found = torch.ops.aten.convolution_backward(
            y, x, w, None, stride, padding, dilation, False, [0], groups, wanted
        )
        return found[0 if is_dgrad else 1]
    return result if operation.expression is None else _IN_PYTORCH[operation.expression](result)
