"""An expression's gradients, in reverse mode and by PyTorch's formulas, so that they agree at infinities and NaNs."""

import functools
from collections.abc import Collection, Mapping, Sequence

from .._errors import InvalidArgumentError
from .._expressions import COMPARISONS, LOGICAL, Node, constant_of, number, parse, variable

GRAD = variable("grad")
ZERO = number(0.0)

_TANH = "tanh(0.7978845608028654 * (u + 0.044715 * u ** 3))"
_RULES: dict[str, tuple[str | None, ...]] = {
    # The gradient of each argument u, v and w, where y is the result and g its gradient. See PyTorch's
    # derivatives.yaml. None of them has g twice, which would double a gradient's size at each level.
    "+": ("g", "g"),
    "-": ("g", "-g"),
    "neg": ("-g",),
    "*": ("g * v", "g * u"),
    "/": ("g / v", "-g * (u / v / v)"),
    "//": ("0.0", "0.0"),
    "%": ("g", "-g * (u // v)"),
    "**": ("where(v == 0, 0.0, g * (v * u ** (v - 1)))", "g * where(u == 0 and v >= 0, 0.0, y * log(u))"),
    "where": (None, "where(u, g, 0.0)", "where(u, 0.0, g)"),
    "min": ("where(u > v, 0.0, g * where(u == v, 0.5, 1.0))", "where(u < v, 0.0, g * where(u == v, 0.5, 1.0))"),
    "max": ("where(u < v, 0.0, g * where(u == v, 0.5, 1.0))", "where(u > v, 0.0, g * where(u == v, 0.5, 1.0))"),
    "clamp": ("where(v <= u <= w, g, 0.0)", "where(u < v < w, g, 0.0)", "where(u > w or w < v, g, 0.0)"),
    "relu": ("where(y <= 0, 0.0, g)",),
    "abs": ("g * ((u > 0) - (u < 0))",),
    "floor": ("0.0",),
    "exp": ("g * y",),
    "log": ("g / u",),
    "sqrt": ("g / (2 * y)",),
    "rsqrt": ("-0.5 * g * y ** 3",),
    "tanh": ("g * (1 - y * y)",),
    "sin": ("g * cos(u)",),
    "cos": ("g * -sin(u)",),
    "erf": ("1.1283791670955126 * exp(-(u ** 2)) * g",),
    "sigmoid": ("g * (1 - y) * y",),
    "silu": ("g * sigmoid(u) * (1 + u * (1 - sigmoid(u)))",),
    "gelu": ("g * (0.5 * (1 + erf(0.7071067811865476 * u)) + u * (0.3989422804014327 * exp(-0.5 * u * u)))",),
    "gelu_tanh": (
        f"g * (0.5 * (1 + {_TANH}) + 0.5 * u * (1 - {_TANH} ** 2) * (0.7978845608028654 * (1 + 0.134145 * (u * u))))",
    ),
}
_BETA_RULE = "beta"
"""The value of a `where` that stands for the language's rule on products with beta."""


def with_explicit_beta(node: Node, is_factor: bool = False) -> Node:
    """Spells out that a product with the factor beta is 0 when beta is, which then holds however it is cut up."""

    def has_beta(factor: Node) -> bool:
        return any(map(has_beta, factor.arguments)) if factor.op in ("*", "neg") else factor == variable("beta")

    in_product = node.op == "*" or (is_factor and node.op == "neg")
    result = node.with_arguments([with_explicit_beta(argument, in_product) for argument in node.arguments])
    if node.op == "*" and not is_factor and has_beta(node):
        return Node("where", variable("beta"), result, ZERO, value=_BETA_RULE)
    return result


def _of_argument(node: Node, position: int, gradient: Node, result: Node) -> Node | None:
    rules = _RULES.get(node.op, ())
    if len(rules) != len(node.arguments):
        raise InvalidArgumentError(f"no function {node.op} takes {len(node.arguments)} arguments; see docs/problems.md")
    rule, names = rules[position], dict(zip("uvw", node.arguments, strict=False)) | {"g": gradient, "y": result}
    # The kernels multiply out a power whose exponent is a literal.
    if node.op == "**" and (power := constant_of(node.arguments[1])) is not None:
        rule, names["w"] = "g * (v * u ** w)" if power else "0.0", number(power - 1)
    return None if rule is None else parse(rule).with_leaves(lambda leaf: names[leaf.name])


def _total(terms: Sequence[Node]) -> Node:
    half = len(terms) // 2
    return Node("+", _total(terms[:half]), _total(terms[half:])) if half else terms[0]


def _summed(gradient: Node, have: int, want: int) -> Node:
    return gradient if have == want else Node("sum", gradient, value=(have, want))


def gradients_of(root: Node, axes: Mapping[str, int], wanted: Collection[str], result: Node) -> dict[str, Node]:
    """The gradient of each wanted variable that has one, in terms of `GRAD`.

    As in PyTorch, a gradient is summed where a value is broadcast, and only then goes on to that value's arguments.
    A "sum" node has as its value the axes before and after.

    Args:
        root: An expression of bare variables.
        axes: For each variable that is a tensor and for `GRAD`, a bit for each axis along which it is not broadcast.
        wanted: Variables that are floats.
        result: What stands for the value of `root`.
    """
    terms: dict[str, dict[int, list[Node]]] = {}

    def axes_of(node: Node) -> int:
        return functools.reduce(int.__or__, (axes.get(leaf.name, 0) for leaf in node.leaves), 0)

    def visit(node: Node, gradient: Node, have: int, beta: Node | None) -> None:
        if node.op == "leaf":
            term = gradient if beta is None else Node("where", beta, gradient, ZERO)
            terms.setdefault(node.value.name, {}).setdefault(have, []).append(term)
            return
        if node.op in (*COMPARISONS, *LOGICAL, "int"):
            return
        own = axes_of(node)
        gradient = _summed(gradient, have, own)
        if node.value == _BETA_RULE:  # What the forward pass ignores has no gradient, even if it is NaN.
            visit(node.arguments[1], gradient, own, node.arguments[0])
            return
        for position, argument in enumerate(node.arguments):
            is_needed = any(leaf.name in wanted for leaf in argument.leaves)
            if is_needed and (inner := _of_argument(node, position, gradient, result if node is root else node)):
                visit(argument, inner, own, beta)

    if any(leaf.name in wanted for leaf in root.leaves):
        visit(root, GRAD, axes[GRAD.value.name], None)
    return {
        name: _total([_summed(_total(same), have, axes[name]) for have, same in by_axes.items()])
        for name, by_axes in terms.items()
    }


def is_selection(gradient: Node) -> bool:
    """Whether each element is 0 or, but for its sign, that of `GRAD`. The type of `GRAD` then holds it exactly."""
    match gradient.op, gradient.arguments:
        case "where", [_, *values]:
            return all(map(is_selection, values))
        case "neg", [value]:
            return is_selection(value)
        case "*", [value, factor]:
            is_sign = factor.op == "-" and all(side.op in COMPARISONS for side in factor.arguments)
            return (is_sign or factor.op in (*COMPARISONS, *LOGICAL)) and is_selection(value)
    return gradient in (GRAD, ZERO)
