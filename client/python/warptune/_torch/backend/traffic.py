"""Says what a fusion takes away from Inductor's own kernels.

Inductor would merge the pointwise work with a norm or with other work that follows. That kernel then stays, and the
fusion only spares it some reads and writes.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from ..._arrays.layout import Layout
from .fusion import Fusion
from .readers import needs_memory, readers_of, source_of


class Savings(NamedTuple):
    """The difference to Inductor's kernels, apart from the product's."""

    bytes: int  # Of reads and writes. It is negative if the epilogue needs a tensor that Inductor would never store.
    kernel_before: bool  # Inductor runs a kernel for the work after the product.
    kernel_after: bool  # Some of that kernel's work remains.


def bytes_of(layout: Layout) -> int:
    return math.prod(layout.shape) * layout.bits // 8


def _is_stored_anyway(node: Any, fused: Collection[Any], fusion: Fusion) -> bool:
    node = source_of(node)
    others = [reader for reader in readers_of(node) if reader not in fusion.nodes]
    return needs_memory(node) or node in fused or any(map(needs_memory, others))


def savings_of(fusion: Fusion, fused: Collection[Any]) -> Savings:
    """`fused` holds the nodes of all the graph's fusions."""
    first = fusion.products[0]
    if fusion.parts:  # A small kernel joins the parts' biases.
        return Savings(0, False, bool(fusion.tensors))
    if len(fusion.nodes) == 1 and not (first.is_convolution and first.addend is not None):
        return Savings(0, False, False)  # ATen's matrix products add their addends themselves.
    from_memory = [needs_memory(reader) or reader in fused for reader in readers_of(fusion.last)]
    kernel_after = not all(from_memory)
    saved = len(fusion.products) * bytes_of(first.output) + bytes_of(fusion.output) * (any(from_memory) - kernel_after)
    for tensor in fusion.tensors:
        if any(tensor.node is product.addend for product in fusion.products):
            continue
        if _is_stored_anyway(tensor.node, fused, fusion):
            saved += bytes_of(tensor.layout)
        else:
            saved, kernel_after = saved - bytes_of(tensor.layout), True
    return Savings(saved, True, kernel_after)
