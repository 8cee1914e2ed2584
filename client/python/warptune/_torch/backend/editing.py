"""Adds nodes to a graph, and removes them."""

from typing import Any

import torch
from torch._inductor.virtualized import V


def new_node(graph: Any, target: Any, *arguments: Any, **options: Any) -> Any:
    """A node with its fake value, where the graph is inserting."""
    node = graph.call_function(target, arguments, options)
    with V.fake_mode:
        node.meta["val"] = target(*torch.fx.node.map_arg(arguments, lambda each: each.meta["val"]), **options)
    return node


def erase_if_unused(node: Any) -> None:
    """Also erases the nodes that only it read."""
    if node.op == "call_function" and not node.users and not node._erased and not node.is_impure():
        inputs = node.all_input_nodes
        node.graph.erase_node(node)
        for each in inputs:
            erase_if_unused(each)
