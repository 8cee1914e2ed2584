"""The operations on arrays, one module each. A module has the public function, and enters a `Kind` in `KINDS`.

The function hands its arguments to `apply`. To add an operation, write such a module and export its function from
warptune/__init__.py.
"""

import functools
import numbers
import operator
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from .. import _dispatch
from .._errors import InvalidArgumentError
from .._integers import LARGEST_EXACT
from .._operation import new_operation

Array = TypeVar("Array")
Math = Literal["tf32"] | None

_interned = functools.lru_cache(maxsize=1 << 12)(new_operation)  # A hit is faster than the constructor.


class _Runners(dict[type, Callable[..., Any]]):
    """The function that runs an operation, by the type of its first array."""

    def __missing__(self, kind: type) -> Callable[..., Any]:
        torch = sys.modules.get("torch")
        if torch and issubclass(kind, torch.Tensor):
            from .._torch import eager

            self[kind] = eager.run_eagerly
        else:
            self[kind] = _dispatch.run
        return self[kind]


_RUNNERS = _Runners()


def apply(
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
    """Sorts the expression's `arguments` into tensors and scalars, and runs the call. torch.compile traces this."""
    tensors: tuple[str, ...] = ()
    scalars = integers = rounded = tensors
    values: tuple[float, ...] = ()
    if has_bias := bias is not None:
        arrays, tensors = (*arrays, bias), ("bias",)
    for name in arguments:
        value = arguments[name]
        if not isinstance(value, (float, int, numbers.Real)):
            tensors, arrays = (*tensors, name), (*arrays, value)
            continue
        if isinstance(value, float) or not isinstance(value, (int, numbers.Integral)):
            value = float(value)
        elif -LARGEST_EXACT <= (value := int(value)) <= LARGEST_EXACT:
            integers = (*integers, name)
        elif abs(value) <= sys.float_info.max:
            value, integers, rounded = float(operator.index(value)), (*integers, name), (*rounded, name)
        else:
            raise InvalidArgumentError(f"the integer {name} is beyond the range of f64; pass a smaller one")
        scalars, values = (*scalars, name), (*values, value)
    if not arrays and out is None:
        raise InvalidArgumentError("the expression has no array to tell the result's shape; pass out=")
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        from .._torch.compiling import with_numpy_scalars
        from .._torch.custom_ops import run_as_custom_op

        traced = new_operation(kind, settings, expression, has_bias, tensors, scalars, integers, rounded, dtype, math)
        return run_as_custom_op(*with_numpy_scalars(traced, arrays, values), out)
    operation = _interned(kind, settings, expression, has_bias, tensors, scalars, integers, rounded, dtype, math)
    return _RUNNERS[type(arrays[0] if arrays else out)](operation, arrays, values, out)
