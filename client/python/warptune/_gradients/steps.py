"""Cuts expressions of any size into steps that each fit one launch, and that round nothing but the final results."""

from collections.abc import Mapping
from typing import NamedTuple

from .._dtypes import INTEGER_TYPES
from .._expressions import Node, is_integer, number, variable
from .._operation import Operation
from .derivatives import GRAD, is_selection

# The limits of one expression, from docs/problems.md.
_MOST_NODES, _MOST_LEVELS, _MOST_TENSORS = 512, 40, 8


class Sum(NamedTuple):
    """The tensor `source`, broadcast along the axes `before` and summed over those that `after` lacks."""

    dtype: str
    source: str
    before: int
    after: int


Step = Operation | Sum
"""An operation is an elementwise expression of tensors that broadcast against each other."""


class Steps:
    """The steps so far, in order and by the name of the tensor that each makes. Equal subexpressions share one step.

    Args:
        dtypes: The type of each variable that is a tensor. The others are scalars.
        real: The type in which floats are computed: "f32" or "f64".
    """

    def __init__(self, dtypes: Mapping[str, str], real: str) -> None:
        self.steps: dict[str, Step] = {}
        self._dtypes, self._real = dict(dtypes), real
        self._fitted: dict[Node, Node] = {}
        self._names: dict[Step, str] = {}

    def store(self, node: Node, dtype: str | None = None) -> str:
        """The name of a tensor that gives the node's value when it is converted to `dtype`. By default it is exact."""
        if node.op == "leaf" and node.value.name in self._dtypes:
            return str(node.value.name)
        if GRAD.value.name in self._dtypes and is_selection(node):
            dtype = self._dtypes[GRAD.value.name]
        if node.op == "sum":
            return self._sum(node, dtype or self._real)
        node = self._fit(node)
        if dtype is None:
            dtype = "i64" if self._is_integer(node) else self._real
        tensors = self._tensors_of(node)
        if self._real == "f64" and all(self._dtypes[name] != "f64" for name in tensors):
            # A launch computes in f64 only if one of its tensors has that type.
            if dtype in INTEGER_TYPES:
                node = self._with_f64_tensor(node)
                tensors = self._tensors_of(node)
            else:
                dtype = "f64"
        scalars = tuple(leaf.name for leaf in node.leaves if leaf.name not in tensors)
        return self._name_of(Operation("elementwise", None, str(node), tensors=tensors, scalars=scalars, dtype=dtype))

    def _is_integer(self, node: Node) -> bool:
        return is_integer(node, [name for name, each in self._dtypes.items() if each in INTEGER_TYPES])

    def _with_f64_tensor(self, node: Node) -> Node:
        """The same integer expression, whose comparisons of floats are then made in f64."""
        return self._fit(Node("where", variable(self.store(number(1.0))), node, number(0)))

    def _sum(self, node: Node, dtype: str) -> str:
        source = self.store(node.arguments[0])
        # PyTorch sums 16-bit floats in f32, and rounds once.
        is_rounded_once = self._real == "f32" and dtype == self._dtypes[source] and dtype in ("f16", "bf16")
        return self._name_of(Sum(dtype if is_rounded_once else self._real, source, *node.value))

    def _name_of(self, step: Step) -> str:
        name = self._names.setdefault(step, f"step{len(self.steps)}")
        self.steps[name], self._dtypes[name] = step, step.dtype
        return name

    def _tensors_of(self, node: Node) -> tuple[str, ...]:
        return tuple(leaf.name for leaf in node.leaves if leaf.name in self._dtypes)

    def _fit(self, node: Node) -> Node:
        """An equal node within the limits and with no sum, whose largest parts have become steps of their own."""
        if node.op == "sum":
            return variable(self.store(node))
        if node.op == "**" and not self._is_integer(node) and all(map(self._is_integer, node.arguments)):
            # The operation may round this power. So may a step, in which coordinates have become i32 tensors.
            node = Node("**", Node("*", number(1.0), node.arguments[0]), node.arguments[1])
        if node not in self._fitted:
            arguments = [self._fit(argument) for argument in node.arguments]
            while True:
                fitted = node.with_arguments(arguments)
                if len(self._tensors_of(fitted)) > _MOST_TENSORS:
                    largest = max(arguments, key=lambda argument: len(self._tensors_of(argument)))
                elif fitted.depth > _MOST_LEVELS:
                    largest = max(arguments, key=lambda argument: argument.depth)
                elif fitted.size > _MOST_NODES:
                    largest = max(arguments, key=lambda argument: argument.size)
                else:
                    break
                arguments[arguments.index(largest)] = variable(self.store(largest))
            self._fitted[node] = self._fitted[fitted] = fitted
        return self._fitted[node]
