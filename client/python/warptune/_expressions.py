"""The leaves and the derivatives of an expression. Python's parser reads it, and the server judges it."""

import ast
import functools
import re
from typing import NamedTuple

from ._errors import InvalidArgumentError

ZERO, ONE = "0", "1"

_GELU_TANH = "sigmoid(1.5957691216057308 * ({u} + 0.044715 * {u} ** 3))"
_SLOPES = {
    "exp": "exp({u})",
    "log": "1 / {u}",
    "sqrt": "0.5 * rsqrt({u})",
    "rsqrt": "-0.5 * rsqrt({u}) / {u}",
    "tanh": "1 - tanh({u}) ** 2",
    "sin": "cos({u})",
    "cos": "-sin({u})",
    "erf": "1.1283791670955126 * exp(-({u} ** 2))",
    "sigmoid": "sigmoid({u}) * sigmoid(-{u})",
    "silu": "sigmoid({u}) * (1 + {u} * sigmoid(-{u}))",
    "gelu": "0.5 + 0.5 * erf(0.7071067811865476 * {u}) + 0.3989422804014327 * {u} * exp(-0.5 * {u} ** 2)",
    "gelu_tanh": "{s} * (1 + {u} * (1 - {s}) * (1.5957691216057308 + 0.21406444881780073 * {u} ** 2))",
    "abs": "({u} > 0) - ({u} < 0)",
}


class Leaf(NamedTuple):
    """A name in an expression."""

    name: str
    coordinates: tuple[str, ...] | None  # None if it stands bare.


def _parse(text: str) -> ast.expr:
    try:
        return ast.parse(re.sub(r"\[\s*\]", "[()]", " ".join(text.split())), mode="eval").body
    except (SyntaxError, ValueError):
        raise InvalidArgumentError(f"cannot read the expression {text!r}; it must read like Python") from None


def _text(node: ast.expr) -> str:
    text = ast.unparse(node).replace("[()]", "[]")
    return text if isinstance(node, ast.Name | ast.Constant | ast.Subscript | ast.Call) else f"({text})"


def _leaf(node: ast.AST) -> Leaf | None:
    if isinstance(node, ast.Name):
        return Leaf(node.id, None)
    if isinstance(node, ast.Subscript):
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        return Leaf(ast.unparse(node.value), tuple(ast.unparse(index) for index in indices))
    return None


@functools.lru_cache(maxsize=1024)
def leaves_of(text: str) -> tuple[Leaf, ...]:
    """The distinct leaves, `acc` and coordinates among them."""
    found: dict[Leaf, None] = {}

    def visit(node: ast.AST) -> None:
        if leaf := _leaf(node):
            found[leaf] = None
        elif isinstance(node, ast.Constant) and not isinstance(node.value, int | float):
            raise InvalidArgumentError(f"the expression {text!r} holds {node.value!r}, which is not a number")
        else:
            for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
                visit(child)

    visit(_parse(text))
    return tuple(found)


def _plus(x: str, y: str) -> str:
    return y if x == ZERO else x if y == ZERO else f"({x} + {y})"


def _minus(x: str) -> str:
    return ZERO if x == ZERO else f"(-{x})"


def times(x: str, y: str) -> str:
    """The product of two expressions that need no further parentheses."""
    return ZERO if ZERO in (x, y) else y if x == ONE else x if y == ONE else f"({x} * {y})"


def _where(condition: str, x: str, y: str) -> str:
    return x if x == y else f"where({condition}, {x}, {y})"


def _of_operator(node: ast.BinOp, du: str, dv: str) -> str:
    u, v = _text(node.left), _text(node.right)
    match node.op:
        case ast.Add():
            return _plus(du, dv)
        case ast.Sub():
            return _plus(du, _minus(dv))
        case ast.Mult():
            return _plus(times(du, v), times(u, dv))
        case ast.Div():
            return _plus(times(du, f"(1 / {v})"), times(dv, f"(-({u} / {v}) / {v})"))
        case ast.Mod():
            return _plus(du, times(dv, f"(-({u} // {v}))"))
        case ast.Pow() if isinstance(node.right, ast.Constant) and isinstance(power := node.right.value, int | float):
            return ZERO if power == 0 else times(du, f"({power} * {u} ** {power - 1})")
        case ast.Pow():
            by_base = f"where({v} == 0, 0, {v} * {u} ** ({v} - 1))"
            return _plus(times(du, by_base), times(dv, f"where({u} == 0, 0, {u} ** {v} * log({u}))"))
    return ZERO


def _of_function(name: str, values: list[str], slopes: list[str]) -> str:
    """At a kink it follows PyTorch."""
    match name, values, slopes:
        case "floor", _, _:
            return ZERO
        case "relu", [u], [du]:
            return _where(f"{u} <= 0", ZERO, du)
        case "where", [condition, _, _], [_, du, dv]:
            return _where(condition, du, dv)
        case "min" | "max", [u, v], [du, dv]:
            wins = "<" if name == "min" else ">"
            return _where(f"{u} == {v}", times("0.5", _plus(du, dv)), _where(f"{u} {wins} {v}", du, dv))
        case "clamp", [u, low, high], [du, dlow, dhigh]:
            return _where(f"max({u}, {low}) > {high}", dhigh, _where(f"{u} < {low}", dlow, du))
        case _, [u], [du] if name in _SLOPES:
            return times(du, f"({_SLOPES[name].format(u=u, s=_GELU_TANH.format(u=u))})")
    raise InvalidArgumentError(f"{name} with {len(values)} arguments has no derivative")


@functools.lru_cache(maxsize=1024)
def derivative(text: str, leaf: Leaf) -> str:
    """The partial derivative, as an expression that needs no further parentheses."""

    def of(node: ast.expr) -> str:
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                return _minus(of(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return of(operand)
            case ast.BinOp(left, _, right):
                return _of_operator(node, of(left), of(right))
            case ast.IfExp(condition, then, otherwise):
                return _where(_text(condition), of(then), of(otherwise))
            case ast.Call(function, arguments):
                return _of_function(ast.unparse(function), [*map(_text, arguments)], [*map(of, arguments)])
        return ONE if _leaf(node) == leaf else ZERO

    return of(_parse(text))
