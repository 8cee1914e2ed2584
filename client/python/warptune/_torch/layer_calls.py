"""One call of an accelerated layer: its casts under autocast, its launch, and its backward pass."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from .._arrays.layout import layout_of
from .._dispatch import CALLS, Call, tuning_budgets
from .._layers import PLAIN, in_pytorch, is_routable, is_under_autocast, layer_operation, math_of
from .._operation import KINDS, GradientRequest, Operation
from .custom_ops import in_layout_of_output, is_in_transform, run_as_custom_op
from .eager import run_eagerly
from .shortcuts import Probe, is_in_function_mode, remember

_is_capturing = torch.cuda.is_current_stream_capturing
_is_any_autocast_enabled = torch._C._is_any_autocast_enabled
_is_grad_enabled = torch.is_grad_enabled
_set_grad_enabled = torch._C._set_grad_enabled
_tuning_blocks = tuning_budgets.__len__
_cached_operation = functools.lru_cache(maxsize=1 << 12)(layer_operation)
# An older PyTorch does not tell whether there are such hooks, so they are assumed.
_saved_tensor_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: True)


def run_layer(layer: Any, kind: str, x: Any, weight: Any, bias: Any, epilogue: str | None) -> Any:
    """The layer's output, or None if the call is left to PyTorch."""
    tensors = (x, weight) if bias is None else (x, weight, bias)
    if type(x) not in PLAIN or x.is_nested:
        return None
    if torch.compiler.is_dynamo_compiling():
        return _run_traced(layer, kind, tensors, epilogue)
    if any(type(tensor) not in PLAIN for tensor in tensors) or layer._warptune_when is None or is_in_function_mode():
        return None
    is_cast = _is_any_autocast_enabled() and is_under_autocast(x)
    if not is_routable(layer, x, weight, bias, is_cast) or (is_cast and not all(map(_is_ordinary, tensors))):
        return None
    output, repeatable = _run_plain(layer, kind, tensors, epilogue, is_cast)
    if repeatable:
        remember(layer, kind, epilogue, tensors, _probes_of(kind, tensors, is_cast), repeatable)
    return output


def _probes_of(kind: str, tensors: Sequence[Any], is_cast: bool) -> list[Probe]:
    """What decides a call besides its layer and its tensors. Each is run for every call, so there are few."""
    x = tensors[0]
    probes: list[Probe] = [(_is_grad_enabled, ()), (_is_any_autocast_enabled, ())]
    if is_cast:
        probes.append((torch.get_autocast_dtype, (x.device.type,)))
    elif x.dtype == torch.float32:
        probes.append((math_of, (kind, x.dtype)))
    if _needs_gradient(tensors):
        probes += [(_tuning_blocks, ()), (_saved_tensor_hooks, (False,))]
        probes += [(torch._C._cuda_isCurrentStreamCapturing, ())] if x.is_cuda else []
    return probes


def _needs_gradient(tensors: Sequence[Any]) -> bool:
    return bool(_is_grad_enabled()) and any(tensor.requires_grad for tensor in tensors)


def _takes_short_kernels(x: Any) -> bool:
    """With gradients, the host keeps up with short kernels only while they are tuned or captured."""
    return bool(tuning_budgets) or (x.is_cuda and _is_capturing())


def _run_traced(layer: Any, kind: str, tensors: Sequence[Any], epilogue: str | None) -> Any:
    x, weight, bias = (*tensors, None)[:3]
    if type(weight) not in PLAIN or layer._warptune_when is None:
        return None
    if is_under_autocast(x) or not is_routable(layer, x, weight, bias) or is_in_transform():
        return None
    # The op reads PyTorch's precision each time it runs.
    settings = _settings_of(layer) if kind == "conv" else None
    operation = layer_operation(kind, settings, None, bias is not None, epilogue, layer._warptune_when)
    return run_as_custom_op(operation, tensors, (), None)


def _run_plain(
    layer: Any, kind: str, tensors: Sequence[Any], epilogue: str | None, is_cast: bool
) -> tuple[Any, Call | None]:
    """The output or None, and the call if a shortcut can repeat it."""
    x, when, settings = tensors[0], layer._warptune_when, _settings_of(layer) if kind == "conv" else None
    needs_gradient = _needs_gradient(tensors)
    if needs_gradient and torch.is_inference_mode_enabled():  # `enable_grad` does not bring autograd back there.
        return None, None
    if needs_gradient and when == "tuned" and not _takes_short_kernels(x):
        when = "long"
    # A checkpoint runs the layer twice, and matches what the two runs save by position. PyTorch saves other tensors
    # than we do, and which of us runs the product may change in between. So then we save them in either case.
    must_save = needs_gradient and _saved_tensor_hooks(False) is not None and _is_ordinary(x)

    declined = None
    if is_cast:
        # PyTorch makes casts of its own, so a call that is left to it is recognized before ours are made.
        dtype = torch.get_autocast_dtype(x.device.type)
        declined = kind, settings, when, dtype, *map(_key_of, tensors)
        if not must_save and (known := CALLS.get(declined)):
            return None, known
        tensors = tuple([_cast(tensor, dtype) for tensor in tensors])
    operation = _cached_operation(kind, settings, math_of(kind, tensors[0].dtype), len(tensors) > 2, epilogue, when)
    made: list[Call] = []
    if needs_gradient:
        _set_grad_enabled(False)
    try:
        output = run_eagerly(operation, tensors, (), None, made)
        if output is None and declined and not torch._C._len_torch_dispatch_stack():
            CALLS[declined] = Call("", None, "its casts are left to PyTorch too")
        if output is None and must_save:
            output = in_pytorch(operation, tensors).detach()  # A view could not be changed in place.
    finally:
        if needs_gradient:
            _set_grad_enabled(True)
    if output is not None and needs_gradient:
        return _WithGradients.apply((kind, settings, layer._warptune_when, output), *tensors), None
    return output, made[0] if made and (output is None or not is_cast) else None


def _settings_of(layer: Any) -> tuple[Any, ...]:
    """A program may have set them to lists."""
    settings = stride, padding, dilation, _ = layer.stride, layer.padding, layer.dilation, layer.groups
    if type(stride) is list or type(padding) is list or type(dilation) is list:
        return tuple([tuple(each) if type(each) is list else each for each in settings])
    return settings


def _is_ordinary(x: Any) -> bool:
    return x.layout == torch.strided and not (x.is_nested or is_in_transform() or torch._C._is_tracing())


def _key_of(tensor: Any) -> Any:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset() % 8, tensor.get_device()


def _cast(tensor: Any, dtype: Any) -> Any:
    if type(tensor) is nn.Parameter and tensor.dtype != dtype:
        # Autocast casts a parameter once for its whole block. On a GPU, this einsum gives a view of that copy.
        tensor = torch.einsum("...->...", tensor)
    return tensor.to(dtype)


class _WithGradients(torch.autograd.Function):  # type: ignore[misc]
    """Enters a layer's finished output in autograd's graph. The operations' custom ops cost several times as much."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], x: Any, weight: Any, bias: Any = None) -> Any:
        *ctx.call, output = call
        ctx.strides, ctx.layouts = output.stride(), (layout_of(x), layout_of(weight))
        ctx.save_for_backward(x if weight.requires_grad else None, weight if x.requires_grad else None)
        return output

    @staticmethod
    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        (kind, settings, when), operands, needs = ctx.call, ctx.saved_tensors, ctx.needs_input_grad[1:]
        grad, math = in_layout_of_output(grad, ctx.strides), math_of(kind, grad.dtype)
        forward, gradient = _cached_operation(kind, settings, math, False, None, when), KINDS[kind].gradient
        assert gradient

        def multiply(kind: str, settings: Any, tensors: Sequence[Any]) -> Any:
            operation = Operation(kind, settings, math=math, when=when)
            result = run_eagerly(operation, tensors, (), None)
            if result is not None:
                return result
            with torch._C._DisableAutocast():
                return in_pytorch(operation, tensors)

        found = [
            gradient(GradientRequest(forward, own, ctx.layouts[own], {1 - own: operands[1 - own]}, grad, multiply))
            if needs[own]
            else None
            for own in (0, 1)
        ]
        if len(needs) > 2:
            summed = [0, *range(2, grad.dim())] if kind == "conv" else [*range(grad.dim() - 1)]
            found.append(None if not needs[2] else grad.sum(summed) if summed else grad)
        return None, *found
