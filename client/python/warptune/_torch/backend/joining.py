"""Joins products that share an input, such as attention's q, k and v, into one launch that writes them side by side."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from ..._arrays.layout import dense_strides, strides_of
from .fusion import Fusion
from .pointwise import CAST
from .products import Argument
from .readers import source_of, takes_any_strides
from .tensors import tensor_of
from .views import identity_of, is_view

_MOST_PARTS = 3
_PART_MULTIPLE = 64  # No tile has columns of two parts.
_MOST_APART = 3  # In products. A later one's result would hold its memory for long.
_BIASED = "acc + bias[j]"


def bias_of(part: Fusion) -> Any:
    """The node of the vector that a part adds, or None."""
    return part.tensors[0].node if part.tensors else None


def _can_be_a_part(fusion: Fusion) -> bool:
    if fusion.operation.kind != "matmul" or len(fusion.output.shape) != 2 or fusion.axes != (0, 1):
        return False
    if fusion.last.meta["val"].dim() != 2:  # `tensor_of` shows dynamic leading axes as one.
        return False
    formula = str(fusion.operation.expression).strip("()").replace("t0", "bias")
    has_plain_bias = formula == _BIASED and tensor_of(bias_of(fusion)).shape == fusion.output.shape[1:]
    return (formula == "acc" or has_plain_bias) and tensor_of(fusion.last).shape == fusion.output.shape


def _kind_of(part: Fusion) -> Any:
    """It is equal for fusions that can be parts of one launch."""
    a, b = part.products[0].operands
    return identity_of(a.node), a.layout, strides_of(b.layout)[0] == 1, part.output.dtype


def _is_at_hand(node: Any, before: int, positions: Mapping[Any, int]) -> bool:
    """Whether the value needs no work that comes later, but for views and casts."""
    if node.op != "call_function" or positions[node] < before:
        return True
    return (is_view(node) or node.target is CAST) and _is_at_hand(node.args[0], before, positions)


def _can_follow(parts: Sequence[Fusion], part: Fusion, positions: Mapping[Any, int]) -> bool:
    biases = {tensor_of(bias).dtype for bias in map(bias_of, (*parts, part)) if bias is not None}
    if len(parts) == _MOST_PARTS or parts[-1].output.shape[1] % _PART_MULTIPLE or len(biases) > 1:
        return False
    start = positions[parts[0].products[0].node]
    return all(_is_at_hand(argument.node, start, positions) for argument in part.arguments[1:])


def _joined(parts: Sequence[Fusion]) -> Fusion:
    first, products = parts[0], tuple(part.products[0] for part in parts)
    shape = first.output.shape[0], sum(part.output.shape[1] for part in parts)
    arguments = [first.arguments[0], *(part.arguments[1] for part in parts)]
    operation = first.operation._replace(kind="matmul_joined", settings=len(parts), expression="acc", tensors=())
    if biases := [part.tensors[0].layout for part in parts if part.tensors]:
        # The rewriting makes its node, which joins the parts' vectors.
        arguments.append(Argument(None, (1,), biases[0]._replace(shape=shape[1:], strides=(1,))))
        operation = operation._replace(expression=_BIASED, tensors=("bias",))
    nodes = tuple(itertools.chain.from_iterable(part.nodes for part in parts))
    output = first.output._replace(shape=shape, strides=dense_strides(shape))
    return Fusion(products, nodes, operation, (*arguments,), output, (0, 1), products, (*parts,))


def joins_of(fusions: Sequence[Fusion], positions: Mapping[Any, int]) -> list[Fusion]:
    """Fusions that each stand for several of these, which are in the graph's order."""
    # These are planned with their own strides, so as columns of a wider matrix they would be copied.
    read_by_launches = {source_of(argument.node) for fusion in fusions for argument in fusion.arguments}
    groups: list[list[Fusion]] = []
    latest: dict[Any, tuple[int, list[Fusion]]] = {}
    for index, fusion in enumerate(fusions):
        if not _can_be_a_part(fusion) or fusion.last in read_by_launches or not takes_any_strides(fusion.last):
            continue
        before, parts = latest.get(_kind_of(fusion), (0, []))
        if not parts or index - before > _MOST_APART or not _can_follow(parts, fusion, positions):
            groups.append(parts := [])
        parts.append(fusion)
        latest[_kind_of(fusion)] = index, parts
    return [_joined(parts) for parts in groups if len(parts) > 1]
