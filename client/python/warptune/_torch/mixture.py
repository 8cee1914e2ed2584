"""A layer of experts as separate operations, each of which has a backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import InvalidArgumentError
from .._expressions import Leaf, parse
from .._operations.elementwise import elementwise
from .._operations.experts import Weights, check_routes, grouped_linear
from .._operations.packed import Activations

# These two are each other's gradient. PyTorch's own gradient of a gather adds atomically, in no fixed order.


class _ToRows(torch.autograd.Function):  # type: ignore[misc]
    """Copies each token to the rows of its routes."""

    @staticmethod
    def forward(ctx: Any, tokens: Any, token_of_row: Any, rows_of_token: Any) -> Any:
        ctx.save_for_backward(token_of_row, rows_of_token)
        return tokens.index_select(0, token_of_row)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, None, None]:
        return _ToTokens.apply(grad, *ctx.saved_tensors), None, None


class _ToTokens(torch.autograd.Function):  # type: ignore[misc]
    """Adds up the rows of each token's routes."""

    @staticmethod
    def forward(ctx: Any, rows: Any, token_of_row: Any, rows_of_token: Any) -> Any:
        ctx.save_for_backward(token_of_row, rows_of_token)
        return rows.index_select(0, rows_of_token.flatten()).unflatten(0, rows_of_token.shape).sum(1)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, None, None]:
        return _ToRows.apply(grad, *ctx.saved_tensors), None, None


def through_experts(
    x: Any,
    experts: Any,
    weights: Any,
    first: Callable[[Any, Any, Any], Any],
    down: Weights,
    down_bias: Any,
    activations: Activations,
) -> Any:
    """Sorts the routes, runs the experts, and adds up each token's results.

    Args:
        x: This and the next two are as for `moe`.
        first: From the sorted rows, the groups' ends and a factor for each row, it makes the input of `down`.
        down: This and the other two are the arguments of the last `grouped_linear`.
    """
    count, top = down.shape[0], experts.size(-1)
    check_routes(x.shape, experts.shape, weights.shape, down.shape[1])
    if experts.dtype not in (torch.int32, torch.int64):
        raise InvalidArgumentError(f"experts is {experts.dtype}; make it i32 or i64")
    if not weights.is_floating_point():
        raise InvalidArgumentError(f"weights is {weights.dtype}; make it f16, bf16 or f32")
    exists = (experts >= 0) & (experts < count)
    sorted_experts, entry_of_row = experts.where(exists, count).flatten().int().sort(stable=True)
    numbers = torch.arange(count, device=x.device, dtype=torch.int32)
    ends = torch.searchsorted(sorted_experts, numbers, right=True, out_int32=True)
    places = torch.arange(entry_of_row.size(0), device=x.device)
    row_of_entry = torch.empty_like(entry_of_row).scatter_(0, entry_of_row, places)
    order = entry_of_row // top, row_of_entry.view(-1, top)
    shares = weights.where(exists, 0).flatten().float().index_select(0, entry_of_row)

    # The router's weights multiply the narrower rows, unless they must scale a bias too.
    rows = _ToRows.apply(x.reshape(-1, x.size(-1)), *order)
    hidden = first(rows, ends, shares if down_bias is None else torch.ones_like(shares))
    results = grouped_linear(hidden, down, ends, down_bias, activations=activations)
    if down_bias is not None:
        results = elementwise("result * share[i]", result=results, share=shares)
    return _ToTokens.apply(results, *order).view(x.shape)


def moe_in_steps(
    x: Any,
    firsts: Sequence[Weights],
    down: Weights,
    experts: Any,
    weights: Any,
    activation: str,
    activations: Activations,
    biases: Sequence[Any],
    is_interleaved: bool,
) -> Any:
    """`moe`, where `firsts` is gate and up in one weight or in two, and `biases` are theirs and that of `down`."""
    if not isinstance(x, torch.Tensor):
        raise InvalidArgumentError(
            "only PyTorch's tensors may have just one of the two biases; give zeros for the other"
        )
    if not torch.compiler.is_compiling() and {*parse(activation).leaves} != {Leaf("gate", None), Leaf("up", None)}:
        raise InvalidArgumentError("the activation must read both gate and up, and only gate and up")

    def halves_of(both: Any) -> Any:
        return both.unflatten(1, (-1, 2)).unbind(2) if is_interleaved else both.chunk(2, 1)

    def gate_and_up(rows: Any, ends: Any, shares: Any) -> Any:
        if len(firsts) == 1:
            gate, up = halves_of(grouped_linear(rows, firsts[0], ends, biases[0], activations=activations))
        else:
            of_gate, of_up = (None, None) if biases[0] is None else halves_of(biases[0])
            gate = grouped_linear(rows, firsts[0], ends, of_gate, activations=activations)
            up = grouped_linear(rows, firsts[1], ends, of_up, activations=activations)
        return elementwise(f"({activation}) * share[i]", gate=gate, up=up, share=shares)

    return through_experts(x, experts, weights, gate_and_up, down, biases[1], activations)
