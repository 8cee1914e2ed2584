"""The operations as PyTorch's custom ops, for autograd, tracers and transforms. Importing this registers them.

An op's first argument is the `repr` of its `Operation`, since a graph can hold a string and no other Python object.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _dispatch
from .._arrays.layout import layout_of
from .._dtypes import INTEGER_TYPES, plain_name
from .._errors import InvalidArgumentError
from .._gradients.backward import Backward
from .._gradients.variables import torch_dtype
from .._integers import LARGEST_EXACT
from .._layers import PLAIN, in_pytorch, math_of
from .._operation import KINDS, Operation, form_of, parse_operation, replaced
from .._plans import check_arguments, new_output

_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing
_is_batched_gradient = torch._C._functorch.is_legacy_batchedtensor
_cached_repr = functools.lru_cache(maxsize=1024)(repr)
_NO_FORWARD_MODE = "warptune's operations have no forward-mode derivative; use reverse mode, such as grad or jacrev"


def run_watched(operation: Operation, tensors: Sequence[Any], scalars: Sequence[float], out: Any) -> Any:
    """Runs an eager call that PyTorch must see. Returns None if the call is left to PyTorch."""
    given = [*tensors] if out is None else [*tensors, out]
    is_dense = all(isinstance(t, torch.Tensor) and t.layout == torch.strided and not t.is_nested for t in given)
    if operation.when != "always":
        is_plain = is_dense and all(type(tensor) in PLAIN for tensor in given)
        # A dispatch mode, such as a counter of flops, knows only PyTorch's own operations.
        is_watched = is_in_transform() or _is_traced() or torch._C._len_torch_dispatch_stack()
        is_plain = is_plain and not any(map(_is_batched_gradient, given))
        if not is_plain or is_watched or _dispatch.call_for(operation, tensors, out)[0].declined:
            return None
    if not is_dense:
        raise InvalidArgumentError("every array must be a dense PyTorch tensor if the first is; convert the others")
    return run_as_custom_op(operation, [tensor.resolve_neg() for tensor in tensors], scalars, out)


def is_in_transform() -> bool:
    """Whether one of torch.func's transforms, or forward-mode differentiation, is under way."""
    if torch.compiler.is_dynamo_compiling():
        from .compiling import are_transforms_active

        return bool(are_transforms_active() or forward_ad._current_level >= 0)
    return bool(_is_transformed() or forward_ad._current_level >= 0)


def run_as_custom_op(operation: Operation, tensors: Sequence[Any], scalars: Sequence[Any], out: Any) -> Any:
    """Calls the custom op that suits the call. torch.compile traces this."""
    operands = len(tensors) - len(operation.tensors)
    dtype = operation.dtype if out is None or operation.dtype is not None else out.dtype
    if dtype is not None:
        operation = replaced(operation, dtype=plain_name(dtype))
    needs_gradient = torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])  # noqa: C419
    if out is not None:
        _check_output(out, tensors, operands, needs_gradient)
        if operation.kind == "elementwise":  # Its result may take its shape from the output alone.
            tensors = [*tensors, out]
    may_spare_operands = needs_gradient and operands > 0 and operation.expression is not None
    may_spare_operands = may_spare_operands and not all([t.requires_grad for t in tensors[:operands]])  # noqa: C419

    if not torch.compiler.is_dynamo_compiling():
        result = (_sparing_operands if may_spare_operands else _run)(_cached_repr(operation), tensors, scalars)
    elif is_in_transform():
        result = _run_transformed(repr(operation), tensors, scalars)
    else:
        from .compiling import as_constants_or_tensors

        text, (constants, varying) = repr(operation), as_constants_or_tensors(scalars)
        if may_spare_operands:
            result = torch.ops.warptune.sparing_operands(text, [*tensors], constants, varying)
        elif varying:
            result = torch.ops.warptune.with_varying_scalars(text, [*tensors], varying)
        else:
            result = getattr(torch.ops.warptune, operation.kind)(text, [*tensors], constants)
    if out is None:
        return result
    if result.shape != out.shape or result.dtype != out.dtype:
        raise InvalidArgumentError(f"out must have the shape {tuple(result.shape)} and the type {result.dtype}")
    return out.copy_(result)


def _check_output(out: Any, tensors: Sequence[Any], operands: int, needs_gradient: bool) -> None:
    """Refuses the outputs that a direct launch refuses. `copy_` would accept them, at least when it is compiled."""
    if needs_gradient or (out.requires_grad and torch.is_grad_enabled()):
        raise InvalidArgumentError("out= has no gradient, and a tensor requires one; leave it out, or use no_grad")
    for position, tensor in enumerate(tensors):
        if tensor.device != out.device:
            raise InvalidArgumentError(f"out is on {out.device} and an input on {tensor.device}; move them to one GPU")
        if tensor is out and position < operands:
            raise InvalidArgumentError("out overlaps an operand; it may only be a tensor of the expression, whole")
    for extent, stride in zip(out.shape, out.stride(), strict=True):
        if stride == 0 and extent > 1 and out.numel() > 0:
            raise InvalidArgumentError("the elements of out overlap, as an expanded tensor's do; pass a clone of it")


def _run_op(text: str, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    is_varying = scalars and isinstance(scalars[0], torch.Tensor)
    op = getattr(torch.ops.warptune, "with_varying_scalars" if is_varying else parse_operation(text).kind)
    return op(text, [*tensors], [*scalars])


def _run(text: str, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    if is_in_transform() or any(map(_is_batched_gradient, tensors)):
        return _run_transformed(text, tensors, scalars)
    return _run_op(text, tensors, scalars)


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def _run_transformed(text: str, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    """A custom op has no rules for torch.func's transforms, so under torch.compile this breaks the graph."""
    if parse_operation(text).when != "always":  # It is part of an accelerated layer's backward pass.
        return in_pytorch(parse_operation(text), tensors)
    if any(map(_is_batched_gradient, tensors)):
        raise InvalidArgumentError(
            "warptune's operations do not take is_grads_batched or vectorize; use torch.func.jacrev or torch.vmap"
        )
    transforms = {level.key().name for level in torch._C._functorch.get_interpreter_stack() or ()}
    if "Functionalize" not in transforms:
        return _Transformed.apply(text, tuple(scalars), *tensors)
    if len(transforms) > 1:
        raise InvalidArgumentError("warptune's operations do not take functionalize inside or around another transform")
    return _run_op(text, tensors, scalars)


def _call(operation: Operation, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    return _run(_cached_repr(operation), tensors, scalars)


def _sparing_operands(text: str, tensors: Sequence[Any], scalars: Sequence[Any], varying: Sequence[Any] = ()) -> Any:
    """Runs a product with an epilogue, of whose operands one at most needs a gradient.

    To compute the product again, the backward pass would have to keep an operand that PyTorch lets go.
    """
    operation, layouts, scalars = parse_operation(text), [layout_of(tensor) for tensor in tensors], varying or scalars
    check_arguments(operation, layouts)
    backward = Backward(operation, layouts, scalars, [tensor.requires_grad for tensor in tensors])
    if backward.reads_product and backward.output.dtype not in INTEGER_TYPES:
        return backward.forward_in_two_steps(_call, tensors, scalars)
    return _run(text, tensors, scalars)


def _empty_result(text: str, tensors: list[Any], scalars: Sequence[Any]) -> Any:
    operation, layouts = parse_operation(text), [layout_of(tensor) for tensor in tensors]
    output = new_output(operation, form_of(operation, layouts), layouts)
    return tensors[0].new_empty_strided(output.shape, output.strides, dtype=torch_dtype(output.dtype))


def _read_scalars(operation: Operation, scalars: Sequence[Any]) -> tuple[Operation, Sequence[float]]:
    """Reads the scalars that came in tensors, and notes the integers among them that an f64 would round."""
    if not scalars or not isinstance(scalars[0], torch.Tensor):
        return operation, scalars
    values = [tensor.item() for tensor in scalars]
    pairs = zip(operation.scalars, values, strict=True)
    huge = [name for name, value in pairs if isinstance(value, int) and abs(value) > LARGEST_EXACT]
    return operation._replace(integers=(*operation.integers, *huge), rounded=(*operation.rounded, *huge)), values


def _compute(text: str, tensors: list[Any], scalars: list[Any]) -> Any:
    # A graph that was traced earlier calls the op directly, and PyTorch would take its tangent for 0.
    if forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled():
        raise InvalidArgumentError(_NO_FORWARD_MODE)
    operation, values = _read_scalars(parse_operation(text), scalars)
    if operation.when != "always":  # PyTorch's settings may have changed since the trace, or the forward pass.
        operation = operation._replace(math=math_of(operation.kind, tensors[0].dtype))
    if operation.kind == "elementwise" and len(tensors) > len(operation.tensors):
        return _dispatch.run(operation, tensors[:-1], values, _empty_result(text, tensors, values))
    result = _dispatch.run(operation, tensors, values, None)
    if result is not None:
        return result
    with torch.autocast(tensors[0].device.type, enabled=False):
        result, promised = in_pytorch(operation, tensors), _empty_result(text, tensors, values)
    return result if result.stride() == promised.stride() else promised.copy_(result)


@functools.lru_cache(maxsize=1024)
def _backward_without_scalars(text: str, layouts: tuple[Any, ...], needs: tuple[bool, ...]) -> Backward:
    return Backward(parse_operation(text), layouts, (), needs)


def _save_for_backward(ctx: Any, inputs: tuple[str, Sequence[Any], Sequence[Any]], output: Any) -> None:
    text, tensors, scalars = inputs
    needs = tuple([tensor.requires_grad for tensor in tensors])
    layouts = tuple([layout_of(tensor) for tensor in tensors])
    # A tracer's tensors may have symbols for extents, which cannot be hashed.
    if scalars or torch._C._len_torch_dispatch_stack() or any(type(tensor) not in PLAIN for tensor in tensors):
        ctx.backward_pass = Backward(parse_operation(text), layouts, scalars, needs)
    else:
        ctx.backward_pass = _backward_without_scalars(text, layouts, needs)
    ctx.scalars, ctx.strides = scalars, output.stride()
    ctx.save_for_backward(*[(*tensors, output)[position] for position in ctx.backward_pass.saved])


def in_layout_of_output(grad: Any, strides: tuple[int, ...]) -> Any:
    """With the output's layout, the backward problems follow from the forward one, whatever comes after it."""
    if grad.layout != torch.strided:  # As from `gather` with sparse_grad=True.
        grad = grad.to_dense()
    is_plain = not _is_transformed() and not _is_batched_gradient(grad)
    if is_plain and (grad.stride() != strides or grad.storage_offset() != 0):
        grad = grad.new_empty_strided(grad.shape, strides).copy_(grad)
    return grad.resolve_neg()


def _gradients(ctx: Any, grad: Any) -> list[Any]:
    grad = in_layout_of_output(grad, ctx.strides)
    found: list[Any] = ctx.backward_pass.run(_call, ctx.saved_tensors, ctx.scalars, grad)
    return found


def _backward_of_op(ctx: Any, grad: Any) -> tuple[Any, ...]:
    is_list_of_tensors = all(isinstance(value, torch.Tensor) for value in ctx.scalars)
    return None, _gradients(ctx, grad), [None] * len(ctx.scalars) if is_list_of_tensors else None


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    """Runs an operation inside torch.func's transforms."""

    @staticmethod
    def forward(text: str, scalars: tuple[float, ...], *tensors: Any) -> Any:
        return _run_op(text, tensors, scalars)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        text, scalars, *tensors = inputs
        if output.is_floating_point():
            _save_for_backward(ctx, (text, tensors, scalars), output)
        else:
            ctx.mark_non_differentiable(output)

    @staticmethod
    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        return None, None, *_gradients(ctx, grad)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise InvalidArgumentError(_NO_FORWARD_MODE)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], text: str, scalars: tuple[float, ...], *tensors: Any) -> tuple[Any, int]:
        """One launch for each sample, since an expression's coordinates are those of a sample."""
        if info.batch_size == 0:
            raise InvalidArgumentError("warptune's operations cannot be mapped over an empty batch; skip the call")
        pairs = zip(tensors, axes[2:], strict=True)
        columns = [[tensor] * info.batch_size if axis is None else tensor.unbind(axis) for tensor, axis in pairs]
        return torch.stack([_run(text, sample, scalars) for sample in zip(*columns, strict=True)]), 0


def _register(name: str, scalar_type: str, **options: Any) -> None:
    schema = f"(str operation, Tensor[] tensors, {scalar_type}[] scalars) -> Tensor"
    op = torch.library.custom_op(f"warptune::{name}", _compute, mutates_args=(), schema=schema, **options)
    op.register_fake(_empty_result)
    op.register_autograd(_backward_of_op, setup_context=_save_for_backward)


for _kind in KINDS:
    _register(_kind, "float")
# A CUDA graph would freeze the scalars. A compiler that lacks the tag makes no graph with tensors on the host.
_UNSAFE = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
_register("with_varying_scalars", "Tensor", **_UNSAFE)
torch.library.define(
    "warptune::sparing_operands", "(str operation, Tensor[] tensors, float[] scalars, Tensor[] varying) -> Tensor"
)
torch.library.impl("warptune::sparing_operands", "CompositeImplicitAutograd", _sparing_operands)
