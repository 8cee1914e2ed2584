"""Says what a fusion takes away from Inductor's own kernels.

Inductor would merge the pointwise work with a norm or with other work that follows. That kernel then stays, and the
fusion only spares it some reads and writes.
"""

import math
import operator
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import torch
from torch._inductor import lowering

from ..._arrays.layout import Layout
from .fusion import Fusion
from .views import is_view

_FREE_VIEWS = torch.ops.aten.slice.Tensor, torch.ops.aten.select.int


class Savings(NamedTuple):
    """The difference to Inductor's kernels, apart from the product's."""

    bytes: int  # Of reads and writes. It is negative if the epilogue needs a tensor that Inductor would never store.
    kernel_before: bool  # Inductor runs a kernel for the work after the product.
    kernel_after: bool  # Some of that kernel's work remains.


def bytes_of(layout: Layout) -> int:
    return math.prod(layout.shape) * layout.bits // 8


def _is_library_call(node: Any) -> bool:
    """Whether its inputs and results are in memory, because Inductor writes no loop for it."""
    target = node.args[0].target if node.target is operator.getitem else node.target
    return target in lowering.needs_realized_inputs or target in lowering.fallbacks or target not in lowering.lowerings


def _is_free_view(node: Any) -> bool:
    return (is_view(node) and node.target is not torch.ops.aten.clone.default) or node.target in _FREE_VIEWS


def _readers_of(node: Any) -> Iterator[Any]:
    for user in node.users:
        yield from _readers_of(user) if _is_free_view(user) else [user]


def _is_stored_anyway(node: Any, fused: Collection[Any], fusion: Fusion) -> bool:
    while _is_free_view(node):
        node = node.args[0]
    others = [reader for reader in _readers_of(node) if reader not in fusion.nodes]
    return _is_library_call(node) or node in fused or any(map(_is_library_call, others))


def savings_of(fusion: Fusion, fused: Collection[Any]) -> Savings:
    """`fused` holds the nodes of all the graph's fusions."""
    first = fusion.products[0]
    if len(fusion.nodes) == 1 and not (first.is_convolution and first.addend is not None):
        return Savings(0, False, False)  # ATen's matrix products add their addends themselves.
    needs_memory = [_is_library_call(reader) or reader in fused for reader in _readers_of(fusion.last)]
    kernel_after = not all(needs_memory)
    saved = len(fusion.products) * bytes_of(first.output) + bytes_of(fusion.output) * (any(needs_memory) - kernel_after)
    for tensor in fusion.tensors:
        if any(tensor.node is product.addend for product in fusion.products):
            continue
        if _is_stored_anyway(tensor.node, fused, fusion):
            saved += bytes_of(tensor.layout)
        else:
            saved, kernel_after = saved - bytes_of(tensor.layout), True
    return Savings(saved, True, kernel_after)
