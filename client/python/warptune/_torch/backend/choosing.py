"""Decides which of a graph's products warptune runs: those where its launch is measured to be faster."""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import torch

from ..._errors import Error
from ..._launch import Launch
from ..report import Row
from .answers import Answers
from .fusion import Fusion, fusions_of
from .products import UnsupportedError, is_on_gpu, nodes_of_products, product_of, tensor_of
from .racing import conditions_of, times_of
from .record import kernel_of
from .traffic import Savings, bytes_of, savings_of

_LEAST_GAIN = 1.01  # A smaller one may be noise.
_FLOPS_PER_BYTE = 200  # About where a GPU's arithmetic and its memory take equally long. It only orders the searches.


def _name_of(node: Any) -> str:
    """The path of the module that made a node, or whose backward pass did."""
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    path = [*modules.values()][-1][0] if modules else ""
    return str(path.partition("].")[2].replace("_modules['", "").replace("']", "") or node.name)


def _work_of(fusion: Fusion) -> float:
    """An estimate in arithmetic operations, whichever of arithmetic and memory limits it."""
    first, kind = fusion.products[0], fusion.products[0].operation.kind
    left, right = (operand.layout.shape for operand in first.operands)
    if kind == "matmul":
        terms = math.prod(first.output.shape) * left[-1]
    else:  # Each element of y meets one filter.
        y, w = {"conv": (first.output.shape, right), "conv_dgrad": (left, right)}.get(kind, (right, first.output.shape))
        terms = math.prod(y) * math.prod(w[1:])
    moved = sum(bytes_of(argument.layout) for argument in fusion.arguments) + bytes_of(fusion.output)
    return max(2 * terms * len(fusion.products), _FLOPS_PER_BYTE * moved)


def _heaviest_first(fusions: Iterable[Fusion]) -> list[str]:
    work: dict[str, float] = {}
    for fusion in fusions:
        work[fusion.line] = work.get(fusion.line, 0) + _work_of(fusion)
    return sorted(work, key=lambda line: -work[line])


def _movable_nodes(graph: Any) -> dict[Any, int]:
    """The nodes before the first that writes to a tensor in place. A fusion reads its inputs later than they did."""
    positions: dict[Any, int] = {}
    for node in graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable:
            break
        positions[node] = len(positions)
    return positions


def _find_fusions(graph: Any, prefers_channels_last: bool) -> tuple[list[Fusion], dict[Any, str]]:
    positions, products, reasons = _movable_nodes(graph), [], {}
    for node in nodes_of_products(graph):
        try:
            if node not in positions:
                raise UnsupportedError("it follows an operation that writes in place")
            products.append(product_of(node, prefers_channels_last))
        except UnsupportedError as error:
            if isinstance(value := node.meta.get("val"), torch.Tensor) and is_on_gpu(value):
                reasons[node] = str(error)
    fusions, more_reasons = fusions_of(products, positions)
    return fusions, reasons | more_reasons


def _raced(fusion: Fusion, savings: Savings, answer: Launch | str) -> Row:
    device = tensor_of(fusion.last).device
    row = Row(_name_of(fusion.products[0].node), fusion.line, 0, "pytorch", device=str(device))
    if isinstance(answer, str):
        return dataclasses.replace(row, reason=answer)
    try:
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            ours, theirs = times_of(fusion, savings, answer)
    except (Error, RuntimeError) as error:
        # Most often memory has run out. The row names no kernel, so the next compilation tries again.
        return dataclasses.replace(row, reason=f"it could not be timed: {str(error).splitlines()[0]}")
    row = dataclasses.replace(row, kernel=kernel_of(answer), warptune_us=ours, pytorch_us=theirs)
    if theirs >= _LEAST_GAIN * ours:
        return dataclasses.replace(row, runner="warptune", reason="it is faster")
    return dataclasses.replace(row, reason="warptune is not clearly faster")


def choose(
    graph: Any, prefers_channels_last: bool, answers: Answers, share: float
) -> tuple[Sequence[Fusion], Sequence[Row]]:
    """The fusions to give to warptune, and a row of the report for each kind of product.

    Args:
        graph: A functional ATen graph.
        prefers_channels_last: As for `product_of`.
        answers: Where to get the launches.
        share: How much of the remaining budget this graph may take.
    """
    fusions, reasons = _find_fusions(graph, prefers_channels_last)
    fused = {node for fusion in fusions for node in fusion.nodes}
    rows: dict[Hashable, Row] = {}
    chosen = []
    for device in dict.fromkeys(tensor_of(fusion.last).device for fusion in fusions):
        on_device = [fusion for fusion in fusions if tensor_of(fusion.last).device == device]
        lines = _heaviest_first(on_device)
        found = answers.find(lines, device, share)
        for fusion in sorted(on_device, key=lambda fusion: lines.index(fusion.line)):
            savings = savings_of(fusion, fused)
            key = conditions_of(fusion, savings)
            row = rows.get(key) or _raced(fusion, savings, found[fusion.line])
            rows[key] = dataclasses.replace(row, count=row.count + 1)
            if row.runner == "warptune":
                chosen.append(fusion)
    for node, reason in reasons.items():
        row = rows.get(reason) or Row(_name_of(node), "", 0, "pytorch", reason)
        rows[reason] = dataclasses.replace(row, count=row.count + 1)
    return chosen, [*rows.values()]
