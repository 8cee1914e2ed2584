"""`grouped_linear` and `moe`, whose groups of rows have sizes that only the GPU knows."""

import math
import sys
from collections.abc import Sequence
from typing import Any

from .._arrays.layout import Layout
from .._dtypes import dtype_name
from .._errors import InvalidArgumentError
from .._expressions import parse
from .._operation import KINDS, Form, GradientRequest, Kind, Operation, View, unmerged
from .._packed.weight import PackedWeight, sizes_in
from . import Array, apply, packed

Weights = Any
"""An array of [experts, outputs, inputs], or a PackedWeight of that shape."""

_BIASES, _SCALED = " biases=1", " scaled=1"
_STRIP = 16


def _stored(weights: Weights, activations: packed.Activations) -> tuple[str, Any, Any]:
    """The keys of the weights' format from `n` on, or none if they are plain. Then their array, and any factors."""
    if not isinstance(weights, PackedWeight):
        if activations is not None:
            raise InvalidArgumentError("activations= needs weights from warptune.pack; pack them, or leave that out")
        return "", weights, None
    if weights.order is not None:
        raise InvalidArgumentError("experts cannot have reordered inputs (desc_act); quantize them without it")
    return packed.keys_of(weights, activations), weights.words, weights.scale


def grouped_linear(
    x: Array,
    weight: Array | PackedWeight,
    ends: Array,
    /,
    bias: Array | None = None,
    *,
    epilogue: str | None = None,
    activations: packed.Activations = None,
    out: Array | None = None,
    dtype: Any = None,
    **arguments: Any,
) -> Array:
    """`linear` with another expert for each group of rows. It never waits for the GPU, so a CUDA graph can hold it.

    Args:
        x: [rows, inputs] of f16 or bf16, sorted by expert.
        weight: [experts, outputs, inputs], plain or from `pack`. Only the experts that have rows are read.
        ends: An i32 or i64 for each expert, whose rows are those from the end before its own. They must not decrease.
            The rows after the last end have an `acc` of 0.
        bias: [experts, outputs]. The epilogue's `acc` includes it.
        epilogue: This and the other arguments are those of `linear`.
    """
    keys, stored, scale = _stored(weight, activations)
    operands: tuple[Any, ...] = x, stored, ends
    if bias is not None:
        keys, operands = keys + _BIASES, (*operands, bias)
    if scale is not None:
        keys, operands = keys + _SCALED, (*operands, scale)
    result: Array = apply("grouped_linear", keys, operands, None, epilogue, arguments, out, dtype, None)
    return result


def _check_type(x: Layout) -> None:
    if dtype_name(x.dtype) not in ("f16", "bf16"):
        raise InvalidArgumentError(f"experts multiply f16 or bf16, and x is {dtype_name(x.dtype)}; convert it")


def _sizes_of(name: str, keys: str, weights: Layout) -> tuple[int, int, int]:
    if len(weights.shape) != 3:
        raise InvalidArgumentError(f"{name} has {len(weights.shape)} axes; it must be (experts, outputs, inputs)")
    experts, outputs, inputs = weights.shape
    return (experts, *sizes_in(keys)) if keys.startswith("n=") else (experts, outputs, inputs)


def _whole(name: str, *shape: int) -> View:
    return View(name, shape, unmerged(*range(len(shape))))


def _check_shape(name: str, array: Layout, *shape: int) -> None:
    if tuple(array.shape) != shape:
        raise InvalidArgumentError(f"{name} has shape {tuple(array.shape)}; the other arrays make it {shape}")


def _grouped_form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    keys, (x, weight, ends) = operation.settings, arrays[:3]
    experts, n, k = _sizes_of("the weight", keys, weight)
    m = math.prod(x.shape[:1])
    _check_type(x)
    _check_shape("x", x, m, k)
    _check_shape("ends", ends, experts)
    is_packed = keys.startswith("n=")
    b = _whole("b", *weight.shape) if is_packed else View("b", (experts, n, k), unmerged(0, 2, 1))
    operands = [_whole("a", m, k), b, _whole("ends", experts)]
    if _BIASES in keys:
        _check_shape("bias", arrays[3], experts, n)
        operands.append(_whole("b_bias", experts, n))
    operands += [_whole("b_scale", experts)] * (_SCALED in keys)
    line = f"grouped m={m} experts={experts} {keys if is_packed else f'n={n} k={k}{keys}'}"
    return Form(line, (*operands,), _whole("d", m, n), "ij")


def _grouped_gradient(request: GradientRequest) -> Any:
    keys, grad, others = request.operation.settings.replace(_BIASES, ""), request.grad, request.others
    if request.position == 0 and keys:
        scale = [*others.values()][-1:] * (_SCALED in keys)
        return request.multiply("grouped_linear", packed.transposed(keys), (grad, others[1], others[2], *scale))
    if request.position == 0:
        return request.multiply("grouped_linear", "", (grad, others[1].mT, others[2]))
    if request.position == 1:
        return request.multiply("grouped_sum", None, (grad.mT, others[0], others[2]))
    if request.position > 3 or _BIASES not in request.operation.settings:
        raise InvalidArgumentError("a packed weight has no gradient; detach its tensors")
    ones = grad.new_ones(grad.size(0), 8).mT[:1]  # Its terms lie 16 bytes apart, as the fast kernels want them.
    return request.multiply("grouped_sum", None, (ones, grad, others[2])).squeeze(1)


def _sum_form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    """A product of matrices for each expert, which sums over its group."""
    (m, k), (_, n), (experts,) = (array.shape for array in arrays[:3])
    _check_type(arrays[0])
    operands = _whole("a", m, k), _whole("b", k, n), _whole("ends", experts)
    return Form(f"grouped m={m} n={n} k={k} experts={experts} along=k", operands, _whole("d", experts, m, n), "zij")


def _sum_gradient(request: GradientRequest) -> Any:
    grad, others = request.grad, request.others
    if request.position == 0:
        return request.multiply("grouped_linear", "", (others[1], grad, others[2])).mT
    return request.multiply("grouped_linear", "", (others[0].mT, grad.mT, others[2]))


def halves_of(both: Any, is_interleaved: bool) -> tuple[Any, Any]:
    """Views of the gate's outputs and of the others, which lie along axis 1."""
    if both.shape[1] % 2:
        raise InvalidArgumentError(f"gate and up have {both.shape[1]} outputs together; they must have equally many")
    half = both.shape[1] // 2
    return (both[:, ::2], both[:, 1::2]) if is_interleaved else (both[:, :half], both[:, half:])


def _packed_halves(both: PackedWeight) -> tuple[PackedWeight, PackedWeight]:
    keys = f"n={both.shape[1] // 2} {both.keys.split(maxsplit=1)[1]}"
    gate, up = halves_of(both.words, False)
    return PackedWeight(gate, keys, both.scale, both.order), PackedWeight(up, keys, both.scale, both.order)


def _format_of(weights: Weights) -> tuple[str, bool]:
    is_packed = isinstance(weights, PackedWeight)
    return weights.keys.split(maxsplit=2)[2] if is_packed else "", is_packed and weights.scale is not None


def _is_one_launch(gate_up: Any, down: Weights, biases: Sequence[Any], is_interleaved: bool) -> bool:
    """Whether one problem describes these weights."""
    if isinstance(gate_up, PackedWeight) and (is_interleaved or gate_up.shape[1] % (2 * _STRIP)):
        return False
    formats = [_format_of(each) for each in (gate_up if isinstance(gate_up, tuple) else [gate_up])]
    return formats == [_format_of(down)] * len(formats) and (biases[0] is None) == (biases[1] is None)


def _needs_gradient(arrays: Sequence[Any]) -> bool:
    torch = sys.modules.get("torch")
    flags = [getattr(array, "requires_grad", False) for array in arrays]
    return bool(torch and torch.is_grad_enabled() and any(flags))


def _check_experts(firsts: Sequence[Weights], down: Weights, biases: Sequence[Any]) -> None:
    if len(firsts) not in (1, 2) or any([len(getattr(each, "shape", ())) != 3 for each in (*firsts, down)]):  # noqa: C419
        raise InvalidArgumentError(
            "gate_up and down must have the axes (experts, outputs, inputs), and gate_up may be a tuple of two such"
        )
    experts, hidden, inner = down.shape
    for each in firsts:
        if tuple(each.shape) != (experts, 2 * inner // len(firsts), hidden):
            raise InvalidArgumentError(
                f"gate_up has the shape {tuple(each.shape)}, and down {tuple(down.shape)}; they must agree"
            )
    for name, bias, width in ("gate_up_bias", biases[0], 2 * inner), ("down_bias", biases[1], hidden):
        if bias is not None:
            _check_shape(name, bias, experts, width)


def moe(
    x: Array,
    gate_up: Weights | tuple[Weights, Weights],
    down: Weights,
    experts: Array,
    weights: Array,
    /,
    activation: str = "silu(gate) * up",
    activations: packed.Activations = None,
    *,
    gate_up_bias: Array | None = None,
    down_bias: Array | None = None,
    interleaved: bool = False,
) -> Array:
    """A layer of experts: for each token, the sum of `weights * down(activation(gate(x), up(x)))` over its routes.

    It never waits for the GPU, so a CUDA graph of it stays right when the routes change.

    Args:
        x: [tokens, hidden] of f16 or bf16. It may have several axes of tokens.
        gate_up: [experts, 2 * inner, hidden] with the gate first, or a tuple of the two. Plain, or from `pack`.
        down: [experts, hidden, inner], likewise.
        experts: [tokens, top] of i32 or i64. A number that names no expert adds nothing.
        weights: The router's, in the same shape.
        activation: An expression of `gate` and `up`.
        activations: As for `linear`, before each product.
        gate_up_bias: [experts, 2 * inner].
        down_bias: [experts, hidden].
        interleaved: The outputs of `gate_up` and of its bias are gate and up in turn, as in gpt-oss.

    Raises:
        InvalidArgumentError: The arguments do not fit together.
    """
    firsts, biases = gate_up if isinstance(gate_up, tuple) else (gate_up,), (gate_up_bias, down_bias)
    _check_experts(firsts, down, biases)
    if not isinstance(activation, str):
        raise InvalidArgumentError("the activation must be the text of an expression, such as 'silu(gate) * up'")
    if _needs_gradient((x, *firsts, down, weights, *biases)) or not _is_one_launch(gate_up, down, biases, interleaved):
        from .._torch.mixture import moe_in_steps

        result: Array = moe_in_steps(x, firsts, down, experts, weights, activation, activations, biases, interleaved)
        return result
    if len(firsts) == 1:
        firsts = _packed_halves(gate_up) if isinstance(gate_up, PackedWeight) else halves_of(gate_up, interleaved)
    stored = [_stored(each, activations) for each in (*firsts, down)]
    operands: tuple[Any, ...] = x, *[each[1] for each in stored], experts, weights
    options = ""
    if gate_up_bias is not None:
        options, operands = _BIASES, (*operands, *halves_of(gate_up_bias, interleaved), down_bias)
    if stored[0][2] is not None:
        options, operands = options + _SCALED, (*operands, *[each[2] for each in stored])
    settings = stored[0][0], stored[1][0], stored[2][0], options, activation
    result = apply("moe", settings, operands, None, None, {}, None, None, None)
    return result


def check_routes(x: Sequence[int], experts: Sequence[int], weights: Sequence[int], hidden: int) -> None:
    """Takes the arrays' shapes."""
    if tuple(x[-1:]) != (hidden,):
        raise InvalidArgumentError(f"x has shape {tuple(x)}, and the experts have {hidden} inputs; they must agree")
    if len(experts) == 0 or tuple(experts) != tuple(weights) or math.prod(experts[:-1]) != math.prod(x[:-1]):
        raise InvalidArgumentError(
            f"experts and weights have shapes {tuple(experts)} and {tuple(weights)}; both must be (tokens, top), "
            f"and x has {math.prod(x[:-1])} tokens"
        )


def _by_token(name: str, array: Layout) -> View:
    last = len(array.shape) - 1
    return View(name, tuple(array.shape), (tuple(range(last)), (last,)))


def _moe_form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    *formats, options, activation = operation.settings
    x, routes, weights, names = arrays[0], arrays[4], arrays[5], ("gate", "up", "down")
    sizes = [_sizes_of(*each) for each in zip(names, formats, arrays[1:], strict=False)]
    experts, inner, hidden = sizes[0]
    if sizes[1:] != [sizes[0], (experts, hidden, inner)]:
        raise InvalidArgumentError(f"gate, up and down have the shapes {', '.join(map(str, sizes))}; they must agree")
    _check_type(x)
    check_routes(x.shape, routes.shape, weights.shape, hidden)
    operands = [_by_token("x", x), *(_whole(name, *each.shape) for name, each in zip(names, arrays[1:], strict=False))]
    operands += [_by_token("routes", routes), _by_token("weights", weights)]
    for name, width in zip(names, (inner, inner, hidden), strict=True) if _BIASES in options else ():
        _check_shape(f"the bias of {name}", arrays[len(operands)], experts, width)
        operands.append(_whole(f"{name}_bias", experts, width))
    operands += [_whole(f"{name}_scale", experts) for name in names if _SCALED in options]
    line = (
        f"moe tokens={math.prod(x.shape[:-1])} experts={experts} top={routes.shape[-1]} hidden={hidden} inner={inner}"
    )
    line = " ".join([line, *formats[0].split()[2:]]) + f'{options} activation="{parse(activation)}"'
    return Form(line, (*operands,), _by_token("y", x), "ij", own_types=("weights",))


KINDS["grouped_linear"] = Kind(_grouped_form, _grouped_gradient, narrows_gradient=True)
KINDS["grouped_sum"] = Kind(_sum_form, _sum_gradient, narrows_gradient=True)
KINDS["moe"] = Kind(_moe_form)
