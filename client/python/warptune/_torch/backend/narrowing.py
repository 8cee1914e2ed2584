"""Leaves out the rows of products that nothing reads.

A language model's prefill often keeps only its last token, and a classifier only its first. Everything after the last
attention treats rows apart, so that slice can come before the last layer's products instead of after them.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import tensors
from .editing import infer_value, new_node
from .pointwise import CAST
from .readers import reads_memory_order, takes_any_strides
from .views import SPLITS

aten = torch.ops.aten

_PRODUCTS = aten.mm.default, aten.addmm.default
_REDUCTIONS = aten.mean.dim, aten.sum.dim_IntList, aten.amax.default, aten.var_mean.correction


class _Window(NamedTuple):
    """The indices `start:end` of each run of `extent` indices along an axis. A reshape may merge several runs."""

    axis: int
    extent: Any  # A number, or the graph's input that holds a dynamic size.
    start: int | None
    end: int | None


def _value_of(size: Any) -> Any:
    return size.meta["val"] if isinstance(size, torch.fx.Node) else size


def _least(size: Any) -> Any:
    """`statically_known_true` takes a size for positive even where its range starts at 0."""
    return size if isinstance(size, int) else size.node.shape_env.bound_sympy(size.node.expr).lower


def _shape_of(node: Any) -> Sequence[Any]:
    """That of its first tensor, if it has several."""
    value = node.meta.get("val") if isinstance(node, torch.fx.Node) else None
    value = value[0] if isinstance(value, tuple | list) and value else value
    return value.shape if isinstance(value, torch.Tensor) else ()


def _is_pointwise(target: Any) -> bool:
    tags = getattr(target, "tags", ())
    is_pure = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
    return target is CAST or (is_pure and target.namespace == "aten" and not target._schema.is_mutable)


def _broadcast(window: _Window, node: Any, argument: Any) -> _Window | None:
    axis = window.axis + len(_shape_of(argument)) - len(_shape_of(node))
    is_repeated = axis < 0 or statically_known_true(_shape_of(argument)[axis] == 1)
    return None if is_repeated else window._replace(axis=axis)


def _before_reshape(window: _Window, node: Any) -> _Window | None:
    """The window lies on the axis that has as many elements after it, if whole runs make up that axis."""
    after, shape = math.prod(_shape_of(node)[window.axis + 1 :]), _shape_of(node.args[0])
    for axis, size in enumerate(shape):
        has_whole_runs = statically_known_true(size % _value_of(window.extent) == 0)
        if has_whole_runs and statically_known_true(math.prod(shape[axis + 1 :]) == after):
            return window._replace(axis=axis)
    return None


def _windows_behind(node: Any, window: _Window) -> list[_Window | None] | None:
    """What a node's window reads of each argument, with None for all of it. None if the node cannot be narrowed."""
    source, rest, rank = node.args[0], [None] * (len(node.args) - 1), len(_shape_of(node))
    if node.target in _PRODUCTS:
        addend = [_broadcast(window, node, each) for each in node.args[:-2]]
        return [*addend, window, None] if window.axis == 0 else None
    if _is_pointwise(node.target):
        return [_broadcast(window, node, each) for each in node.args]
    if node.target is aten.reshape.default:
        return [before, None] if (before := _before_reshape(window, node)) else None
    if node.target in SPLITS or node.target is aten.slice.Tensor:
        place = 2 if node.target in SPLITS else 1
        return [window, *rest] if len(node.args) > place and node.args[place] % rank != window.axis else None
    if node.target is operator.getitem and source.target in (*_REDUCTIONS, *SPLITS):
        return [window, None]
    # An axis that was reduced has one index left, so no window lies on it.
    return [window, *rest] if node.target in _REDUCTIONS and len(_shape_of(source)) == rank else None


def _infer_views(node: Any) -> None:
    """The node has new strides, and so have its views."""
    infer_value(node)
    for user in node.users:
        if user.target is operator.getitem or user.target.is_view:
            _infer_views(user)


class Narrowing:
    """Finds what can be narrowed in a functional ATen graph.

    Attributes:
        products: Those of which at most half of the rows are read.
    """

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        inputs = graph.find_nodes(op="placeholder")
        self._sizes = {each.meta["val"].node.expr: each for each in inputs if self._is_size(each)}
        self._windows: dict[Any, _Window] = {}  # All that is read of each node that can be narrowed.
        self._reads: dict[Any, Sequence[_Window | None]] = {}  # By those nodes and the slices, of each argument.
        # A narrowed result may have its axes in another order, which pointwise work passes on.
        keep_their_order: set[Any] = set()
        for node in reversed(graph.nodes):
            if any(user in keep_their_order or reads_memory_order(user) for user in node.users):
                keep_their_order.add(node)
            elif node.op == "call_function" and not any(
                isinstance(each, torch.fx.Node) for each in node.kwargs.values()
            ):
                self._visit(node)
        self.products = [node for node in self._windows if node.target in _PRODUCTS]

    @staticmethod
    def _is_size(node: Any) -> bool:
        return isinstance(node.meta.get("val"), torch.SymInt)

    def _as_argument(self, size: Any) -> Any:
        """None if it is dynamic and not one of the graph's inputs."""
        number = tensors.number_of(size)
        return self._sizes.get(size.node.expr) if number is None else number

    def _shape_around(self, node: Any, axis: int, middle: Sequence[Any]) -> list[Any]:
        """The node's shape as an argument, with other sizes in place of an axis."""
        sizes = [*map(self._as_argument, _shape_of(node))]
        return [*sizes[:axis], *middle, *sizes[axis + 1 :]]

    def _can_state(self, node: Any, window: _Window | None) -> bool:
        """Whether a reshape can state its sizes, with -1 for the window's axis. An empty tensor leaves that open."""
        is_filled = all(_least(size) > 0 for size in _shape_of(node))
        return window is None or (is_filled and None not in self._shape_around(node, window.axis, []))

    def _visit(self, node: Any) -> None:
        wanted = {window for user in node.users for window in self._read_by(user, node)}
        window = wanted.pop() if len(wanted) == 1 else None
        reads = _windows_behind(node, window) if window and node.args else None
        if window and reads and all(map(self._can_state, (node, *node.args), (window, *reads))):
            self._windows[node], self._reads[node] = window, reads
        elif taken := self._window_taken_by(node):
            self._reads[node] = [taken, *[None] * (len(node.args) - 1)]

    def _read_by(self, user: Any, node: Any) -> list[_Window | None]:
        reads = zip(user.args, self._reads.get(user, ()), strict=False)
        return [window for argument, window in reads if argument is node] or [None]

    def _window_taken_by(self, node: Any) -> _Window | None:
        """If the node is a slice of at most half of an axis, at a fixed distance from one of its ends."""
        if node.target not in (aten.slice.Tensor, aten.select.int) or node.kwargs or len(node.args) < 3:
            return None
        source, axis, start, *others = node.args
        if not all(isinstance(each, int | None) for each in (start, *others)) or others[1:] not in ([], [1]):
            return None
        axis %= len(_shape_of(source))
        if node.target is aten.select.int:
            end, length = start + 1 or None, 1
        else:
            end, length = others[0] if others else None, tensors.number_of(_shape_of(node)[axis]) or 0
        extent = self._as_argument(_shape_of(source)[axis])
        is_few = length and extent and statically_known_true(2 * length <= _value_of(extent))
        is_free = tensors.is_on_gpu(node.meta["val"]) and takes_any_strides(node)
        return _Window(axis, extent, start, end) if is_few and is_free else None

    def _cut(self, node: Any, window: _Window) -> Any:
        axis, graph = window.axis, self._graph
        runs = new_node(graph, aten.reshape.default, node, self._shape_around(node, axis, [-1, window.extent]))
        kept = new_node(graph, aten.slice.Tensor, runs, axis + 1, window.start, window.end)
        return new_node(graph, aten.reshape.default, kept, self._shape_around(node, axis, [-1]))

    def apply(self) -> None:
        """Narrows the products, and the nodes between them and their slices."""
        narrowed = {*self.products}
        cuts: dict[tuple[Any, _Window], Any] = {}
        for node, reads in reversed(self._reads.items()):
            arguments = [*node.args]
            if node not in narrowed and narrowed.isdisjoint(node.all_input_nodes):
                continue
            if node not in self._windows:  # It is the slice, and its input now holds nothing else.
                node.args = (*arguments[:2], 0)
                _infer_views(node)
                continue
            for place, (argument, window) in enumerate(zip(node.args, reads, strict=True)):
                if window and argument not in narrowed:
                    with self._graph.inserting_before(node):
                        cut = cuts.get((argument, window)) or self._cut(argument, window)
                    arguments[place] = cuts[argument, window] = cut
            if node.target is aten.reshape.default:
                arguments[1] = self._shape_around(node, self._windows[node].axis, [-1])
            node.args = (*arguments,)
            infer_value(node)
            narrowed.add(node)
