"""An expression as a tree. Python's parser reads it, and the server checks that it is valid."""

import ast
import functools
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from ._errors import InvalidArgumentError

COMPARISONS = "<", "<=", ">", ">=", "==", "!="
LOGICAL = "and", "or", "not"
_KEEP_INTEGERS = "+", "-", "*", "//", "%", "neg", "min", "max", "abs", "clamp", "floor", "relu"
_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//"}
_OPERATORS |= {ast.Mod: "%", ast.Pow: "**", ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "neg"}
_OPERATORS |= dict(zip((ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq), COMPARISONS, strict=True))


class Leaf(NamedTuple):
    """A name in an expression."""

    name: str
    coordinates: tuple[str, ...] | None = None  # None if it stands bare.


class Node:
    """An operator or a function with its arguments, or a "leaf" or a "number" with its value. It is immutable.

    Derivatives share subtrees many times over, so whatever follows from a subtree is computed once, here.
    """

    __slots__ = "_hash", "arguments", "depth", "leaves", "op", "size", "value"

    def __init__(self, op: str, *arguments: "Node", value: Any = None) -> None:
        self.op, self.arguments, self.value = op, arguments, value
        self.size: int = 1 + sum(argument.size for argument in arguments)
        self.depth: int = 1 + max((argument.depth for argument in arguments), default=0)
        inner = dict.fromkeys(leaf for argument in arguments for leaf in argument.leaves)
        self.leaves: tuple[Leaf, ...] = (value,) if op == "leaf" else tuple(inner)
        self._hash = hash((op, arguments, value))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Node) or self._hash != other._hash or type(self.value) is not type(other.value):
            return False
        return (self.op, self.value, self.arguments) == (other.op, other.value, other.arguments)

    def __str__(self) -> str:
        match self.op, self.arguments:
            case "leaf", _:
                name, coordinates = self.value
                return str(name) if coordinates is None else f"{name}[{','.join(coordinates)}]"
            case "number", _:
                return repr(self.value)
            case "neg" | "not", [operand]:
                return f"({'-' if self.op == 'neg' else 'not '}{operand})"
            case op, [left, right] if op in _OPERATORS.values():
                return f"({left} {op} {right})"
        return f"{self.op}({', '.join(map(str, self.arguments))})"

    def with_arguments(self, arguments: Collection["Node"]) -> "Node":
        return Node(self.op, *arguments, value=self.value)

    def with_leaves(self, replace: Callable[[Leaf], "Node"]) -> "Node":
        if self.op == "leaf":
            return replace(self.value)
        return self.with_arguments([argument.with_leaves(replace) for argument in self.arguments])


def variable(name: str) -> Node:
    """A bare name."""
    return Node("leaf", value=Leaf(name))


def number(value: float) -> Node:
    """A literal. The language has no negative ones, so a negative value becomes a negation."""
    return Node("neg", number(-value)) if value < 0 else Node("number", value=value)


def constant_of(node: Node) -> float | None:
    """The value of a literal, with any minus signs before it."""
    if node.op == "neg" and (inner := constant_of(node.arguments[0])) is not None:
        return -inner
    return node.value if node.op == "number" else None


def _folded(op: str, nodes: list[Node]) -> Node:
    return functools.reduce(lambda left, right: Node(op, left, right), nodes)


def _tree(node: ast.expr, text: str) -> Node:
    def trees(*nodes: ast.expr) -> list[Node]:
        return [_tree(each, text) for each in nodes]

    match node:
        case ast.Name("inf"):
            return number(float("inf"))
        case ast.Name(name):
            return variable(name)
        case ast.Subscript(tensor, index):
            indices = index.elts if isinstance(index, ast.Tuple) else [index]
            return Node("leaf", value=Leaf(ast.unparse(tensor), tuple(map(ast.unparse, indices))))
        case ast.Constant(int() | float() as value):
            return number(+value)
        case ast.Constant(value):
            raise InvalidArgumentError(f"the expression {text!r} holds {value!r}, which is not a number")
        case ast.UnaryOp(ast.UAdd(), operand):
            return _tree(operand, text)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return Node(_OPERATORS[type(op)], *trees(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return Node(_OPERATORS[type(op)], *trees(left, right))
        case ast.BoolOp(op, values):
            return _folded(_OPERATORS[type(op)], trees(*values))
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
            sides = trees(left, *others)
            return _folded("and", [Node(_OPERATORS[type(op)], *sides[i : i + 2]) for i, op in enumerate(ops)])
        case ast.IfExp(condition, then, otherwise):
            return Node("where", *trees(condition, then, otherwise))
        case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as arguments, []):
            return _folded(name, trees(*arguments))
        case ast.Call(ast.Name(name), arguments, []) if name not in ("leaf", "number", "neg", "sum"):
            return Node(name, *trees(*arguments))
    raise InvalidArgumentError(
        f"the expression {text!r} holds {ast.unparse(node)!r}, which the language lacks; write and, or, not, ** "
        "and the functions of docs/problems.md, by their bare names"
    )


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    """The tree that the server makes of the same text."""
    try:
        return _tree(ast.parse(re.sub(r"\[\s*\]", "[()]", " ".join(text.split())), mode="eval").body, text)
    except InvalidArgumentError:
        raise
    except (SyntaxError, ValueError):
        raise InvalidArgumentError(f"cannot read the expression {text!r}; it must read like Python") from None
    except RecursionError:
        raise InvalidArgumentError("the expression is nested too deeply; simplify it") from None


def leaves_of(text: str) -> tuple[Leaf, ...]:
    """The distinct leaves, `acc` and coordinates among them, in the order of the tree."""
    return parse(text).leaves


def is_integer(node: Node, integers: Collection[str], any_exponent: bool = False) -> bool:
    """Whether the language computes it as an integer, given the names of the leaves that are.

    With `any_exponent`, whether it would if every power of two integers were one.
    """
    match node.op, node.arguments:
        case "leaf", _:
            return node.value.name in integers
        case "number", _:
            return isinstance(node.value, int)
        case "**", [base, exponent] if not any_exponent:
            return isinstance(exponent.value, int) and is_integer(base, integers)
        case ("where", [_, *values]) | ("**", values):
            return all(is_integer(value, integers, any_exponent) for value in values)
        case op, values if op in _KEEP_INTEGERS:
            return all(is_integer(value, integers, any_exponent) for value in values)
    return node.op in (*COMPARISONS, *LOGICAL, "int")
