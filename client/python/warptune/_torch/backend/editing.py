"""Adds nodes to a graph, and removes them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor.virtualized import V

from ..._operation import Operation


def movable_nodes(graph: Any) -> dict[Any, int]:
    """The nodes before the first that writes to a tensor in place. A fusion reads its inputs later than they did."""
    positions: dict[Any, int] = {}
    for node in graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable:
            break
        positions[node] = len(positions)
    return positions


def infer_value(node: Any) -> None:
    """Gives a node the fake value that follows from those of its arguments."""
    arguments, options = torch.fx.node.map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
    with V.fake_mode:
        node.meta["val"] = node.target(*arguments, **options)


def new_node(graph: Any, target: Any, *arguments: Any, **options: Any) -> Any:
    """A node with its fake value, where the graph is inserting."""
    node = graph.call_function(target, arguments, options)
    infer_value(node)
    return node


def new_op_node(graph: Any, operation: Operation, arrays: Sequence[Any]) -> Any:
    """A call of one of warptune's custom ops. Inductor will give it arrays with the strides that these have."""
    call = new_node(graph, getattr(torch.ops.warptune, operation.kind).default, repr(operation), [*arrays], [])
    call.meta["eager_input_vals"] = (repr(operation), [each.meta["val"] for each in arrays], []), {}
    return call


def erase_if_unused(node: Any) -> None:
    """Also erases the nodes that only it read."""
    if node.op == "call_function" and not node.users and not node._erased and not node.is_impure():
        inputs = node.all_input_nodes
        node.graph.erase_node(node)
        for each in inputs:
            erase_if_unused(each)
