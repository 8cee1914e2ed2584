"""`conv`, and the two passes that give its gradients."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .._arrays.layout import Layout, Shape, dense_strides, strides_of
from .._errors import InvalidArgumentError
from .._operation import KINDS, Form, GradientRequest, Kind, Operation, View, joined, unmerged
from . import Array, Math, apply

# Each kind's name in a problem's line, and its tensors: the two operands, then the output.
_PASSES = {"conv": ("fprop", "xwy"), "conv_dgrad": ("dgrad", "ywx"), "conv_wgrad": ("wgrad", "xyw")}
_COORDINATES = {"y": "nzpqk", "x": "nzpqc", "w": "ktrsc"}  # Of each tensor as the output, with three spatial axes.


class ConvSettings(NamedTuple):
    stride: int | Shape
    padding: int | Shape | str
    dilation: int | Shape
    groups: int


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
    result: Array = apply("conv", settings, (x, weight), bias, epilogue, arguments, out, dtype, math)
    return result


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _settings(stride: Any, padding: Any, dilation: Any, groups: Any) -> ConvSettings:
    """Turns PyTorch's symbols and NumPy's integers into plain integers."""
    try:
        padding = padding if isinstance(padding, str) else _plain(padding)
        return ConvSettings(_plain(stride), padding, _plain(dilation), operator.index(groups))
    except TypeError:
        given = f"stride is {stride!r}, padding {padding!r}, dilation {dilation!r} and groups {groups!r}"
        raise InvalidArgumentError(f"{given}; give whole numbers") from None


def _plain(value: Any) -> int | Shape:
    return tuple(map(operator.index, value)) if isinstance(value, (tuple, list, range)) else operator.index(value)


def _per_axis(value: Any, axes: int, name: str, least: int) -> Shape:
    values = value if isinstance(value, tuple) else (value,)
    if len(values) not in (1, axes) or not all(isinstance(v, int) and v >= least for v in values):
        raise InvalidArgumentError(f"{name} is {value!r}; give one whole number of at least {least}, or {axes}")
    return values * (axes // len(values))


def _padding(padding: Any, reach: Shape) -> Shape:
    if padding == "same" and any(extent % 2 for extent in reach):
        raise InvalidArgumentError("padding='same' would pad one side more than the other; pad the input yourself")
    if padding == "same":
        return tuple(extent // 2 for extent in reach)
    return _per_axis(0 if padding == "valid" else padding, len(reach), "padding", 0)


def is_channels_last(layout: Layout) -> bool:
    """Decides as PyTorch does, so that an output is laid out as PyTorch's would be."""
    shape, strides = layout.shape, strides_of(layout)
    if len(shape) < 4 or strides[1] == 0:
        return False
    least = 0
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if shape[axis] == 0 or strides[axis] < least or (axis == 0 and least == strides[1]):
            return False
        least = strides[axis] * shape[axis]
    return True


def _form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    """A gradient pass takes its output's shape and layout from the last array: the output, or one that is not read."""
    settings, (which, names) = operation.settings, _PASSES[operation.kind]
    named = dict(zip(names, (*arrays[:2], arrays[-1]), strict=True))
    x, w = named["x"], named["w"]
    axes = len(x.shape) - 2
    if axes not in (1, 2, 3) or len(w.shape) != len(x.shape):
        raise InvalidArgumentError(
            f"x has shape {tuple(x.shape)} and the weight {tuple(w.shape)}; they must be (n, c, size...) and "
            "(k, c / groups, filter...), with 1 to 3 spatial axes"
        )
    (n, c, *size), (k, group_channels, *taps) = x.shape, w.shape
    stride = _per_axis(settings.stride, axes, "stride", 1)
    dilation = _per_axis(settings.dilation, axes, "dilation", 1)
    reach = tuple(step * (extent - 1) for step, extent in zip(dilation, taps, strict=True))
    pad, (groups,) = _padding(settings.padding, reach), _per_axis(settings.groups, 1, "groups", 1)
    if settings.padding == "same" and max(stride) > 1:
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
    first, second, output = (View(name, shapes[name], unmerged(*order)) for name in names)
    words = (
        f"conv pass={which} n={n} c={c} k={k} size={joined(size)} filter={joined(taps)} stride={joined(stride)} "
        f"pad={joined(pad)} dilation={joined(dilation)} groups={groups}"
    )
    has_channels_last = is_channels_last(x) or is_channels_last(w)
    in_3d = _COORDINATES[names[-1]]
    return Form(words, (first, second), output, in_3d[0] + in_3d[-1 - axes :], order if has_channels_last else None)


def _gradient(request: GradientRequest) -> Any:
    """The three passes are the derivatives of one function that is linear in each of x, w and y."""
    import torch

    own, grad, (_, names) = request.layout, request.grad, _PASSES[request.operation.kind]
    known = {names[position]: other for position, other in request.others.items()} | {names[-1]: grad}
    kind, names = next((kind, each) for kind, (_, each) in _PASSES.items() if each[-1] == names[request.position])
    operands = [known[name] for name in names[:2]]
    if kind != "conv":  # The operand was not saved, so an uninitialized tensor gives its shape and layout.
        order = (0, *range(2, len(own.shape)), 1) if is_channels_last(own) else None
        strides = dense_strides(own.shape, order)
        operands.append(torch.empty_strided(own.shape, strides, dtype=grad.dtype, device=grad.device))
    return request.multiply(kind, request.operation.settings, operands)


KINDS.update(dict.fromkeys(_PASSES, Kind(_form, _gradient, _settings)))
