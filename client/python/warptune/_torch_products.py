"""The gradient of a product's operand, from that of the product. It is a product again."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._arrays import Layout
from ._einsum import letters_of
from ._forms import Operation, dense_strides, is_channels_last

Multiply = Callable[..., Any]
"""Takes a kind, its settings and its tensors, and gives their product, in the type of the gradient that is wanted.
With `is_summed=True` it is left unrounded."""


def _rows(tensor: Any) -> Any:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _of_linear(multiply: Multiply, operation: Operation, position: int, grad: Any, other: Any, own: Layout) -> Any:
    return multiply("matmul", None, (grad, other) if position == 0 else (_rows(grad).mT, _rows(other)))


def _of_matmul(multiply: Multiply, operation: Operation, position: int, grad: Any, other: Any, own: Layout) -> Any:
    a, b = (own.shape, other.shape) if position == 0 else (other.shape, own.shape)
    if len(b) == 1:
        b, grad = (*b, 1), grad.unsqueeze(-1)
    if len(a) == 1:
        a, grad = (1, *a), grad.unsqueeze(-2)
    if position == 0:
        shape, pair = a, (grad, (other.unsqueeze(-1) if other.dim() == 1 else other).mT)
    else:
        other = other.unsqueeze(0) if other.dim() == 1 else other
        shape, pair = b, (_rows(other).mT, _rows(grad)) if len(b) == 2 else (other.mT, grad)
    if math.prod(torch.broadcast_shapes(pair[0].shape[:-2], pair[1].shape[:-2])) == math.prod(shape[:-2]):
        return multiply("matmul", None, pair).reshape(own.shape)
    return multiply("matmul", None, pair, is_summed=True).sum_to_size(shape).reshape(own.shape)


def _of_convolution(multiply: Multiply, operation: Operation, position: int, grad: Any, other: Any, own: Layout) -> Any:
    """The three passes are the derivatives of one form that is linear in each of x, w and y."""
    names = {"conv": "xwy", "conv_dgrad": "ywx", "conv_wgrad": "xyw"}[operation.kind]
    known = {names[1 - position]: other, names[2]: grad}
    if names[position] == "y":
        return multiply("conv", operation.settings, (known["x"], known["w"]))
    # The operand itself was not saved. One that is never written or read tells its shape and its layout.
    order = (0, *range(2, len(own.shape)), 1) if is_channels_last(own) else None
    blank = torch.empty_strided(own.shape, dense_strides(own.shape, order), dtype=grad.dtype, device=grad.device)
    if names[position] == "x":
        return multiply("conv_dgrad", operation.settings, (known["y"], known["w"], blank))
    return multiply("conv_wgrad", operation.settings, (known["x"], known["y"], blank))


def _of_einsum(multiply: Multiply, operation: Operation, position: int, grad: Any, other: Any, own: Layout) -> Any:
    shape = own.shape
    shapes: Sequence[Sequence[int]] = (shape, other.shape) if position == 0 else (other.shape, shape)
    letters = letters_of(operation.settings, shapes)
    mine, theirs, output = letters[position], letters[1 - position], letters[2]
    # The product itself sums over the axes along which this operand was broadcast.
    spread = [letter for letter, extent in zip(mine, shape, strict=True) if extent != 1]
    kept = "".join(letter for letter in dict.fromkeys(spread) if letter in theirs + output)
    result = multiply("einsum", f"{output},{theirs}->{kept}", (grad, other))
    # Letters that only this operand has are broadcast, and one that stands twice fills a diagonal.
    extents = dict(zip(kept, result.shape, strict=True))
    result = result.reshape([extents.pop(letter, 1) for letter in mine]).expand(shape)
    for axis, letter in enumerate(mine):
        if (first := mine.index(letter)) != axis:
            diagonal = torch.eye(shape[axis], dtype=torch.bool, device=grad.device)
            result = result.where(diagonal.view([n if i in (first, axis) else 1 for i, n in enumerate(shape)]), 0)
    return result


OF_OPERAND: dict[str, Callable[[Multiply, Operation, int, Any, Any, Layout], Any]]
OF_OPERAND = {"linear": _of_linear, "matmul": _of_matmul, "einsum": _of_einsum}
OF_OPERAND |= dict.fromkeys(("conv", "conv_dgrad", "conv_wgrad"), _of_convolution)
