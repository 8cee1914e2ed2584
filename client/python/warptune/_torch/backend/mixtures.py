"""Finds whole layers of experts in a graph, as transformers writes them around two `grouped_mm`:

    sorted, order = routes.flatten().sort()
    ends = histc(sorted, experts, 0, experts - 1).cumsum(0)
    gate, up = grouped_mm(x[order // top], gate_up, ends).chunk(2, -1)
    results = grouped_mm(activation(gate, up), down, ends) * weights.flatten()[order, None]
    y = results[inverse of order].view(tokens, top, -1).sum(1)

The rows whose route names no expert may be set to zero on the way.
"""

import contextlib
import operator
from typing import Any

import torch

from ..._expressions import Node, constant_of, variable
from ..._operation import Operation
from .editing import movable_nodes, new_node, new_op_node
from .pointwise import CAST, fill_value_of, formula_of
from .tensors import UnsupportedError, rows_of, tensor_of

aten, prims = torch.ops.aten, torch.ops.prims

_COUNTED_TYPES = torch.int32, torch.int64, torch.float32


def _require(condition: object) -> None:
    if not condition:
        raise UnsupportedError("it is no layer of experts")


def _arguments(node: Any, target: Any, count: int, **options: Any) -> tuple[Any, ...]:
    """Those of a node that calls `target` with so many, and with these options."""
    _require(getattr(node, "target", None) is target and len(node.args) == count)
    _require(node.kwargs == options if options else not node.kwargs)
    return tuple(node.args)


def _shape_of(node: Any) -> tuple[int, ...]:
    _require(rows_of(node) is None)
    return tuple(tensor_of(node).shape)


def _indexed(node: Any) -> tuple[Any, Any]:
    """The tensor and the index of `tensor[index]`."""
    tensor, indices = _arguments(node, aten.index.Tensor, 2)
    _require(len(indices) == 1)
    return tensor, indices[0]


def _column(node: Any) -> Any:
    """The vector of `vector[:, None]`."""
    vector, axis = _arguments(node, aten.unsqueeze.default, 2)
    _require(len(_shape_of(vector)) == 1 and axis in (1, -1))
    return vector


def _inverted(node: Any) -> Any:
    """The permutation whose inverse the node is."""
    _, indices, places = _arguments(node, aten.index_put.default, 3)
    _require(getattr(places, "target", None) is prims.iota.default and len(indices) == 1)
    _require((places.kwargs["start"], places.kwargs["step"]) == (0, 1))
    _require(_shape_of(node) == _shape_of(places) == _shape_of(indices[0]))
    return indices[0]


class Mixture:
    """The layer that ends in a sum. Raises UnsupportedError if there is none.

    Attributes:
        result: The last node, which has the type of the layer's input.
    """

    def __init__(self, total: Any) -> None:
        by_token, axes = _arguments(total, aten.sum.dim_IntList, 2)
        _require(axes == [1] and len(_shape_of(by_token)) == 3)
        self._tokens, self._top, hidden = _shape_of(by_token)
        by_route = _arguments(by_token, aten.reshape.default, 2)[0]
        weighted, inverse = _indexed(by_route)
        self._order = _inverted(inverse)
        self._sort, item = _arguments(self._order, operator.getitem, 2)
        (self._routes,) = _arguments(self._sort, aten.sort.default, 1)
        _require(item == 1 and _shape_of(self._routes) == (self._tokens * self._top,))
        _require(_shape_of(weighted) == (self._tokens * self._top, hidden))
        self._inside = {total, by_token, by_route, weighted}  # The nodes that depend on the first product.

        results, shares = _arguments(weighted, aten.mul.Tensor, 2)
        self._weights, order = _indexed(_column(shares))
        _require(order is self._order and _shape_of(self._weights) == _shape_of(self._routes))
        activated, self._down = self._product(results)
        self._splits: set[Any] = set()
        self._formulas: dict[Any, Node] = {}
        self._formula = self._activation(activated)
        _require(len(self._splits) == 1)
        rows, self._gate_up = self._product(self._splits.pop().args[0])
        self._x, token_of_row = _indexed(self._unmasked(rows, _shape_of(self._down)[0]))
        _require(_arguments(token_of_row, aten.div.Tensor_mode, 2, rounding_mode="floor") == (self._order, self._top))
        experts, inner, _ = _shape_of(self._down)
        _require(_shape_of(self._x) == (self._tokens, hidden))
        _require(_shape_of(self._gate_up) == (experts, hidden, 2 * inner))

        # Otherwise the products would be needed all the same, as they are for a backward pass.
        _require(all(user in self._inside for node in self._inside - {total} for user in node.users))
        is_narrowed = [user.target for user in total.users] == [CAST]
        has_type = tensor_of(total).dtype == tensor_of(self._x).dtype
        self.result = next(iter(total.users)) if is_narrowed and not has_type else total
        _require(tensor_of(self.result).dtype == tensor_of(self._x).dtype)

    def _require_sorted_routes(self, node: Any) -> None:
        _require(_arguments(node, operator.getitem, 2) == (self._sort, 0))

    def _unmasked(self, node: Any, experts: int) -> Any:
        """The node, or its input if it only zeroes the rows that have no expert."""
        if getattr(node, "target", None) is not aten.where.self:
            return node
        mask, zero, rows = node.args
        routes, bound = _arguments(_column(mask), aten.ge.Scalar, 2)
        self._require_sorted_routes(routes)
        fill = fill_value_of(zero)
        _require(bound == experts and fill is not None and constant_of(fill) == 0)
        _require(_shape_of(node) == _shape_of(rows))
        return rows

    def _product(self, masked: Any) -> tuple[Any, Any]:
        """The rows and the weights of a `grouped_mm` over the sorted routes."""
        product = masked.args[2] if getattr(masked, "target", None) is aten.where.self else masked
        rows, weights, ends = _arguments(product, aten._grouped_mm.default, 3)
        _require(len(_shape_of(rows)) == 2 and len(_shape_of(weights)) == 3)
        experts = _shape_of(weights)[0]
        self._unmasked(masked, experts)
        counts, axis = _arguments(ends, aten.cumsum.default, 2, dtype=torch.int32)
        routes, *bins = _arguments(counts, aten.histc.default, 4)
        _require(experts > 1 and axis == 0 and bins == [experts, 0, experts - 1])
        _require(tensor_of(routes).dtype in _COUNTED_TYPES)
        self._require_sorted_routes(routes.args[0] if routes.target is CAST else routes)
        self._inside |= {masked, product}
        return rows, weights

    def _activation(self, node: Any) -> Node:
        if (constant := fill_value_of(node)) is not None:
            return constant
        if node not in self._formulas:
            is_half = node.target is operator.getitem
            self._formulas[node] = self._half(node) if is_half else formula_of(node, self._activation, is_f64=False)
            self._inside.add(node)
        return self._formulas[node]

    def _half(self, node: Any) -> Node:
        split, half = node.args
        both, width, axis = _arguments(split, aten.split.Tensor, 3)
        _require(axis in (1, -1) and _shape_of(both)[1:] == (2 * width,) and width == _shape_of(self._down)[1])
        self._splits.add(split)
        self._inside.add(split)
        return variable(("gate", "up")[half])

    def restated(self) -> Any:
        """Adds a call of `moe` to the graph. It can stand for `result`, and nothing reads it yet."""
        graph, inner, shape = self.result.graph, _shape_of(self._down)[1], [self._tokens, self._top]
        operation = Operation("moe", ("", "", "", "", str(self._formula)))
        weights = self._weights.args[0] if self._weights.target is aten.reshape.default else self._weights
        is_narrowed = weights.target is CAST and weights.meta["val"].dtype in (torch.float16, torch.bfloat16)
        if is_narrowed and weights.args[0].meta["val"].dtype == torch.float32:
            weights = weights.args[0]  # Inductor would not round them either.
        with graph.inserting_before(self.result):
            both, down = (
                new_node(graph, aten.permute.default, each, [0, 2, 1]) for each in (self._gate_up, self._down)
            )
            halves = [new_node(graph, aten.slice.Tensor, both, 1, first, first + inner) for first in (0, inner)]
            by_token = [new_node(graph, aten.reshape.default, each, shape) for each in (self._routes, weights)]
            call = new_op_node(graph, operation, [self._x, *halves, down, *by_token])
        call.meta = self.result.meta | call.meta
        return call


def mixtures_in(graph: Any) -> list[Mixture]:
    mixtures = []
    for node in movable_nodes(graph):
        with contextlib.suppress(UnsupportedError):
            mixtures.append(Mixture(node))
    return mixtures
