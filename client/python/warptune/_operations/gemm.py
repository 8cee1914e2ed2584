"""`matmul` and `linear`, whose problem is a `gemm`."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from .._arrays.layout import Layout, Shape
from .._errors import InvalidArgumentError
from .._operation import KINDS, Form, GradientRequest, Kind, Operation, View, broadcast, joined, unmerged
from .._packed.weight import PackedWeight
from . import Array, Math, apply, packed


def matmul(
    a: Array,
    b: Array,
    /,
    *,
    epilogue: str | None = None,
    out: Array | None = None,
    dtype: Any = None,
    math: Math = None,
    **arguments: Any,
) -> Array:
    """`a @ b`, with NumPy's rules for vectors and batches, on the current stream of the arrays' library.

    Args:
        a: A PyTorch or CuPy array on a GPU, with any strides. Any other with DLPack or `__cuda_array_interface__`
            needs `out`.
        b: Likewise.
        epilogue: An expression of the product `acc`, such as "relu(acc + shift[j]) * gain". `i` counts the rows and `j`
            the columns. `z` counts the batch if `b` has one; otherwise all the leading axes of `a` are rows.
        out: Where to write. It may be one of the epilogue's tensors, and must not otherwise overlap an input.
        dtype: The result's type. By default, that of `out`, else the operands'.
        math: "tf32" lets f32 operands be rounded.
        **arguments: The epilogue's arrays and numbers. An array with no index broadcasts against the result.

    Raises:
        InvalidArgumentError: The arguments do not fit together.
    """
    result: Array = apply("matmul", None, (a, b), None, epilogue, arguments, out, dtype, math)
    return result


def linear(
    x: Array,
    weight: Array | PackedWeight,
    /,
    bias: Array | None = None,
    *,
    epilogue: str | None = None,
    activations: Literal["e4m3"] | None = None,
    out: Array | None = None,
    dtype: Any = None,
    math: Math = None,
    **arguments: Any,
) -> Array:
    """`x @ weight.T + bias`, as PyTorch's `linear`. The epilogue's `acc` includes the bias.

    The weight may come from `pack`. If it is block-scaled fp8, `activations="e4m3"` rounds `x` too, with a scale for
    each row's 128 inputs. The other arguments are those of `matmul`.
    """
    kind, settings = "linear", None
    operands: tuple[Any, ...] = x, weight
    if isinstance(weight, PackedWeight):
        kind, (settings, operands) = "packed_linear", packed.operands_of(x, weight, activations)
    elif isinstance(activations, str):
        raise InvalidArgumentError("activations= needs a weight from warptune.pack; pack it, or leave that out")
    elif activations is not None:  # It is one of the epilogue's arguments.
        arguments["activations"] = activations
    result: Array = apply(kind, settings, operands, bias, epilogue, arguments, out, dtype, math)
    return result


def _plain_product(a: Shape, b: View) -> Form:
    """A product with no batch: all the leading axes of `a` are rows."""
    k, n = b.extents()
    if not a or a[-1] != k:
        raise InvalidArgumentError(f"cannot multiply arrays of shapes {a} and {b.shape}; the summed extents must agree")
    rows, last = tuple(range(len(a) - 1)), len(a) - 1
    output = View("d", (*a[:-1], n), (rows, (last,))) if b.groups[1] else View("d", a[:-1], (rows, ()))
    return Form(f"gemm m={math.prod(a[:-1])} n={n} k={k}", (View("a", a, (rows, (last,))), b), output, "ij")


def _linear_form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    weight = tuple(arrays[1].shape)
    if len(weight) != 2:
        raise InvalidArgumentError(f"the weight has shape {weight}; it must be (outputs, inputs)")
    return _plain_product(tuple(arrays[0].shape), View("b", weight, unmerged(1, 0)))


def _matmul_form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    a, b = tuple(arrays[0].shape), tuple(arrays[1].shape)
    if len(b) in (1, 2):
        return _plain_product(a, View("b", b, ((0,), (1,) if len(b) == 2 else ())))
    if not a or not b or a[-1] != b[-2]:
        raise InvalidArgumentError(f"cannot multiply arrays of shapes {a} and {b}; the summed extents must agree")
    batch, rows, k, n = broadcast([a[:-2], b[:-2]]), a[-2:-1], a[-1], b[-1]
    first, rank = tuple(range(len(batch))), len(batch)
    matrices = (first, (rank,), (rank + 1,))
    groups = matrices if rows else (first, (), (rank,))
    operands = View("a", (*batch, *rows, k), groups), View("b", (*batch, k, n), matrices)
    words = f"gemm batch={math.prod(batch)} m={math.prod(rows)} n={n} k={k}"
    return Form(words, operands, View("d", (*batch, *rows, n), groups), "zij")


def _pair_form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    """`a @ b` and `a @ b2` of matrices, which the epilogue reads as `acc` and `acc2`."""
    form = _matmul_form(operation, arrays)
    return form._replace(operands=(*form.operands, form.operands[1]._replace(name="b2")))


def _joined_form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    """A matrix times several others, side by side. The settings are their number."""
    a, parts = tuple(arrays[0].shape), [tuple(part.shape) for part in arrays[1 : 1 + operation.settings]]
    widths = [part[1] for part in parts]
    form = _plain_product(a, View("b", (a[-1], sum(widths)), unmerged(0, 1)))
    views = [View(name, part, unmerged(0, 1)) for name, part in zip(("b", "b2", "b3"), parts, strict=False)]
    return form._replace(words=f"{form.words} parts={joined(widths)}", operands=(form.operands[0], *views))


def _rows(tensor: Any) -> Any:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _linear_gradient(request: GradientRequest) -> Any:
    grad, other = request.grad, request.others[1 - request.position]
    return request.multiply("matmul", None, (grad, other) if request.position == 0 else (_rows(grad).mT, _rows(other)))


def _matmul_gradient(request: GradientRequest) -> Any:
    position, own, grad, other = request.position, request.layout, request.grad, request.others[1 - request.position]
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
    if math.prod(broadcast([pair[0].shape[:-2], pair[1].shape[:-2]])) == math.prod(shape[:-2]):
        return request.multiply("matmul", None, pair).reshape(own.shape)
    return request.multiply("matmul", None, pair, is_summed=True).sum_to_size(shape).reshape(own.shape)


KINDS["matmul"] = Kind(_matmul_form, _matmul_gradient)
KINDS["matmul_pair"] = Kind(_pair_form)
KINDS["matmul_joined"] = Kind(_joined_form)
KINDS["linear"] = Kind(_linear_form, _linear_gradient)
