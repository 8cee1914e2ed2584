"""The operations on PyTorch's tensors: custom ops, for autograd, tracers and transforms."""

import ast
import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _dispatch
from ._dtypes import LONG_NAMES
from ._errors import InvalidArgumentError
from ._forms import FORMS, Operation
from ._plans import new_output
from ._torch_gradients import gradients, layout_of
from ._torch_layers import in_pytorch

PLAIN = torch.Tensor, torch.nn.Parameter
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing


def run_watched(fields: tuple[Any, ...], tensors: Sequence[Any], scalars: Sequence[float], out: Any) -> Any:
    given = [*tensors] if out is None else [*tensors, out]
    is_dense = all(isinstance(t, torch.Tensor) and t.layout == torch.strided and not t.is_nested for t in given)
    is_transformed = _is_transformed() or forward_ad._current_level >= 0
    if Operation(*fields).when != "always":
        is_plain = is_dense and all(type(tensor) in PLAIN for tensor in given)
        if not is_plain or is_transformed or _is_traced() or _dispatch.call_for(fields, tensors, out)[0].declined:
            return None
    if not is_dense:
        raise InvalidArgumentError("every array must be a dense PyTorch tensor if the first is; convert the others")
    if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):
        raise InvalidArgumentError("warptune's operations have no forward-mode derivative; use reverse mode")
    return run_as_custom_op(fields, [tensor.resolve_neg() for tensor in tensors], scalars, out)


def run_as_custom_op(fields: tuple[Any, ...], tensors: Sequence[Any], scalars: Sequence[float], out: Any) -> Any:
    """torch.compile traces this."""
    dtype = fields[6] if out is None or fields[6] is not None else out.dtype
    if dtype is not None:
        dtype = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    if out is not None and torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (*tensors, out)):
        raise InvalidArgumentError("out= has no gradient, and a tensor requires one; leave it out, or use no_grad")
    # An elementwise result may take its shape from the output alone.
    like = [out] if out is not None and fields[0] == "elementwise" else []
    text = repr((fields[0], _constant(fields[1]), *fields[2:6], dtype, *fields[7:]))
    result = getattr(torch.ops.warptune, fields[0])(text, [*tensors, *like], [*scalars])
    if out is None:
        return result
    if result.shape != out.shape or result.dtype != out.dtype:
        raise InvalidArgumentError(f"out must have the shape {tuple(result.shape)} and the type {result.dtype}")
    return out.copy_(result)


def _constant(settings: Any) -> Any:
    """With plain integers for PyTorch's symbols and NumPy's integers."""
    if isinstance(settings, tuple):
        return tuple([_constant(value) for value in settings])
    return settings if settings is None or isinstance(settings, str) else operator.index(settings)


@functools.lru_cache(maxsize=1024)
def _operation(text: str) -> Operation:
    return Operation(*ast.literal_eval(text))


def _empty_result(text: str, tensors: list[Any], scalars: list[float]) -> Any:
    operation, layouts = _operation(text), [layout_of(tensor) for tensor in tensors]
    output = new_output(operation, FORMS[operation.kind](operation, layouts), layouts)
    return tensors[0].new_empty_strided(output.shape, output.strides, dtype=getattr(torch, LONG_NAMES[output.dtype]))


def _compute(text: str, tensors: list[Any], scalars: list[float]) -> Any:
    operation = _operation(text)
    if operation.kind == "elementwise" and len(tensors) > len(operation.tensors):
        return _dispatch.run(operation, tensors[:-1], scalars, _empty_result(text, tensors, scalars))
    result = _dispatch.run(operation, tensors, scalars, None)
    if result is not None:
        return result
    result, promised = in_pytorch(operation, tensors), _empty_result(text, tensors, scalars)
    return result if result.stride() == promised.stride() else promised.copy_(result)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.text, tensors, ctx.scalars = inputs
    ctx.strides = output.stride()
    ctx.save_for_backward(*tensors)


def _call(operation: Operation, tensors: Sequence[Any], scalars: Sequence[float]) -> Any:
    return run_as_custom_op(operation, tensors, scalars, None)


def _backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    # With the output's layout, the backward problems follow from the forward one, whatever comes after it.
    if grad.stride() != ctx.strides or grad.storage_offset() != 0:
        grad = grad.new_empty_strided(grad.shape, ctx.strides).copy_(grad)
    needs = ctx.needs_input_grad[1]
    found = gradients(_call, _operation(ctx.text), ctx.saved_tensors, ctx.scalars, grad, needs)
    return None, found, None if ctx.scalars else []


def _register(kind: str) -> None:
    schema = "(str operation, Tensor[] tensors, float[] scalars) -> Tensor"
    op = torch.library.custom_op(f"warptune::{kind}", _compute, mutates_args=(), schema=schema)
    op.register_fake(_empty_result)
    op.register_autograd(_backward, setup_context=_remember)


for _kind in FORMS:
    _register(_kind)
