"""The backward pass of each operation, made of the operations themselves. So it has a backward pass too."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._arrays import Layout
from ._expressions import ONE, ZERO, Leaf, derivative, leaves_of, times
from ._forms import FORMS, Form, Operation, einsum_letters
from ._plans import formula_of

Caller = Callable[[Operation, Sequence[Any], Sequence[float]], Any]


def layout_of(tensor: Any) -> Layout:
    """Wherever the tensor is."""
    return Layout(str(tensor.dtype), tensor.element_size(), tuple(tensor.shape), tensor.stride(), None)


def gradients(
    call: Caller,
    operation: Operation,
    tensors: Sequence[Any],
    scalars: Sequence[float],
    grad: Any,
    needs: Sequence[bool],
) -> list[Any]:
    """The gradient of each tensor that needs one, given the output's. `call` runs an operation."""
    form = FORMS[operation.kind](operation, [layout_of(tensor) for tensor in tensors])
    formula, count = formula_of(operation, form), len(tensors) - len(operation.tensors)
    operands, extras = tensors[:count], dict(zip(operation.tensors, tensors[count:], strict=True))
    numbers = dict(zip(operation.scalars, scalars, strict=True))
    known: dict[tuple[str, Any], Any] = {}

    def through_expression(leaf: Leaf, dtype: Any) -> Any:
        slope = derivative(formula, leaf)
        if slope in (ZERO, ONE):
            return (grad if slope == ONE else torch.zeros_like(grad)).to(dtype)
        if (slope, dtype) not in known:
            sloped = operation._replace(bias=False, dtype=dtype)
            known[slope, dtype] = _times_slope(call, sloped, slope, grad, operands, extras, numbers)
        return known[slope, dtype]

    found: list[Any] = [None] * len(tensors)
    if any(needs[: len(form.operands)]):
        product = Operation(operation.kind, operation.settings, math=operation.math, when=operation.when)
        of_product = through_expression(Leaf("acc", None), operands[0].dtype)
        for position in (0, 1):
            if needs[position]:
                found[position] = _OF_OPERAND[operation.kind](call, product, position, of_product, *operands)
    for position, (name, tensor) in enumerate(extras.items(), count):
        if needs[position]:
            leaves = [leaf for leaf in leaves_of(formula) if leaf.name == name]
            parts = [_summed(form, leaf, through_expression(leaf, tensor.dtype), tensor.shape) for leaf in leaves]
            found[position] = sum(parts[1:], parts[0])
    return found


def _times_slope(
    call: Caller,
    operation: Operation,
    slope: str,
    grad: Any,
    operands: Sequence[Any],
    extras: dict[str, Any],
    numbers: dict[str, float],
) -> Any:
    """The product was never stored, so a slope that depends on it is the epilogue of the same product again."""
    leaves, name = leaves_of(slope), "grad"
    while name in extras or name in numbers:
        name += "_"
    used = {leaf.name for leaf in leaves}
    tensors = {name: grad} | {key: value for key, value in extras.items() if key in used}
    scalars = {key: value for key, value in numbers.items() if key in used}
    operation = operation._replace(expression=times(name, slope), tensors=(*tensors,), scalars=(*scalars,))
    reads_only_arguments = used <= {*tensors, *scalars} - {*"ijklmnop"}
    if reads_only_arguments and all(leaf.coordinates is None for leaf in leaves):
        operation, operands = operation._replace(kind="elementwise", settings=None, math=None), ()
    return call(operation, [*operands, *tensors.values()], [*scalars.values()])


def _summed(form: Form, leaf: Leaf, full: Any, shape: Sequence[int]) -> Any:
    """From a gradient for each element of the output to that of the tensor that they read."""
    if leaf.coordinates is not None:
        full = full.permute([axis for group in form.output.groups for axis in group]).reshape(form.output.extents())
        kept = [form.coordinates.index(letter) for letter in leaf.coordinates]
        full = full.permute([axis for axis in range(full.dim()) if axis not in kept] + kept)
    return full.sum_to_size(shape)


def _rows(tensor: Any) -> Any:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _of_linear(call: Caller, operation: Operation, position: int, grad: Any, x: Any, weight: Any) -> Any:
    pair = (grad, weight) if position == 0 else (_rows(grad).mT, _rows(x))
    return call(operation._replace(kind="matmul"), pair, ())


def _of_matmul(call: Caller, operation: Operation, position: int, grad: Any, a: Any, b: Any) -> Any:
    shape = (a, b)[position].shape
    if b.dim() == 1:
        b, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
    if a.dim() == 1:
        a, grad = a.unsqueeze(0), grad.unsqueeze(-2)
    if position == 0:
        return call(operation, (grad, b.mT), ()).sum_to_size(a.shape).reshape(shape)
    pair = (_rows(a).mT, _rows(grad)) if b.dim() == 2 else (a.mT, grad)
    return call(operation, pair, ()).sum_to_size(b.shape).reshape(shape)


def _of_convolution(call: Caller, operation: Operation, position: int, grad: Any, *operands: Any) -> Any:
    """The three passes are the derivatives of one form that is linear in each of x, w and y."""
    names = {"conv": "xwy", "conv_dgrad": "ywx", "conv_wgrad": "xyw"}[operation.kind]
    x, w, y = (dict(zip(names, (*operands[:2], grad), strict=True))[name] for name in "xwy")
    kind, tensors = {"x": ("conv_dgrad", (y, w, x)), "w": ("conv_wgrad", (x, y, w)), "y": ("conv", (x, w))}[
        names[position]
    ]
    return call(operation._replace(kind=kind), tensors, ())


def _of_einsum(call: Caller, operation: Operation, position: int, grad: Any, *operands: Any) -> Any:
    letters = einsum_letters(operation.settings)
    own, other, shape = letters[position], letters[1 - position], operands[position].shape
    shared = "".join(letter for letter in dict.fromkeys(own) if letter in other + letters[2])
    if other + letters[2]:
        result = call(
            operation._replace(settings=f"{letters[2]},{other}->{shared}"), (grad, operands[1 - position]), ()
        )
    else:
        result = grad * operands[1 - position]
    # Letters that only this operand has are broadcast, and one that stands twice fills a diagonal.
    extents = dict(zip(shared, result.shape, strict=True))
    result = result.reshape([extents.pop(letter, 1) for letter in own])
    result = result.expand(torch.broadcast_shapes(result.shape, shape))
    for axis, letter in enumerate(own):
        if (first := own.index(letter)) != axis:
            diagonal = torch.eye(shape[axis], dtype=torch.bool, device=grad.device)
            result = result.where(diagonal.view([n if i in (first, axis) else 1 for i, n in enumerate(shape)]), 0)
    return result.sum_to_size(shape)


_OF_OPERAND: dict[str, Callable[..., Any]] = {"linear": _of_linear, "matmul": _of_matmul, "einsum": _of_einsum}
_OF_OPERAND |= dict.fromkeys(("conv", "conv_dgrad", "conv_wgrad"), _of_convolution)
