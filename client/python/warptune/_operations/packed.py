"""`linear` with a packed weight. The settings are the problem's keys from `n` on."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

from .._arrays.layout import Layout
from .._errors import InvalidArgumentError
from .._operation import KINDS, Form, GradientRequest, Kind, Operation, View, unmerged
from .._packed.weight import PackedWeight, sizes_in

Activations = Literal["e4m3"] | None

_ROUNDED = " activations=e4m3"
_DEFAULT_WORKSPACE = 128 << 20
_TRANSPOSED = " transposed=1"
_SCALED = " scaled"  # This last word is no key. It says that a third operand multiplies the product.


def keys_of(weight: PackedWeight, activations: Activations) -> str:
    if activations not in (None, "e4m3"):
        raise InvalidArgumentError(f"activations is {activations!r}; it must be 'e4m3' or None")
    return weight.keys + _ROUNDED if activations else weight.keys


def transposed(keys: str) -> str:
    """The keys of the gradient's product. The rounding of activations passes the gradient on unchanged."""
    n, k, rest = keys.replace(_ROUNDED, "").split(maxsplit=2)
    rest = rest.replace(_TRANSPOSED, "") if _TRANSPOSED in rest else rest.replace(" ", f"{_TRANSPOSED} ", 1)
    return f"n{k[1:]} k{n[1:]} {rest}"


def operands_of(x: Any, weight: PackedWeight, activations: Activations) -> tuple[str, tuple[Any, ...]]:
    """The operation's settings and its operands. torch.compile traces this."""
    if weight.order is not None and x.shape[-1:] == weight.order.shape:
        x = x.index_select(-1, weight.order)
    settings = keys_of(weight, activations)
    if weight.scale is None:
        return settings, (x, weight.words)
    return settings + _SCALED, (x, weight.words, weight.scale)


def _form(operation: Operation, arrays: Sequence[Layout], weights: Sequence[str]) -> Form:
    (n, k), x, words = sizes_in(operation.settings), tuple(arrays[0].shape), tuple(arrays[1].shape)
    if len(words) != 2:
        raise InvalidArgumentError("the weight has an axis of experts; take one of them, as in weight[0]")
    if not x or x[-1] != k:
        raise InvalidArgumentError(f"x has shape {x}, and the weight has {k} inputs; they must agree")
    rows = math.prod(x[:-1])
    groups = tuple(range(len(x) - 1)), (len(x) - 1,)
    factor = "b_scale" if operation.settings.endswith(_SCALED) else ""
    operands = [View("a", x, groups), *(View(name, words, unmerged(0, 1)) for name in weights)]
    operands += [View(factor, (), ())] if factor else []
    line = f"gemm m={rows} {operation.settings.removesuffix(_SCALED)}"
    if _ROUNDED in line and isinstance(rows, int) and 2 * rows * (k + 128) > _DEFAULT_WORKSPACE:
        line += f" workspace={1 << (3 * rows * (k + 128) // 2).bit_length()}"  # It holds the rounded activations.
    return Form(line, (*operands,), View("d", (*x[:-1], n), groups), "ij", factor=factor)


def _gradient(request: GradientRequest) -> Any:
    if request.position > 0:
        raise InvalidArgumentError("a packed weight has no gradient; detach its tensors")
    keys = transposed(request.operation.settings)
    return request.multiply("packed_linear", keys, (request.grad, *request.others.values()))


KINDS["packed_linear"] = Kind(functools.partial(_form, weights=["b"]), _gradient, narrows_gradient=True)
KINDS["packed_pair"] = Kind(functools.partial(_form, weights=["b", "b2"]))
