"""Restates a product whose result is cut in two, as with gate and up in one weight, as a product for each half.

The halves can then become a gated pair. Where they do not, the graph is put back as it was.
"""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .editing import erase_if_unused, new_node
from .views import SPLITS

aten = torch.ops.aten


def _is_wide(value: Any, columns: int) -> bool:
    tensor = value.meta.get("val") if isinstance(value, torch.fx.Node) else None
    last = tensor.shape[-1:] if isinstance(tensor, torch.Tensor) else ()
    return any(isinstance(extent, int) and extent == columns for extent in last)


def _is_bias(value: Any, columns: int) -> bool:
    return _is_wide(value, columns) and value.meta["val"].dim() == 1


def _path_to(split: Any, columns: int) -> list[Any] | None:
    """The nodes from a product to the split's input, if they only add a bias and reshape the rows."""
    path = [split.args[0]]
    while len(path[0].users) == 1 and not path[0].kwargs and path[0].op == "call_function":
        node = path[0]
        if node.target is aten.mm.default or (node.target is aten.addmm.default and _is_bias(node.args[0], columns)):
            return path
        if node.target is aten.add.Tensor and sum(_is_bias(each, columns) for each in node.args) == 1:
            before = next(each for each in node.args if not _is_bias(each, columns))
        elif node.target is aten.reshape.default:
            before = node.args[0]
        else:
            break
        if not _is_wide(before, columns):
            break
        path.insert(0, before)
    return None


class Halves:
    """The two products that stand for `whole` in the graph."""

    def __init__(self, path: Sequence[Any], items: Sequence[Any], width: int) -> None:
        self.whole = path[0]
        self.products: list[Any] = []
        self._results: dict[Any, Any] = {}  # The node that stands for each half of the split.
        with self.whole.graph.inserting_before(items[0].args[0]):
            for item in items:
                self._results[item] = self._half(path, item.args[1] * width, width)
                item.replace_all_uses_with(self._results[item])

    def _half(self, path: Sequence[Any], first: int, width: int) -> Any:
        def sliced(tensor: Any) -> Any:
            return new_node(tensor.graph, aten.slice.Tensor, tensor, -1, first, first + width)

        *bias, a, b = self.whole.args
        half = new_node(a.graph, self.whole.target, *map(sliced, bias), a, sliced(b))
        half.meta = self.whole.meta | half.meta
        self.products.append(half)
        for before, node in itertools.pairwise(path):
            if node.target is aten.reshape.default:
                arguments = [half, [*node.args[1][:-1], width]]
            else:
                arguments = [half if each is before else sliced(each) for each in node.args]
            half = new_node(a.graph, node.target, *arguments)
        return half

    def keep(self) -> None:
        for item in self._results:
            erase_if_unused(item)

    def undo(self) -> None:
        for item, result in self._results.items():
            result.replace_all_uses_with(item)
            erase_if_unused(result)


def halve_products(nodes: Sequence[Any]) -> Iterator[Halves]:
    """Changes the graph, until each result is kept or undone."""
    for split in nodes:
        if split.target not in SPLITS or any(user.target is not operator.getitem for user in split.users):
            continue
        whole, items = split.args[0].meta["val"], sorted(split.users, key=lambda item: item.args[1])
        columns, axis = whole.size(-1), split.args[2] if len(split.args) > 2 else split.kwargs.get("dim", 0)
        if not isinstance(columns, int) or (axis + 1) % whole.dim() or [item.args[1] for item in items] != [0, 1]:
            continue
        if [2 * half.size(-1) for half in split.meta["val"]] == [columns] * 2 and (path := _path_to(split, columns)):
            yield Halves(path, items, columns // 2)
