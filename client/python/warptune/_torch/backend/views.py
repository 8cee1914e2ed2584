"""Follows tensors through the operations that only rearrange them. A tensor here is a meta one: just its strides."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch

from .pointwise import CAST
from .tensors import UnsupportedError, rows_of, tensor_of

aten = torch.ops.aten

SPLITS = aten.split.Tensor, aten.split_with_sizes.default
_RESHAPES = aten.reshape.default, aten.view.default, aten._unsafe_view.default
_IDENTITIES = aten.clone.default, aten.alias.default
_OTHER_VIEWS = aten.permute.default, aten.expand.default, aten.unsqueeze.default, aten.squeeze.dim, aten.squeeze.dims


def is_view(node: Any) -> bool:
    """Whether the node's values are those of its first argument, in another arrangement."""
    return node.target in (*_RESHAPES, *_IDENTITIES, *_OTHER_VIEWS)


def strided(shape: Sequence[int], strides: Sequence[int]) -> Any:
    return torch.empty_strided(shape, strides, device="meta")


def reshaped(tensor: Any, shape: Sequence[int]) -> Any:
    """Like `view`, whose kernel for meta tensors merges any two axes that have one of extent 1 between them."""
    runs: list[tuple[int, int]] = []  # The extents and strides of the evenly spaced runs of axes, the fastest last.
    for extent, stride in zip(tensor.shape, tensor.stride(), strict=True):
        if extent > 1:
            continues = runs and runs[-1][1] == extent * stride
            runs.append((runs.pop()[0] * extent if continues else extent, stride))
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape))):
        if shape[axis] > 1:
            left, strides[axis] = runs.pop()
            if left % shape[axis]:
                raise UnsupportedError("no strides describe a reshaped tensor")
            if left > shape[axis]:
                runs.append((left // shape[axis], strides[axis] * shape[axis]))
    return strided(shape, strides)


def expanded(tensor: Any, shape: Sequence[int]) -> Any:
    """Like `expand`. A shape with dynamic rows may have fewer axes than the tensor, or not fit it."""
    extra = max(tensor.dim() - len(shape), 0)
    wanted = [*[1] * extra, *shape]
    if any(has not in (1, wants) for has, wants in zip(tensor.shape[::-1], wanted[::-1], strict=False)):
        raise UnsupportedError("a tensor is broadcast along only some of the dynamic rows")
    return strided(tensor.shape[extra:], tensor.stride()[extra:]).expand(shape)


def viewed(node: Any, tensor: Any) -> Any:
    """What a view node makes of `tensor`."""
    shape = tensor_of(node).shape
    if node.target is aten.expand.default:
        return expanded(tensor, shape)
    if rows_of(node) is not None and (node.target is aten.permute.default or tensor.shape != shape):
        raise UnsupportedError("a view rearranges dynamic rows")
    return tensor.permute(node.args[1]) if node.target is aten.permute.default else reshaped(tensor, shape)


def slowest_first(tensor: Any) -> list[int]:
    """The axes in the order in which they lie in memory."""
    return sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))


def identity_of(node: Any) -> Hashable:
    """It is equal for nodes that view, slice or cast one tensor in the same way. Each use has such a node."""
    if is_view(node) or node.target in (CAST, aten.slice.Tensor):
        return node.target, identity_of(node.args[0]), str(node.args[1:]), str(node.kwargs)
    return node  # type: ignore[no-any-return]
