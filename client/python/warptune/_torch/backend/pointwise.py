"""ATen's pointwise operations in the language of epilogues.

Like Inductor's own kernels, an epilogue keeps 16-bit values in f32 until it stores them, so a cast does nothing.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import inductor_prims

from ..._expressions import Node, constant_of, number, parse
from .products import FLOATS
from .tensors import UnsupportedError, tensor_of

aten, prims = torch.ops.aten, torch.ops.prims

CAST = prims.convert_element_type.default

# Formulas of an operation's positional arguments, x, y and z. Sine and cosine are missing because the language's have a
# limited range, and equality because it would compare a product that has not been rounded.
_OF_FLOATS = {
    aten.add: "x + y * alpha",
    aten.sub: "x - y * alpha",
    aten.mul: "x * y",
    aten.div: "x / y",
    aten.neg: "-x",
    aten.abs: "abs(x)",
    aten.reciprocal: "1.0 / x",
    aten.relu: "relu(x)",
    aten.maximum: "max(x, y)",
    aten.minimum: "min(x, y)",
    aten.clamp_min: "max(x, y)",
    aten.clamp_max: "min(x, y)",
    aten.where: "where(x, y, z)",
    inductor_prims.fma.overloadpacket: "x * y + z",
    prims.convert_element_type: "x",
} | {getattr(aten, name): f"{name}(x)" for name in ("erf", "exp", "log", "rsqrt", "sigmoid", "sqrt", "tanh")}
_OF_BOOLS = {aten.lt: "x < y", aten.le: "x <= y", aten.gt: "x > y", aten.ge: "x >= y", aten.logical_not: "not x"}
_OF_BOOLS |= {aten.logical_and: "x and y", aten.bitwise_and: "x and y"}
_OF_BOOLS |= {aten.logical_or: "x or y", aten.bitwise_or: "x or y"}
_POWERS = {2: "x * x", 3: "x * x * x"}

# Inductor takes activations apart. The language's own functions are faster, and the libraries have some of them.
_SHORTER = [
    (parse(long), parse(short))
    for long, short in (
        ("x * 1.0", "x"),
        ("1.0 / sqrt(x)", "rsqrt(x)"),
        ("x * sigmoid(x)", "silu(x)"),
        ("x / (exp(-x) + 1.0)", "silu(x)"),
        ("x * 0.5 * (erf(x * 0.7071067811865476) + 1.0)", "gelu(x)"),
        ("x * 0.5 * (erf(x / 1.4142135623730951) + 1.0)", "gelu(x)"),
        ("x * 0.5 * (tanh((x + x * x * x * 0.044715) * 0.7978845608028654) + 1.0)", "gelu_tanh(x)"),
    )
]


def literal(value: Any) -> Node:
    if not isinstance(value, int | float) or math.isnan(value):
        raise UnsupportedError("a scalar is dynamic or NaN")
    return Node("neg", number(0.0)) if value == 0 and math.copysign(1, value) < 0 else number(float(value))


def fill_value_of(node: Any) -> Node | None:
    """The literal that fills a constant tensor, rounded to its type."""
    if node.target not in (aten.full.default, aten.scalar_tensor.default) or not isinstance(node.args[-1], int | float):
        return None
    return literal(torch.tensor(node.args[-1], dtype=torch.float64).to(node.meta["val"].dtype).item())


def _template_of(node: Any, is_f64: bool) -> str | None:
    if not isinstance(node.target, torch._ops.OpOverload) or node.kwargs.keys() - {"alpha"}:
        return None
    dtype, packet = tensor_of(node).dtype, node.target.overloadpacket
    if dtype == torch.bool:
        return _OF_BOOLS.get(packet)
    if dtype not in FLOATS or (dtype == torch.float64 and not is_f64):
        return None
    if node.target is aten.pow.Tensor_Scalar:
        return _POWERS.get(node.args[1])
    return _OF_FLOATS.get(packet)


def formula_of(node: Any, formula_of_input: Callable[[Any], Node], is_f64: bool) -> Node:
    """A pointwise node's formula. Raises UnsupportedError for any other node.

    Args:
        node: What to translate.
        formula_of_input: Translates one of the nodes that it reads.
        is_f64: Whether the epilogue computes in f64.
    """
    template = _template_of(node, is_f64)
    if template is None:
        raise UnsupportedError(f"an epilogue has no {node.target}")
    values = dict(zip("xyz", node.args, strict=False)) | {"alpha": node.kwargs.get("alpha", 1)}

    def formula_of_value(value: Any) -> Node:
        return formula_of_input(value) if isinstance(value, torch.fx.Node) else literal(value)

    return filled(parse(template), {leaf.name: formula_of_value(values[leaf.name]) for leaf in parse(template).leaves})


def filled(template: Node, values: dict[str, Node]) -> Node:
    """The template with these formulas for its names, in the shortest form that is known."""
    if template.op == "leaf":
        return values[template.value.name]
    formula = template.with_arguments([filled(argument, values) for argument in template.arguments])
    for long, short in _SHORTER:
        if found := _matched(long, formula, {}):
            return filled(short, found)
    return formula


def _matched(pattern: Node, formula: Node, names: dict[str, Node]) -> dict[str, Node] | None:
    """What the pattern's names stand for in the formula, in agreement with `names`. None if the two do not match."""
    if pattern.op == "leaf":
        name = pattern.value.name
        return names | {name: formula} if names.get(name, formula) == formula else None
    if pattern.op == "number":
        return names if constant_of(formula) == pattern.value else None
    if pattern.op != formula.op:
        return None
    for arguments in (formula.arguments, formula.arguments[::-1])[: 2 if pattern.op in "+*" else 1]:
        found: dict[str, Node] | None = names
        for part, argument in zip(pattern.arguments, arguments, strict=True):
            found = None if found is None else _matched(part, argument, found)
        if found is not None:
            return found
    return None
