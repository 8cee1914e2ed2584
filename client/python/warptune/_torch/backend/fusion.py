"""Finds how much of the pointwise work after a product fits in its epilogue.

A launch has one output. So a fusion is a set of nodes of which only the last is read by the rest of the graph.
"""

import dataclasses
import functools
import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ..._arrays.layout import Layout, dense_strides, layout_of, strides_of
from ..._errors import InvalidArgumentError
from ..._expressions import Leaf, Node, parse, variable
from ..._operation import Operation
from ..._plans import plan_of
from .pointwise import CAST, fill_value_of, filled, formula_of, literal
from .products import FLOATS, Argument, Product
from .readers import needs_memory, readers_of
from .tensors import UnsupportedError, aligned_tensor_of, has_rows, is_dynamic, rows_of, tensor_of, with_rows
from .views import expanded, identity_of, is_view, reshaped, slowest_first, strided, viewed

# The limits of docs/limits.md.
_MOST_TENSORS, _MOST_NODES, _MOST_LEVELS = 8, 512, 40

_PAIRS = {"matmul": "matmul_pair", "packed_linear": "packed_pair"}

ToOutput = Callable[[Any], Any]
"""Takes a tensor of some node's shape, and views it with the axes of the product's output."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """One product, or several that share an input, with the nodes that the launch's epilogue replaces."""

    products: tuple[Product, ...]
    nodes: tuple[Any, ...]  # In the graph's order, with the products' own.
    operation: Operation
    arguments: tuple[Argument, ...]  # The operands, then the epilogue's tensors.
    output: Layout
    axes: tuple[int, ...]  # The last node's axes, in the order in which they are a reshape of the output.
    rivals: tuple[Product, ...]  # What ATen would compute instead.
    parts: tuple["Fusion", ...] = ()  # If it joins fusions, these are its output's columns.

    @functools.cached_property
    def line(self) -> str:
        layouts = [argument.layout for argument in self.arguments]
        plan = plan_of(self.operation, layouts, self.output, [0] * (len(layouts) + 1))
        assert not plan.copies
        return plan.line

    @property
    def is_dynamic(self) -> bool:
        return is_dynamic(self.output)

    def with_rows(self, rows: int) -> "Fusion":
        """The fusion when its dynamic rows are so many."""

        def resized(arguments: Sequence[Argument]) -> tuple[Argument, ...]:
            return tuple(each._replace(layout=with_rows(each.layout, rows)) for each in arguments)

        products, rivals = (
            tuple(each._replace(operands=resized(each.operands), output=with_rows(each.output, rows)) for each in group)
            for group in (self.products, self.rivals)
        )
        output = with_rows(self.output, rows)
        return dataclasses.replace(
            self, products=products, rivals=rivals, arguments=resized(self.arguments), output=output
        )

    @property
    def last(self) -> Any:
        return self.nodes[-1]

    @property
    def operand_dtype(self) -> Any:
        return tensor_of(self.products[0].node).dtype

    @property
    def tensors(self) -> tuple[Argument, ...]:
        return self.arguments[len(self.arguments) - len(self.operation.tensors) :]


class _Value(NamedTuple):
    """A node's value, which depends on the product."""

    formula: Node
    places: Any  # A meta tensor of the node's shape, whose strides count elements of the output in row-major order.


class _Epilogue:
    """An epilogue that grows by one node at a time."""

    def __init__(self, products: Sequence[Product]) -> None:
        self._products, self._output = tuple(products), products[0].output
        self._letters, self._rows = products[0].coordinates(), rows_of(products[0].node)
        self._is_f64 = tensor_of(products[0].node).dtype == torch.float64
        self._tensors: dict[Argument, Leaf] = {}
        self.values: dict[Any, _Value] = {}
        places = strided(self._output.shape, dense_strides(self._output.shape))
        for product, suffix in zip(products, ("", "2"), strict=False):
            formula = filled(parse("x * y"), {"x": variable(f"acc{suffix}"), "y": literal(product.alpha)})
            if product.addend is not None:
                addend = self._read(product.addend, self._spread_addend, f"bias{suffix}")
                formula = filled(parse("x + y * z"), {"x": formula, "y": addend, "z": literal(product.beta)})
            self.values[product.node] = _Value(formula, places)

    def _spread_addend(self, tensor: Any) -> Any:
        if self._products[0].is_convolution:
            tensor = reshaped(tensor, [tensor.numel(), *[1] * (len(self._output.shape) - 2)])
        return expanded(tensor, self._output.shape)

    def add(self, node: Any) -> None:
        """Takes in a node that reads one of `values`, or raises UnsupportedError."""
        known = [self.values[each] for each in node.all_input_nodes if each in self.values]
        places = known[0].places
        if tensor_of(node).numel() != places.numel() or not has_rows(node, self._rows):
            raise UnsupportedError("the product is broadcast or reduced")
        if is_view(node):
            self.values[node] = known[0]._replace(places=viewed(node, places))
            return
        places = reshaped(places, [*[1] * (tensor_of(node).dim() - places.dim()), *places.shape])
        if places.shape != tensor_of(node).shape or len({_spacing_of(each.places) for each in known}) > 1:
            raise UnsupportedError("the product meets itself at another place")

        def to_output(tensor: Any) -> Any:
            return reshaped(expanded(tensor, places.shape).permute(slowest_first(places)), self._output.shape)

        def formula_of_input(other: Any) -> Node:
            return self.values[other].formula if other in self.values else self._read(other, to_output)

        formula = formula_of(node, formula_of_input, self._is_f64)
        elements = [leaf for leaf in formula.leaves if leaf.name != "acc"]
        if len(elements) > _MOST_TENSORS or formula.size > _MOST_NODES or formula.depth > _MOST_LEVELS:
            raise UnsupportedError("the epilogue is too long")
        self.values[node] = _Value(formula, places)

    def _read(self, node: Any, to_output: ToOutput, name: str | None = None, must_be_input: bool = False) -> Node:
        """The formula of a value that does not depend on the product.

        What follows pointwise from the graph's inputs, such as a batch norm's scale, is computed in the epilogue too.
        Otherwise it would need a kernel of its own.
        """
        if (constant := fill_value_of(node)) is not None:
            return constant
        if rows_of(node) is not None and not has_rows(node, self._rows):
            raise UnsupportedError("a tensor has other dynamic rows than the product")
        is_input, before = node.op in ("placeholder", "get_attr"), dict(self._tensors)
        try:
            if is_view(node):
                return self._read(node.args[0], lambda tensor: to_output(viewed(node, tensor)), name, must_be_input)
            if not is_input:
                return self._computed(node, to_output, name, must_be_input or not _widens(node))
        except UnsupportedError:
            self._tensors = before
        if must_be_input and not is_input:
            raise UnsupportedError("the value is computed in the graph")
        return Node("leaf", value=self._leaf(node, to_output, name))

    def _computed(self, node: Any, to_output: ToOutput, name: str | None, must_be_input: bool) -> Node:
        shape = tensor_of(node).shape

        def formula_of_input(other: Any) -> Node:
            return self._read(other, lambda tensor: to_output(expanded(tensor, shape)), name, must_be_input)

        formula = formula_of(node, formula_of_input, self._is_f64)
        if formula.size > _MOST_NODES or sum(leaf.coordinates is None for leaf in formula.leaves) > 1:
            raise UnsupportedError("it is cheaper to read the value than to compute it")
        return formula

    def _leaf(self, node: Any, to_output: ToOutput, name: str | None) -> Leaf:
        tensor, output = aligned_tensor_of(node), self._output
        if tensor.dtype not in (*FLOATS, torch.bool) or tensor.device != tensor_of(self._products[0].node).device:
            raise UnsupportedError("an epilogue cannot read the tensor")
        stored = tensor.stride()
        if self._products[0].is_convolution and tensor.shape == output.shape and 0 not in stored:
            stored = tuple(strides_of(output))  # Inductor keeps the tensors around a convolution in one memory format.
        seen = to_output(strided(tensor.shape, stored))
        in_output = [
            axis for axis in slowest_first(strided(output.shape, strides_of(output))) if output.shape[axis] > 1
        ]
        axes = [axis for axis in in_output if seen.stride(axis) != 0]
        letters: tuple[str, ...] | None = tuple(self._letters[axis] for axis in axes)
        if len(axes) > 1 and axes == in_output:
            if min(axes, key=seen.stride) != axes[-1]:
                raise UnsupportedError("the tensor lies across the output, so reading it would be slow")
            axes, letters = list(range(seen.dim())), None
        layout = layout_of(tensor)._replace(shape=tuple(map(seen.size, axes)), strides=tuple(map(seen.stride, axes)))
        argument = Argument(node, stored, layout._replace(dtype="int8") if tensor.dtype == torch.bool else layout)
        # The letters are part of the key, since one vector may be read along the rows and along the columns.
        key: Any = argument, letters
        if key not in self._tensors:
            is_free = name and all(leaf.name != name for leaf in self._tensors.values())
            self._tensors[key] = Leaf(name if name and is_free else f"t{len(self._tensors)}", letters)
        return self._tensors[key]

    def ending_at(self, nodes: Sequence[Any]) -> Fusion:
        formula, places = self.values[nodes[-1]]
        used = {argument: leaf.name for argument, leaf in self._tensors.items() if leaf in formula.leaves}
        first, *others = self._products
        kind = _PAIRS[first.operation.kind] if others else first.operation.kind
        operation = first.operation._replace(kind=kind, expression=str(formula), tensors=(*used.values(),))
        arguments = (*first.operands, *(other.operands[1] for other in others), *(key[0] for key in used))
        result = layout_of(tensor_of(nodes[-1]))
        output = self._output._replace(dtype=result.dtype, bits=result.bits)
        axes = (*slowest_first(places),)
        fusion = Fusion(self._products, (*nodes,), operation, arguments, output, axes, rivals=self._products)
        try:
            _ = fusion.line
        except InvalidArgumentError as error:
            raise UnsupportedError(str(error)) from None
        return fusion


def _spacing_of(places: Any) -> tuple[tuple[int, int, int], ...]:
    """The axes that have more than one element, counted from the last, with their extents and strides."""
    return tuple((a, places.size(a), places.stride(a)) for a in range(-places.dim(), 0) if places.size(a) > 1)


def _widens(node: Any) -> bool:
    return bool(node.target is CAST and node.meta["val"].dtype.itemsize >= node.args[0].meta["val"].dtype.itemsize)


def _is_worth_storing(node: Any, formula: Node) -> bool:
    dtype = tensor_of(node).dtype
    if is_view(node) or _widens(node) or dtype not in FLOATS:  # Inductor does those for free, where it reads a value.
        return False
    # A residual sum that only a norm reads stays in f32 in Inductor's kernel. Stored in 16 bits, it would lose digits.
    reads_whole_tensor = any(leaf.coordinates is None and not leaf.name.startswith("acc") for leaf in formula.leaves)
    return dtype.itemsize > 2 or not reads_whole_tensor or any(map(needs_memory, readers_of(node)))


def _longest_fusion(products: Sequence[Product], positions: Mapping[Any, int], taken: Collection[Any]) -> Fusion | None:
    """None if the products' values never meet in one node."""
    epilogue, roots = _Epilogue(products), [product.node for product in products]
    waiting, nodes = sorted((positions[root], root) for root in roots), []
    unread: dict[Any, set[Any]] = {}  # Each value's users that have not been taken in.
    longest = None
    while waiting:
        _, node = heapq.heappop(waiting)
        try:
            if node in taken or node not in positions:
                break
            if node not in roots:
                epilogue.add(node)
            elif any(each in epilogue.values for each in node.all_input_nodes):
                break
            nodes.append(node)
            unread = {each: rest for each, users in unread.items() if (rest := users - {node})} | {node: {*node.users}}
            is_whole = len(unread) == 1 and all(root in nodes for root in roots)
            if is_whole and (node in roots or _is_worth_storing(node, epilogue.values[node].formula)):
                longest = epilogue.ending_at(nodes)
        except UnsupportedError:
            if node in roots:
                raise
            break
        for user in node.users:
            if (entry := (positions.get(user, len(positions) + id(user)), user)) not in waiting:
                heapq.heappush(waiting, entry)
    return longest


def bare_products_of(fusion: Fusion) -> list[Fusion]:
    """A fusion for each of its products, with nothing but the addend. There are none if that is all it has."""
    if len(fusion.nodes) == 1 or fusion.rivals != fusion.products:
        return []
    return [_Epilogue([product]).ending_at([product.node]) for product in fusion.products]


def _can_pair(first: Product, second: Product) -> bool:
    if first.operation != second.operation or first.operation.kind not in _PAIRS or len(first.operands) > 2:
        return False
    (a, b), (other_a, other_b) = first.operands, second.operands
    is_alike = len(a.layout.shape) == 2 and (a.layout, b.layout.shape) == (other_a.layout, other_b.layout.shape)
    return is_alike and identity_of(a.node) == identity_of(other_a.node)


def fusions_of(products: Sequence[Product], positions: Mapping[Any, int]) -> tuple[list[Fusion], dict[Any, str]]:
    """Fusions that share no node, and the reason for each product's node that is in none.

    Args:
        products: In the graph's order.
        positions: The place of each node that may be fused.
    """
    fusions, reasons = [], {}
    taken: set[Any] = set()
    # The later of two products takes their sum. So each term of a long sum has one addition, instead of the first all.
    for index, product in reversed([*enumerate(products)]):
        if product.node in taken:
            continue
        partners = [other for other in products[:index] if other.node not in taken and _can_pair(product, other)]
        for members in *([partner, product] for partner in partners), [product]:
            try:
                fusion = _longest_fusion(members, positions, taken)
            except UnsupportedError as error:
                fusion, reasons[product.node] = None, str(error)
            if fusion:
                fusions.append(fusion)
                taken |= {*fusion.nodes}
                break
    return fusions[::-1], {node: reason for node, reason in reasons.items() if node not in taken}
