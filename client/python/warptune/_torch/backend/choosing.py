"""Decides which of a graph's products warptune runs: those where its launch is measured to be faster."""

import dataclasses
import math
import statistics
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import torch

from ..._errors import Error
from ..._launch import Launch
from ..report import Row
from .answers import Answers
from .calls import call_of, range_of_rows
from .finding import Found
from .fusion import Fusion, bare_products_of
from .ladder import rung_for
from .racing import conditions_of, times_of
from .record import kernel_of
from .tensors import rows_of, tensor_of
from .traffic import bytes_of, savings_of

_LEAST_GAIN = 1.01  # A smaller one may be noise.
_FLOPS_PER_BYTE = 200  # About where a GPU's arithmetic and its memory take equally long. It only orders the searches.
# Dynamic rows are timed at these counts and at the traced one, and tuned on the rungs that take them.
_SAMPLED_ROWS = 11, 50, 250, 1000, 4000


def is_clear_gain(gain: float) -> bool:
    return gain >= _LEAST_GAIN


def name_of(node: Any) -> str:
    """The path of the module that made a node, or whose backward pass did."""
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    path = [*modules.values()][-1][0] if modules else ""
    return str(path.partition("].")[2].replace("_modules['", "").replace("']", "") or node.name)


def _work_of(fusion: Fusion) -> float:
    """An estimate in arithmetic operations, whichever of arithmetic and memory limits it."""
    first, kind = fusion.products[0], fusion.products[0].operation.kind
    left, right = (operand.layout.shape for operand in first.operands[:2])
    if not first.is_convolution:
        terms = math.prod(fusion.output.shape) * left[-1]
    else:  # Each element of y meets one filter.
        y, w = {"conv": (first.output.shape, right), "conv_dgrad": (left, right)}.get(kind, (right, first.output.shape))
        terms = math.prod(y) * math.prod(w[1:])
    moved = sum(bytes_of(argument.layout) for argument in fusion.arguments) + bytes_of(fusion.output)
    return max(2 * terms * (1 if fusion.parts else len(fusion.products)), _FLOPS_PER_BYTE * moved)


def _samples_of(fusion: Fusion) -> list[Fusion]:
    """The fusion with each count of rows that it is timed at. The first is the graph's own."""
    if not fusion.is_dynamic:
        return [fusion]
    fewest, most = range_of_rows(fusion)
    traced = rows_of(fusion.products[0].node).node.hint or min(max(fewest, _SAMPLED_ROWS[2]), most)
    others = [rows for rows in _SAMPLED_ROWS if fewest <= rows <= most and rung_for(rows) != rung_for(traced)]
    return [fusion.with_rows(rows) for rows in (traced, *others)]


def _tuned_for(fusion: Fusion) -> list[Fusion]:
    """For each of those, the fusion whose problem is tuned."""
    if not fusion.is_dynamic:
        return [fusion]
    return [fusion.with_rows(rung_for(sample.output.shape[0])) for sample in _samples_of(fusion)]


def _heaviest_first(fusions: Iterable[Fusion]) -> list[str]:
    work: dict[str, float] = {}
    for fusion in fusions:
        work[fusion.line] = work.get(fusion.line, 0) + _work_of(fusion)
    return sorted(work, key=lambda line: -work[line])


def _raced(fusion: Fusion, fused: Collection[Any], answers: Mapping[str, Launch | str]) -> Row:
    device, lines = tensor_of(fusion.last).device, [each.line for each in _tuned_for(fusion)]
    row = Row(name_of(fusion.products[0].node), lines[0], 0, "pytorch", device=str(device))
    launches = [answers[line] for line in lines]
    is_packed = fusion.products[0].is_packed
    if isinstance(launches[0], str) and not is_packed:
        return dataclasses.replace(row, reason=launches[0])
    try:
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            times = [
                times_of(sample, savings_of(sample, fused), call_of(fusion), getattr(launch, "time_us", None))
                for sample, launch in zip(_samples_of(fusion), launches, strict=True)
            ]
    except (Error, RuntimeError) as error:
        # Most often memory has run out. The row names no kernel, so the next compilation tries again.
        return dataclasses.replace(row, reason=f"it could not be timed: {str(error).splitlines()[0]}")
    kernel = kernel_of(launches[0]) if all(map(kernel_of, launches)) else None
    row = dataclasses.replace(row, kernel=kernel, warptune_us=times[0][0], pytorch_us=times[0][1])
    if is_packed:
        reason = f"its weight is packed, and {launches[0]}" if isinstance(launches[0], str) else "its weight is packed"
        return dataclasses.replace(row, runner="warptune", reason=reason, pytorch_us=None)
    gains = [theirs / ours for ours, theirs in times]
    gain = statistics.geometric_mean(gains)
    if not is_clear_gain(gain) or gains[0] < min(_LEAST_GAIN, 1):
        return dataclasses.replace(row, reason="warptune is not clearly faster")
    reason = f"over its dynamic rows, it is {gain:.2f} times as fast" if fusion.is_dynamic else "it is faster"
    return dataclasses.replace(row, runner="warptune", reason=reason)


def _winners(
    fusions: Sequence[Fusion], fused: Collection[Any], answers: Answers, share: float, rows: dict[Hashable, Row]
) -> list[Fusion]:
    """Tunes and races the fusions, then smaller ones in place of those that lose, and counts each in `rows`."""
    winners: list[Fusion] = []
    stand_ins: list[Fusion] = []
    freed: set[Any] = set()  # The nodes that go back to Inductor.
    for device in dict.fromkeys(tensor_of(fusion.last).device for fusion in fusions):
        tuned = {fusion: _tuned_for(fusion) for fusion in fusions if tensor_of(fusion.last).device == device}
        # A fusion is taken once the rung of its traced rows is tuned, so those rungs come before the others.
        traced = _heaviest_first(group[0] for group in tuned.values())
        lines = [*dict.fromkeys(traced + _heaviest_first(each for group in tuned.values() for each in group))]
        found = answers.find(lines, device, share)
        for fusion in sorted(tuned, key=lambda fusion: lines.index(tuned[fusion][0].line)):
            key = conditions_of(fusion, savings_of(fusion, fused))
            row = rows.get(key) or _raced(fusion, fused, found)
            has_won = row.runner == "warptune"
            # Where it has lost, its products are counted with what stands in for it.
            instead = [] if has_won else [*fusion.parts] or (bare_products_of(fusion) if row.warptune_us else [])
            rows[key] = dataclasses.replace(row, count=row.count + (not instead))
            winners += [fusion] * has_won
            stand_ins += instead
            freed |= set() if has_won else {*fusion.nodes} - {node for each in instead for node in each.nodes}
    return winners + _winners(stand_ins, {*fused} - freed, answers, share, rows) if stand_ins else winners


def choose(found: Found, answers: Answers, share: float) -> tuple[Sequence[Fusion], Sequence[Row]]:
    """The fusions to give to warptune, and a row of the report for each kind of product.

    Args:
        found: What it could run.
        answers: Where to get the launches.
        share: How much of the remaining budget this graph may take.
    """
    fused = {node for fusion in found.fusions for node in fusion.nodes}
    parts = {part for join in found.joins for part in join.parts}
    rows: dict[Hashable, Row] = {}
    chosen = _winners(
        [*found.joins, *(each for each in found.fusions if each not in parts)], fused, answers, share, rows
    )
    for node, reason in found.reasons.items():
        row = rows.get(reason) or Row(name_of(node), "", 0, "pytorch", reason)
        rows[reason] = dataclasses.replace(row, count=row.count + 1)
    return chosen, [*rows.values()]
