"""Runs an operation's expression, or its gradients, as elementwise steps on tensors that have the output's axes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._arrays.layout import Shape
from .._dtypes import format_of
from .._expressions import Leaf, Node, parse, variable
from .._operation import Form, Operation
from .derivatives import with_explicit_beta
from .steps import Step, Sum

Caller = Callable[[Operation, Sequence[Any], Sequence[Any]], Any]
"""Runs an operation on tensors and scalars."""

PRODUCT = "product"
"""The variable for `acc`."""

_MOST_AXES = 8


def torch_dtype(name: str) -> Any:
    """PyTorch's type for the name of a format."""
    return getattr(torch, format_of(name).long_name)


class Placement(NamedTuple):
    """How a leaf lies along the output's axes: reshaped to `shape`, its axis i is the output's axis `order[i]`."""

    shape: Shape
    order: Shape

    def axes(self) -> int:
        """A bit for each axis of the output along which it is not broadcast."""
        return sum(1 << axis for axis, extent in zip(self.order, self.shape, strict=True) if extent != 1)

    def align(self, tensor: Any) -> Any:
        """A view that broadcasts against the output."""
        return tensor.reshape(self.shape).permute([self.order.index(axis) for axis in range(len(self.order))])

    def restore(self, aligned: Any, shape: Sequence[int]) -> Any:
        """Undoes `align` for a tensor that had `shape`."""
        return aligned.permute(self.order).expand(self.shape).reshape(shape)


def placement_of(form: Form, coordinates: Sequence[str] | None, shape: Sequence[int]) -> Placement:
    """The placement of a tensor that is indexed by `coordinates`, or that stands bare if they are None."""
    full = form.output.shape
    if coordinates is None:
        return Placement((*[1] * (len(full) - len(shape)), *shape), tuple(range(len(full))))
    extents: dict[int, int] = {}
    for letter, extent in zip(coordinates, (*[1] * (len(coordinates) - len(shape)), *shape), strict=True):
        extents |= {
            axis: 1 if extent == 1 else full[axis] for axis in form.output.groups[form.coordinates.index(letter)]
        }
    extents |= {axis: 1 for axis in range(len(full)) if axis not in extents}
    return Placement(tuple(extents.values()), tuple(extents))


class Source(NamedTuple):
    """A variable that is a tensor: an argument of the operation as one leaf reads it, or a coordinate."""

    name: str
    position: int | None  # Its place among the operation's arrays, or None for a coordinate.
    coordinates: tuple[str, ...] | None

    def placement(self, form: Form, shapes: Sequence[Sequence[int]]) -> Placement:
        if self.position is not None:
            return placement_of(form, self.coordinates, shapes[self.position])
        assert self.coordinates
        return placement_of(
            form, self.coordinates, [form.output.extents()[form.coordinates.index(self.coordinates[0])]]
        )

    def value(self, placement: Placement, tensors: Any, device: Any) -> Any:
        if self.position is not None:
            return placement.align(tensors[self.position])
        return placement.align(torch.arange(math.prod(placement.shape), dtype=torch.int32, device=device))


def scalar_variables(scalars: Sequence[str]) -> list[str]:
    """The scalars' names in the steps. `beta` keeps its name, since a product with it must be 0 when it is 0."""
    return [name if name == "beta" else f"scalar{i}" for i, name in enumerate(scalars)]


def in_variables(
    formula: str, tensors: tuple[str, ...], scalars: tuple[str, ...], first: int
) -> tuple[Node, tuple[Source, ...]]:
    """The expression with a bare variable for each leaf, whose name cannot clash with a coordinate or a step.

    Args:
        formula: The expression.
        tensors: Its tensors, the first of which is at the position `first` among the operation's.
        scalars: Its scalars.
        first: How many operands there are.
    """
    tree = parse(formula)
    names: dict[Leaf, str] = {Leaf("acc"): PRODUCT}
    names |= zip(map(Leaf, scalars), scalar_variables(scalars), strict=True)
    sources: list[Source] = []
    for leaf in tree.leaves:
        if leaf not in names:
            names[leaf] = f"input{len(sources)}"
            if leaf.name in tensors:
                sources.append(Source(names[leaf], first + tensors.index(leaf.name), leaf.coordinates))
            else:
                sources.append(Source(names[leaf], None, (leaf.name,)))
    return with_explicit_beta(tree).with_leaves(lambda leaf: variable(names[leaf])), tuple(sources)


def run_steps(call: Caller, steps: Mapping[str, Step], values: dict[str, Any], like: Any) -> None:
    """Adds each step's tensor to the variables' `values`. `like` has the output's shape."""
    for name, step in steps.items():
        if isinstance(step, Sum):
            values[name] = _sum(step, values[step.source], like.shape)
            continue
        # An expression with no tensor takes its shape from one that it does not read.
        tensors = [values[each] for each in step.tensors] or [torch.empty([1] * like.dim(), device=like.device)]
        shape = None
        if like.dim() > _MOST_AXES:
            shape = torch.broadcast_shapes(*[tensor.shape for tensor in tensors])
            tensors = [tensor.expand(shape).flatten() for tensor in tensors]
        result = call(step, tensors, [values[each] for each in step.scalars])
        values[name] = result if shape is None else result.view(shape)


def _sum(step: Sum, source: Any, shape: Sequence[int]) -> Any:
    if source.element_size() == 1:  # PyTorch does not sum 8-bit floats.
        source = source.float()
    source = source.expand([extent if step.before >> axis & 1 else 1 for axis, extent in enumerate(shape)])
    summed = [axis for axis in range(len(shape)) if (step.before & ~step.after) >> axis & 1]
    return source.sum(summed, keepdim=True, dtype=torch_dtype(step.dtype))
