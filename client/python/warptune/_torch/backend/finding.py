"""Finds all that warptune could run of a graph."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import torch

from . import tensors
from .editing import movable_nodes
from .fusion import Fusion, fusions_of
from .halving import Halves, halve_products
from .joining import joins_of
from .products import nodes_of_products, product_of
from .tensors import UnsupportedError


class Found:
    """The fusions of a graph. It leaves the graph changed until `settle` is called.

    Args:
        graph: A functional ATen graph.
        prefers_channels_last: As for `product_of`.

    Attributes:
        fusions: They share no node.
        joins: Each can stand for some of those, which are its parts.
        reasons: For each product's node that is in no fusion, why.
    """

    def __init__(self, graph: Any, prefers_channels_last: bool) -> None:
        self._graph, self._prefers_channels_last = graph, prefers_channels_last
        self._halves = [*halve_products([*movable_nodes(graph)])]
        self._find()
        while unpaired := [halves for halves in self._halves if not self._pair_of(halves, self.fusions)]:
            for halves in unpaired:
                halves.undo()
                self._halves.remove(halves)
            self._find()
        for halves in self._halves:
            (pair,) = self._pair_of(halves, self.fusions)
            whole = product_of(halves.whole, prefers_channels_last)
            self.fusions[self.fusions.index(pair)] = dataclasses.replace(pair, rivals=(whole,))
        self.joins = joins_of(self.fusions, movable_nodes(graph))

    @staticmethod
    def _pair_of(halves: Halves, fusions: Collection[Fusion]) -> list[Fusion]:
        return [fusion for fusion in fusions if [product.node for product in fusion.products] == halves.products]

    def _find(self) -> None:
        positions, products, reasons = movable_nodes(self._graph), [], {}
        for node in nodes_of_products(self._graph):
            if any(node is halves.whole for halves in self._halves):
                continue
            try:
                if node not in positions:
                    raise UnsupportedError("it follows an operation that writes in place")
                products.append(product_of(node, self._prefers_channels_last))
            except UnsupportedError as error:
                if isinstance(value := node.meta.get("val"), torch.Tensor) and tensors.is_on_gpu(value):
                    reasons[node] = str(error)
        self.fusions, more_reasons = fusions_of(products, positions)
        self.reasons = reasons | more_reasons

    def settle(self, chosen: Sequence[Fusion]) -> None:
        """Puts back what was changed for fusions that were not chosen."""
        for halves in self._halves:
            if self._pair_of(halves, chosen):
                halves.keep()
            else:
                halves.undo()
