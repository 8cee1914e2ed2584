"""Tells which of a graph's values Inductor keeps in memory, and which it may compute where they are read."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._inductor import lowering

from .views import is_view

_SLICES = torch.ops.aten.slice.Tensor, torch.ops.aten.select.int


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
