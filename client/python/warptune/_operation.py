"""The types that describe an operation. Extents may be PyTorch's symbols, so none is hashed."""

import ast
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ._arrays.layout import Layout, Shape
from ._errors import InvalidArgumentError

Groups = tuple[tuple[int, ...], ...]

When = Literal["always", "possible", "tuned", "long"]
"""When warptune runs a call: always, if it can, if the problem is tuned, or if it is also long. Else PyTorch does."""


class Operation(NamedTuple):
    """All of a call but its arrays and the values of its scalars. The arrays are the operands, then `tensors`."""

    kind: str  # A key of KINDS.
    settings: Any = None  # What else the kind needs: a literal, or a NamedTuple of literals.
    expression: str | None = None
    bias: bool = False  # The tensor "bias" is added to the product before the expression sees it.
    tensors: tuple[str, ...] = ()  # The names of the expression's tensors.
    scalars: tuple[str, ...] = ()
    integers: tuple[str, ...] = ()  # The scalars that were given as integers.
    rounded: tuple[str, ...] = ()  # The integers that are too large for an f64 to hold exactly.
    dtype: Any = None
    math: str | None = None
    when: When = "always"
    narrows_gradient: bool = False  # The operands' type is known to hold the gradient of this wider result exactly.


class View(NamedTuple):
    """How an array becomes the problem's tensor `name`: it is broadcast to `shape`, and each group of axes merges."""

    name: str
    shape: Shape
    groups: Groups

    def extents(self) -> Shape:
        return tuple(math.prod(self.shape[axis] for axis in group) for group in self.groups)


class Form(NamedTuple):
    """An operation on arrays of certain shapes."""

    words: str  # The start of the problem's line, without types, strides or the expression.
    operands: tuple[View, ...]
    output: View
    coordinates: str  # The letter by which the expression indexes each axis of the problem's output.
    order: Sequence[int] | None = None  # A new output's axes, slowest first. None means row-major.
    factor: str = ""  # The operand, if there is one, that is a number which multiplies the product.
    own_types: tuple[str, ...] = ()  # The tensors whose type does not default to the problem's.


class GradientRequest(NamedTuple):
    """A request for the gradient of one operand. The tensors are PyTorch's."""

    operation: Operation
    position: int  # Which operand it is.
    layout: Layout  # The operand's layout. The operand itself is not saved.
    others: Mapping[int, Any]  # The other operands, by position.
    grad: Any  # The gradient of the product, before the epilogue.
    multiply: Callable[..., Any]
    """Runs the operation `(kind, settings, operands)` in the gradient's type, or unrounded with `is_summed=True`."""


class Kind(NamedTuple):
    """The description of an operation, from which its problem, its custom op and its backward pass follow."""

    form: Callable[[Operation, Sequence[Layout]], Form]
    gradient: Callable[[GradientRequest], Any] | None = None  # None if it has no operand with a gradient.
    settings: Callable[..., Any] | None = None
    """If the settings are a NamedTuple, the function that makes it. Its parameters are the tuple's fields."""
    narrows_gradient: bool = False  # The gradient of its product is always rounded to the first operand's type.


KINDS: dict[str, Kind] = {}
"""The description of each kind of operation. The modules of `_operations` fill it."""


def new_operation(kind: str, settings: Any, *fields: Any, **named: Any) -> Operation:
    """Like `Operation`, but if the kind has a `settings` function, `settings` holds the arguments for that."""
    make = KINDS[kind].settings
    return Operation(kind, make(*settings) if make else settings, *fields, **named)


def form_of(operation: Operation, arrays: Sequence[Layout]) -> Form:
    return KINDS[operation.kind].form(operation, arrays)


def replaced(operation: Operation, **changes: Any) -> Operation:
    """Like `operation._replace`, which torch.compile cannot trace."""
    return Operation(*[changes.get(name, getattr(operation, name)) for name in Operation._fields])


@functools.lru_cache(maxsize=1024)
def parse_operation(text: str) -> Operation:
    """The inverse of `repr`, by which an operation passes through PyTorch's graphs. It runs no code of the text."""

    def fields_of(call: Any) -> dict[str, Any]:
        values = {keyword.arg: keyword.value for keyword in call.keywords}
        return {name: fields_of(v) if isinstance(v, ast.Call) else ast.literal_eval(v) for name, v in values.items()}

    operation = Operation(**fields_of(ast.parse(text, mode="eval").body))
    make = KINDS[operation.kind].settings
    return operation._replace(settings=make(**operation.settings)) if make else operation


def unmerged(*axes: int) -> Groups:
    """The groups of a view that has these axes of the array, in this order."""
    return tuple((axis,) for axis in axes)


def joined(values: Sequence[int]) -> str:
    """Extents or strides as a problem's line spells them."""
    return "x".join(map(str, values))


def broadcast(shapes: Sequence[Sequence[int]]) -> Shape:
    """The shape that these broadcast to, by NumPy's rules."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] != 1 and shape[axis] != result[axis]:
                raise InvalidArgumentError(f"the shapes {', '.join(str(tuple(s)) for s in shapes)} do not broadcast")
    return tuple(result)
