"""The operations on arrays: each reads its problem off them, looks it up once, and launches it."""

import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from . import _dispatch
from ._errors import InvalidArgumentError
from ._integers import LARGEST_EXACT

Array = TypeVar("Array")
Math = Literal["tf32"] | None


class _Runners(dict[type, Callable[..., Any]]):
    def __missing__(self, kind: type) -> Callable[..., Any]:
        torch = sys.modules.get("torch")
        if torch and issubclass(kind, torch.Tensor):
            from ._torch_eager import run_eagerly

            self[kind] = run_eagerly
        else:
            self[kind] = _dispatch.run
        return self[kind]


_RUNNERS = _Runners()


def _apply(
    kind: str,
    settings: Any,
    arrays: tuple[Any, ...],
    bias: Any,
    expression: str | None,
    arguments: dict[str, Any],
    out: Any,
    dtype: Any,
    math: Math,
) -> Any:
    """torch.compile traces this."""
    tensors: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    scalars: tuple[float, ...] = ()
    integers: tuple[tuple[str, bool], ...] = ()
    if bias is not None:
        arrays, tensors = (*arrays, bias), ("bias",)
    for name in arguments:
        value = arguments[name]
        if isinstance(value, (float, int, numbers.Real)):
            if isinstance(value, float) or not isinstance(value, (int, numbers.Integral)):
                value = float(value)
            elif -LARGEST_EXACT <= (value := int(value)) <= LARGEST_EXACT:
                integers = (*integers, (name, True))
            elif abs(value) <= sys.float_info.max:
                value, integers = float(operator.index(value)), (*integers, (name, False))
            else:
                raise InvalidArgumentError(f"the integer {name} is beyond the range of f64; pass a smaller one")
            names, scalars = (*names, name), (*scalars, value)
        else:
            tensors, arrays = (*tensors, name), (*arrays, value)
    if not arrays and out is None:
        raise InvalidArgumentError("the expression has no array to tell the result's shape; pass out=")
    fields = kind, settings, expression, bias is not None, tensors, names, dtype, math, "always", integers
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        from ._torch_ops import run_as_custom_op
        from ._torch_scalars import with_numpy_scalars

        return run_as_custom_op(*with_numpy_scalars(fields, arrays, scalars), out)
    return _RUNNERS[type(arrays[0] if arrays else out)](fields, arrays, scalars, out)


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
    result: Array = _apply("matmul", None, (a, b), None, epilogue, arguments, out, dtype, math)
    return result


def linear(
    x: Array,
    weight: Array,
    /,
    bias: Array | None = None,
    *,
    epilogue: str | None = None,
    out: Array | None = None,
    dtype: Any = None,
    math: Math = None,
    **arguments: Any,
) -> Array:
    """`x @ weight.T + bias`, as PyTorch's `linear`. The epilogue's `acc` includes the bias.

    The other arguments are those of `matmul`.
    """
    result: Array = _apply("linear", None, (x, weight), bias, epilogue, arguments, out, dtype, math)
    return result


def conv(
    x: Array,
    weight: Array,
    /,
    bias: Array | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    epilogue: str | None = None,
    out: Array | None = None,
    dtype: Any = None,
    math: Math = None,
    **arguments: Any,
) -> Array:
    """A convolution over 1, 2 or 3 axes, as PyTorch's `conv1d` to `conv3d`.

    `x` is indexed (n, c, size...) and `weight` (k, c / groups, filter...), whatever their layout in memory. The result
    is channels-last where PyTorch's would be. The epilogue's `acc` includes the bias, and its coordinates are `n`, the
    last of `z p q`, and `k`. The other arguments are those of `matmul`.
    """
    settings = _hashable(stride), _hashable(padding), _hashable(dilation), groups
    result: Array = _apply("conv", settings, (x, weight), bias, epilogue, arguments, out, dtype, math)
    return result


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, (list, tuple)) else value


def einsum(
    spec: str,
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
    """NumPy's `einsum` of two operands, such as "bqhd,bkhd->bhqk" or "...ik,kj". Slices are used where they lie.

    The epilogue's coordinates are the output's letters; the axes of "..." have none. The other arguments are those
    of `matmul`.
    """
    result: Array = _apply("einsum", spec, (a, b), None, epilogue, arguments, out, dtype, math)
    return result


def elementwise(expression: str, /, *, out: Any = None, dtype: Any = None, **arguments: Any) -> Any:
    """An expression for each element, in one kernel: `elementwise("x * sigmoid(slope[j] * x)", x=x, slope=slope)`.

    Args:
        expression: Its coordinates are `i j k l m n o p`, one for each axis of the result.
        out: Where to write. It may be one of the arguments, and must not otherwise overlap one.
        dtype: The result's type. By default, that of `out`, else the widest float of the arrays with no index.
        **arguments: The expression's arrays and numbers. Arrays with no index broadcast against each other.

    Raises:
        InvalidArgumentError: The arguments do not fit together.
    """
    return _apply("elementwise", None, (), None, expression, arguments, out, dtype, None)
