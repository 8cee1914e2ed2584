"""An array's type, shape and strides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._errors import InvalidArgumentError

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """An array without its address."""

    dtype: str
    bits: int  # The size of one element.
    shape: Sequence[int]
    strides: Sequence[int] | None  # In elements. None means dense and row-major.
    device: int | None  # None if the array does not say.


def layout_of(tensor: Any, device: int | None = None) -> Layout:
    """The layout of a PyTorch tensor, which need not be on a GPU."""
    return Layout(str(tensor.dtype), 8 * tensor.element_size(), tuple(tensor.shape), tensor.stride(), device)


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """The strides of an array with no gaps. `order` lists its axes, slowest first, and is row-major by default."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride = stride * (shape[axis] if shape[axis] != 0 else 1)
    return tuple(strides)


def strides_of(layout: Layout) -> Sequence[int]:
    """The layout's strides, also where it leaves them implied."""
    return dense_strides(layout.shape) if layout.strides is None else layout.strides


def span_of(layout: Layout) -> int:
    """How many elements of memory an array covers, gaps included. It must not be empty or have a negative stride."""
    return 1 + sum((extent - 1) * stride for extent, stride in zip(layout.shape, strides_of(layout), strict=True))


def in_elements(name: str, byte_strides: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Converts strides from bytes to elements, and raises if one is not a whole number of them."""
    if any(stride % itemsize for stride in byte_strides):
        raise InvalidArgumentError(f"tensor {name} has strides that are not whole elements; copy it")
    return tuple(stride // itemsize for stride in byte_strides)
