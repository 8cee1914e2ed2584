"""`elementwise`. It has no operands: all its arrays are tensors of the expression."""

from collections.abc import Sequence
from typing import Any

from .._arrays.layout import Layout, strides_of
from .._errors import InvalidArgumentError
from .._expressions import leaves_of
from .._operation import KINDS, Form, Kind, Operation, View, broadcast, joined, unmerged
from . import apply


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
    return apply("elementwise", None, (), None, expression, arguments, out, dtype, None)


def _form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    """The output may follow the tensors in `arrays`, and then takes part in the broadcast."""
    given = dict(zip(operation.tensors, arrays, strict=False))
    leaves = [leaf for leaf in leaves_of(operation.expression or "") if leaf.name in given]
    bare = [given[name] for name, index in leaves if index is None]
    indexed = [(index, given[name].shape) for name, index in leaves if index is not None]
    letters = "ijklmnop"
    rank = max([letters.find(letter) + 1 for index, _ in indexed for letter in index], default=0)
    shapes = [array.shape for array in (*bare, *arrays[len(given) :])]
    rank = max([rank, *map(len, shapes)])
    if rank > len(letters):
        raise InvalidArgumentError(f"an array has {rank} axes; merge some, so that it has {len(letters)} at most")
    for index, extents in indexed:
        along = dict(zip(index, extents, strict=False))
        shapes.append([along.get(letter, 1) for letter in letters[:rank]])
    shape = broadcast(shapes)

    order = None
    if bare and tuple(bare[0].shape) == shape and all(stride > 0 for stride in strides_of(bare[0])):
        order = sorted(range(rank), key=lambda axis: -strides_of(bare[0])[axis])
    output = View("out", shape, unmerged(*range(rank)) or ((),))
    return Form(f"elementwise shape={joined(output.extents())}", (), output, letters[: max(rank, 1)], order)


KINDS["elementwise"] = Kind(_form)
