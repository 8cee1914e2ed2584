"""How each operation's arrays map onto a problem's tensors. Extents may be PyTorch's symbols, so none is hashed."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._arrays import Layout
from ._einsum import extents_of, letters_of, spare_letters
from ._errors import InvalidArgumentError
from ._expressions import leaves_of

Shape = tuple[int, ...]
Groups = tuple[tuple[int, ...], ...]


class Operation(NamedTuple):
    """All of a call but its arrays and numbers. The hot paths pass it as a plain tuple."""

    kind: str
    settings: Any
    expression: str | None = None
    bias: bool = False  # The tensor "bias" is added to the product before the expression sees it.
    tensors: tuple[str, ...] = ()  # The expression's. Their arrays follow the operands.
    scalars: tuple[str, ...] = ()
    dtype: Any = None
    math: str | None = None
    when: str = "always"  # Or "possible" or "tuned": otherwise the call is left to PyTorch.
    integers: tuple[tuple[str, bool], ...] = ()  # The scalars that were given as such, and whether an f64 holds each.
    narrows_gradient: bool = False  # The operands' type is known to hold the gradient of this wider result exactly.


class View(NamedTuple):
    """An array, broadcast to `shape`, is the tensor `name`, each of whose axes merges one group of the array's."""

    name: str
    shape: Shape
    groups: Groups

    def extents(self) -> Shape:
        return tuple(math.prod(self.shape[axis] for axis in group) for group in self.groups)


class Form(NamedTuple):
    """An operation on arrays of certain shapes."""

    words: str  # The start of the problem's line.
    operands: tuple[View, ...]
    output: View
    coordinates: str
    order: Sequence[int] | None = None  # A new output's axes, slowest first. None for row-major.


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """The strides of an array with no gaps."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride = stride * (shape[axis] if shape[axis] != 0 else 1)
    return tuple(strides)


def strides_of(layout: Layout) -> Sequence[int]:
    """Also of an array that states none."""
    return dense_strides(layout.shape) if layout.strides is None else layout.strides


def joined(values: Sequence[int]) -> str:
    """As a problem's line has them."""
    return "x".join(map(str, values))


def _broadcast(shapes: Sequence[Sequence[int]]) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] != 1 and shape[axis] != result[axis]:
                raise InvalidArgumentError(f"the shapes {', '.join(str(tuple(s)) for s in shapes)} do not broadcast")
    return tuple(result)


def _singly(*axes: int) -> Groups:
    return tuple((axis,) for axis in axes)


def _product(a: Shape, b: View) -> Form:
    """The leading axes of `a` are all rows."""
    k, n = b.extents()
    if not a or a[-1] != k:
        raise InvalidArgumentError(f"cannot multiply arrays of shapes {a} and {b.shape}; the summed extents must agree")
    rows, last = tuple(range(len(a) - 1)), len(a) - 1
    output = View("d", (*a[:-1], n), (rows, (last,))) if b.groups[1] else View("d", a[:-1], (rows, ()))
    return Form(f"gemm m={math.prod(a[:-1])} n={n} k={k}", (View("a", a, (rows, (last,))), b), output, "ij")


def _linear(operation: Operation, arrays: Sequence[Layout]) -> Form:
    weight = tuple(arrays[1].shape)
    if len(weight) != 2:
        raise InvalidArgumentError(f"the weight has shape {weight}; it must be (outputs, inputs)")
    return _product(tuple(arrays[0].shape), View("b", weight, _singly(1, 0)))


def _matmul(operation: Operation, arrays: Sequence[Layout]) -> Form:
    a, b = tuple(arrays[0].shape), tuple(arrays[1].shape)
    if len(b) in (1, 2):
        return _product(a, View("b", b, ((0,), (1,) if len(b) == 2 else ())))
    if not a or not b or a[-1] != b[-2]:
        raise InvalidArgumentError(f"cannot multiply arrays of shapes {a} and {b}; the summed extents must agree")
    batch, rows, k, n = _broadcast([a[:-2], b[:-2]]), a[-2:-1], a[-1], b[-1]
    first, rank = tuple(range(len(batch))), len(batch)
    matrices = (first, (rank,), (rank + 1,))
    groups = matrices if rows else (first, (), (rank,))
    operands = View("a", (*batch, *rows, k), groups), View("b", (*batch, k, n), matrices)
    words = f"gemm batch={math.prod(batch)} m={math.prod(rows)} n={n} k={k}"
    return Form(words, operands, View("d", (*batch, *rows, n), groups), "zij")


def _per_axis(value: Any, axes: int, name: str, least: int) -> Shape:
    values = tuple(value) if isinstance(value, Sequence) else (value,)
    if len(values) not in (1, axes) or not all(hasattr(v, "__index__") and v >= least for v in values):
        raise InvalidArgumentError(f"{name} is {value!r}; give one whole number of at least {least}, or {axes}")
    return values * (axes // len(values))


def _padding(padding: Any, reach: Shape) -> Shape:
    if padding == "same" and any(extent % 2 for extent in reach):
        raise InvalidArgumentError("padding='same' would pad one side more than the other; pad the input yourself")
    if padding == "same":
        return tuple(extent // 2 for extent in reach)
    return _per_axis(0 if padding == "valid" else padding, len(reach), "padding", 0)


def is_channels_last(layout: Layout) -> bool:
    """PyTorch's verdict, so that an output is laid out as PyTorch's would be."""
    shape, strides = layout.shape, strides_of(layout)
    if len(shape) < 4 or strides[1] == 0:
        return False
    least = 0
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if shape[axis] == 0 or strides[axis] < least or (axis == 0 and least == strides[1]):
            return False
        least = strides[axis] * shape[axis]
    return True


def _convolution(settings: Any, x: Layout, w: Layout, which: str) -> Form:
    axes = len(x.shape) - 2
    if axes not in (1, 2, 3) or len(w.shape) != len(x.shape):
        raise InvalidArgumentError(
            f"x has shape {tuple(x.shape)} and the weight {tuple(w.shape)}; they must be (n, c, size...) and "
            "(k, c / groups, filter...), with 1 to 3 spatial axes"
        )
    (n, c, *size), (k, group_channels, *taps) = x.shape, w.shape
    stride, dilation = _per_axis(settings[0], axes, "stride", 1), _per_axis(settings[2], axes, "dilation", 1)
    reach = tuple(step * (extent - 1) for step, extent in zip(dilation, taps, strict=True))
    pad, (groups,) = _padding(settings[1], reach), _per_axis(settings[3], 1, "groups", 1)
    if settings[1] == "same" and max(stride) > 1:
        raise InvalidArgumentError("padding='same' needs a stride of 1; give the padding in pixels")
    if group_channels * groups != c:
        raise InvalidArgumentError(f"x has {c} channels, and the weight takes {groups} groups of {group_channels}")
    if k % groups:
        raise InvalidArgumentError(f"the weight has {k} output channels; {groups} groups must divide them")
    out = [(size[i] + 2 * pad[i] - reach[i] - 1) // stride[i] + 1 for i in range(axes)]
    if any(extent < 1 for extent in out):
        raise InvalidArgumentError(f"a filter of {joined(taps)} does not fit an input of {joined(size)}; pad it")

    order = (0, *range(2, axes + 2), 1)
    shapes = {"x": tuple(x.shape), "w": tuple(w.shape), "y": (n, k, *out)}
    names = {"fprop": "xwy", "dgrad": "ywx", "wgrad": "xyw"}[which]
    first, second, output = (View(name, shapes[name], _singly(*order)) for name in names)
    words = (
        f"conv pass={which} n={n} c={c} k={k} size={joined(size)} filter={joined(taps)} stride={joined(stride)} "
        f"pad={joined(pad)} dilation={joined(dilation)} groups={groups}"
    )
    has_channels_last = is_channels_last(x) or is_channels_last(w)
    return Form(words, (first, second), output, f"n{'zpq'[-axes:]}k", order if has_channels_last else None)


def _einsum(operation: Operation, arrays: Sequence[Layout]) -> Form:
    spec, shapes = operation.settings, [array.shape for array in arrays[:2]]
    leaves = leaves_of(operation.expression or "acc")
    taken = {name for leaf in leaves for name in (leaf.name, *(leaf.coordinates or ()))}
    letters = letters_of(spec, shapes, taken)
    extents = extents_of(spec, letters[:2], shapes)
    a, b, d = (
        View(name, tuple(extents[letter] for letter in names), _singly(*range(len(names))))
        for name, names in zip("abd", letters, strict=True)
    )
    if not extents:  # A problem needs a letter, so two numbers are summed over an axis of extent 1.
        unit = spare_letters(spec, taken)[0]
        letters, extents, a, b = (unit, unit, ""), {unit: 1}, a._replace(groups=((),)), b._replace(groups=((),))
    listed = ",".join(f"{letter}:{extent}" for letter, extent in extents.items())
    return Form('contract spec="{},{}->{}" extents={}'.format(*letters, listed), (a, b), d, letters[2])


def _elementwise(operation: Operation, arrays: Sequence[Layout]) -> Form:
    """`arrays` may end with the output."""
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
    shape = _broadcast(shapes)

    order = None
    if bare and tuple(bare[0].shape) == shape and all(stride > 0 for stride in strides_of(bare[0])):
        order = sorted(range(rank), key=lambda axis: -strides_of(bare[0])[axis])
    output = View("out", shape, _singly(*range(rank)) or ((),))
    return Form(f"elementwise shape={joined(output.extents())}", (), output, letters[: max(rank, 1)], order)


# A convolution's gradients take the output's original as a third array, for its shape and its layout alone.
FORMS: dict[str, Callable[[Operation, Sequence[Layout]], Form]] = {
    "matmul": _matmul,
    "linear": _linear,
    "conv": lambda operation, arrays: _convolution(operation.settings, arrays[0], arrays[1], "fprop"),
    "conv_dgrad": lambda operation, arrays: _convolution(operation.settings, arrays[2], arrays[1], "dgrad"),
    "conv_wgrad": lambda operation, arrays: _convolution(operation.settings, arrays[0], arrays[2], "wgrad"),
    "einsum": _einsum,
    "elementwise": _elementwise,
}
