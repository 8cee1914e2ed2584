"""Tunes a graph's layers of experts, and takes those and its `grouped_mm` where that is measured to be faster.

They are called through their custom ops.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch

from ..._arrays.layout import Layout, layout_of, span_of
from ..._errors import Error
from ..._launch import Launch
from ..._operation import Operation, parse_operation
from ..._operations.experts import halves_of
from ..._plans import plan_of
from .. import timing
from ..report import Row
from . import choosing, tensors
from .answers import Answers
from .editing import erase_if_unused, new_node, new_op_node
from .mixtures import mixtures_in
from .racing import pass_over, random_tensor
from .record import kernel_of
from .tensors import UnsupportedError, aligned_tensor_of, rows_of

aten, ours = torch.ops.aten, torch.ops.warptune

_GROUPED_MM = aten._grouped_mm.default
_OWN = ours.moe.default, ours.grouped_linear.default, ours.grouped_sum.default
_WIDEST_RATIO = 6  # That of the sizes of the groups that are timed.


class _Grouped(NamedTuple):
    operation: Operation
    layouts: tuple[Layout, ...]
    line: str
    device: Any


def _described(node: Any) -> _Grouped:
    """Raises UnsupportedError unless the node poses one problem, whatever the graph's inputs."""
    if node.target is _GROUPED_MM:
        arguments = [each for each in (*node.args, *node.kwargs.values()) if each is not None]
        if len(arguments) != 3 or arguments[0].meta["val"].dim() != 2:
            raise UnsupportedError("the backend takes only a grouped_mm of a matrix, with ends and nothing else")
        is_linear = arguments[1].meta["val"].dim() == 3
        operation = Operation("grouped_linear", "") if is_linear else Operation("grouped_sum")
    else:
        operation, arguments, is_linear = parse_operation(node.args[0]), node.args[1], False
    if any(rows_of(each) is not None for each in arguments):
        raise UnsupportedError("its sizes are dynamic")
    values = [aligned_tensor_of(each) for each in arguments]
    layouts = tuple(layout_of(value.mT if is_linear and value.dim() == 3 else value) for value in values)
    try:
        plan = plan_of(operation, layouts, None, [0] * len(layouts))
    except Error as error:
        raise UnsupportedError(str(error)) from None
    if not tensors.tensor_of(node).is_contiguous():
        raise UnsupportedError("its rows are padded")
    return _Grouped(operation, layouts, plan.line, values[0].device)


def _times_of_product(product: _Grouped, guess_us: float | None) -> dict[str, float]:
    generator, (a, b, ends) = torch.Generator(product.device), product.layouts
    is_linear, text = product.operation.kind == "grouped_linear", repr(product.operation)
    shares = (_WIDEST_RATIO ** torch.rand(ends.shape, generator=generator, device=product.device)).cumsum(0)
    uneven = (shares / shares[-1] * a.shape[0 if is_linear else 1]).round().int()
    # With few rows, few experts are read.
    used = min(1, a.shape[0] / ends.shape[0]) if is_linear else 1
    count = timing.sets_needed(int(2 * (span_of(a) + used * span_of(b))))
    sets = [(random_tensor(a, generator), random_tensor(b, generator)) for _ in range(count)]
    calls = {
        "warptune": lambda pair: getattr(ours, product.operation.kind)(text, [*pair, uneven], []),
        "inductor": lambda pair: _GROUPED_MM(pair[0], pair[1].mT if is_linear else pair[1], uneven),
    }
    return timing.race(calls, sets, guess_us)


def _times_of_layer(layer: _Grouped, guess_us: float | None) -> dict[str, float]:
    """For Inductor, passes over as many bytes stand for the activation and the sum. Its sort is not counted."""
    generator, (x, gate, _, down, routes, weights) = torch.Generator(layer.device), layer.layouts
    (tokens, top), (experts, inner, hidden), text = routes.shape, gate.shape, repr(layer.operation)
    both = random_tensor(gate._replace(shape=(experts, 2 * inner, hidden)), generator)
    x_values, down_values, shares = (random_tensor(each, generator) for each in (x, down, weights))
    activated = random_tensor(x._replace(shape=(tokens * top, inner), strides=(inner, 1)), generator)
    activate = pass_over(3 * activated.nbytes, layer.device)
    add_up = pass_over(2 * tokens * (top + 1) * hidden, layer.device)

    def routing() -> tuple[Any, Any, Any]:
        """With few tokens, each routing reads other experts."""
        popularity = _WIDEST_RATIO ** torch.rand(experts, generator=generator, device=layer.device)
        chosen = popularity.expand(tokens, -1).multinomial(top, replacement=top > experts, generator=generator)
        ends = chosen.flatten().bincount(minlength=experts).cumsum(0, dtype=torch.int32)
        return random_tensor(routes, generator).copy_(chosen), chosen.flatten().argsort() // top, ends

    def with_warptune(routed: tuple[Any, Any, Any]) -> Any:
        return ours.moe(text, [x_values, *halves_of(both, False), down_values, routed[0], shares], [])

    def with_inductor(routed: tuple[Any, Any, Any]) -> None:
        _, token_of_row, ends = routed
        _GROUPED_MM(x_values.index_select(0, token_of_row), both.mT, ends)
        activate()
        _GROUPED_MM(activated, down_values.mT, ends)
        add_up()

    sets = [routing() for _ in range(timing.sets_needed(6 * min(experts, tokens * top) * inner * hidden))]
    return timing.race({"warptune": with_warptune, "inductor": with_inductor}, sets, guess_us)


def _row_of(node: Any, product: _Grouped, answer: Launch | str, is_called: bool) -> Row:
    row = Row(choosing.name_of(node), product.line, 0, "pytorch", device=str(product.device))
    if is_called:
        reason = f"the model calls it, and {answer}" if isinstance(answer, str) else "the model calls it"
        time_us = getattr(answer, "time_us", None)
        return dataclasses.replace(row, runner="warptune", reason=reason, kernel=kernel_of(answer), warptune_us=time_us)
    if isinstance(answer, str):
        return dataclasses.replace(row, reason=answer)
    try:
        with torch.cuda.device(product.device.index if product.device.type == "cuda" else -1):
            times = (_times_of_product if node.target is _GROUPED_MM else _times_of_layer)(product, answer.time_us)
    except (Error, RuntimeError) as error:
        return dataclasses.replace(row, reason=f"it could not be timed: {str(error).splitlines()[0]}")
    row = dataclasses.replace(
        row, kernel=kernel_of(answer), warptune_us=times["warptune"], pytorch_us=times["inductor"]
    )
    if not choosing.is_clear_gain(times["inductor"] / times["warptune"]):
        return dataclasses.replace(row, reason="warptune is not clearly faster")
    return dataclasses.replace(row, runner="warptune", reason="it is faster")


def _winners(
    nodes: Sequence[Any], called: Collection[Any], answers: Answers, share: float
) -> tuple[dict[Any, Operation], list[Row]]:
    """Tunes the nodes, and races those that the model has not `called` itself."""
    products: dict[Any, _Grouped] = {}
    rows: dict[Any, Row] = {}
    for node in nodes:
        try:
            products[node] = _described(node)
        except UnsupportedError as error:
            runner: Any = "warptune" if node in called else "pytorch"
            row = rows.get((runner, str(error))) or Row(choosing.name_of(node), "", 0, runner, str(error))
            rows[runner, str(error)] = dataclasses.replace(row, count=row.count + 1)
    winners = {}
    for device in dict.fromkeys(product.device for product in products.values()):
        on_device = {node: product for node, product in products.items() if product.device == device}
        found = answers.find([*dict.fromkeys(product.line for product in on_device.values())], device, share)
        for node, product in on_device.items():
            key = node.target, product.line, device
            row = rows.get(key) or _row_of(node, product, found[product.line], node in called)
            rows[key] = dataclasses.replace(row, count=row.count + 1)
            if node not in called and row.runner == "warptune":
                winners[node] = product.operation
    return winners, [*rows.values()]


def _take_layers(graph: Any, answers: Answers, share: float) -> list[Row]:
    """The products of a layer that loses stay in the graph, and are counted in their own rows."""
    results = {mixture.restated(): mixture.result for mixture in mixtures_in(graph)}
    winners, rows = _winners([*results], (), answers, share)
    for call, result in results.items():
        if call in winners:
            result.replace_all_uses_with(call)
        erase_if_unused(result if call in winners else call)
    return [row if row.runner == "warptune" else dataclasses.replace(row, count=0) for row in rows]


def take_grouped(graph: Any, answers: Answers, share: float) -> list[Row]:
    """Rewrites the graph, and returns the report's rows. The other arguments are those of `choose`."""
    called = [node for node in graph.nodes if node.target in _OWN and tensors.is_on_gpu(node.meta["val"])]
    of_layers = _take_layers(graph, answers, share)
    products = [node for node in graph.nodes if node.target is _GROUPED_MM and tensors.is_on_gpu(node.meta["val"])]
    winners, rows = _winners([*called, *products], called, answers, share)
    for node, operation in winners.items():
        a, b, ends = (each for each in (*node.args, *node.kwargs.values()) if each is not None)
        with graph.inserting_before(node):
            if operation.kind == "grouped_linear":
                b = new_node(graph, aten.permute.default, b, [0, 2, 1])
            node.replace_all_uses_with(new_op_node(graph, operation, [a, b, ends]))
        graph.erase_node(node)
    return [*of_layers, *rows]
