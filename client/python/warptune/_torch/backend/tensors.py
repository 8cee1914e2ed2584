"""The tensors of a graph's nodes, as the other steps see them.

A tensor with dynamic sizes is seen as a matrix of `ANY_ROWS` rows, if only its leading axes are dynamic and they merge.
"""

import math
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..._arrays.layout import Layout

ANY_ROWS = 999_999_937  # A prime, so no reshape divides it.


class UnsupportedError(Exception):
    """A node stays Inductor's, for the reason in the message."""


def is_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cuda)


def number_of(size: Any) -> int | None:
    """None if the size is dynamic. A symbol that the graph has fixed is not."""
    return size if isinstance(size, int) else int(size.node.expr) if size.node.expr.is_number else None


def rows_of(node: Any) -> Any:
    """The symbolic product of the leading extents of a node's tensor, or None if that is a number."""
    tensor = node.meta.get("val")
    rows = math.prod(tensor.shape[:-1]) if isinstance(tensor, torch.Tensor) else 1
    return rows if number_of(rows) is None else None


def has_rows(node: Any, rows: Any) -> bool:
    """Whether the node's rows are always `rows`, as `rows_of` gives them."""
    own = rows_of(node)
    return own is rows if own is None or rows is None else bool(statically_known_true(own == rows))


def _as_matrix(tensor: Any) -> tuple[list[Any], list[Any]]:
    leading = [axis for axis in range(tensor.dim() - 1) if number_of(tensor.size(axis)) != 1]
    columns, pitch = number_of(tensor.size(-1)), number_of(tensor.stride(leading[-1]))
    merges = all(
        statically_known_true(
            tensor.stride(axis) == tensor.stride(leading[-1]) * math.prod(tensor.shape[axis + 1 : -1])
        )
        for axis in leading
    )
    if not (columns and pitch and 1 < columns <= pitch and number_of(tensor.stride(-1)) == 1 and merges):
        raise UnsupportedError("other sizes than its rows are dynamic")
    return [ANY_ROWS, columns], [pitch, 1]


def tensor_of(node: Any) -> Any:
    """A fake tensor with plain numbers that stands for a node's value, if a launch can read or write such a tensor."""
    tensor = node.meta.get("val") if isinstance(node, torch.fx.Node) else None
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or not is_on_gpu(tensor):
        raise UnsupportedError("a tensor is not a dense one on a GPU")
    if not all(isinstance(size, int) for size in (*tensor.shape, *tensor.stride())):
        numbers = [*map(number_of, tensor.shape)], [*map(number_of, tensor.stride())]
        shape, strides = numbers if rows_of(node) is None else _as_matrix(tensor)
        if None in (*shape, *strides):
            raise UnsupportedError("other sizes than its rows are dynamic")
        tensor = tensor.new_empty_strided(shape, strides)
    if tensor.numel() == 0:
        raise UnsupportedError("it is empty")
    return tensor


def aligned_tensor_of(node: Any) -> Any:
    tensor, offset = tensor_of(node), number_of(node.meta["val"].storage_offset())
    if offset is None or offset * tensor.element_size() % 16:
        raise UnsupportedError("a tensor does not start on a 16-byte boundary")
    return tensor


def is_dynamic(layout: Layout) -> bool:
    return ANY_ROWS in layout.shape[:1]


def with_rows(layout: Layout, rows: int) -> Layout:
    return layout._replace(shape=(rows, *layout.shape[1:])) if is_dynamic(layout) else layout
