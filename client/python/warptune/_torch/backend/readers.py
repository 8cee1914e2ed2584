"""Tells which of a graph's values Inductor keeps in memory, and which it may compute where they are read."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._inductor import lowering

from .views import is_view

_SLICES = torch.ops.aten.slice.Tensor, torch.ops.aten.select.int
_AS_TYPE = torch.ops.aten.view.dtype, torch.ops.aten.view_as_complex.default


def needs_memory(node: Any) -> bool:
    """Whether its inputs and results are in memory: it is a library's call, or the graph's input or output."""
    target = node.args[0].target if node.target is operator.getitem else node.target
    return target in lowering.needs_realized_inputs or target in lowering.fallbacks or target not in lowering.lowerings


def _is_free_view(node: Any) -> bool:
    return (is_view(node) and node.target is not torch.ops.aten.clone.default) or node.target in _SLICES


def source_of(node: Any) -> Any:
    """The node whose memory this one views, or else this one."""
    return source_of(node.args[0]) if _is_free_view(node) else node


def readers_of(node: Any) -> Iterator[Any]:
    """The nodes that read its value, directly or through views."""
    for user in node.users:
        yield from readers_of(user) if _is_free_view(user) else [user]


def reads_memory_order(node: Any) -> bool:
    """Whether its values follow from how its input lies in memory."""
    return isinstance(node.target, torch._ops.OpOverload) and (
        "strided" in node.target.name() or node.target in _AS_TYPE
    )


def takes_any_strides(node: Any) -> bool:
    """Whether nothing depends on how the node's value lies in memory, as an output or a user's own kernel may."""
    for user in node.users:
        target = user.target
        is_of_aten = isinstance(target, torch._ops.OpOverload) and target.namespace in ("aten", "prims")
        if target is not operator.getitem and (not is_of_aten or reads_memory_order(user)):
            return False
        if (target is operator.getitem or target.is_view or _is_free_view(user)) and not takes_any_strides(user):
            return False
    return True
