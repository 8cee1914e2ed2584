"""The expression language of docs/problems.md in PyTorch's functions. It shares no code with warptune's client.

The simulated GPU computes with it, and autograd differentiates it to give the gradients that tests expect.
"""

import ast
import functools
import operator
import re

import torch
from torch.nn import functional

REAL_FUNCTIONS = {name: getattr(torch, name) for name in ("exp", "log", "sqrt", "rsqrt", "tanh", "sin", "cos", "erf")}
REAL_FUNCTIONS |= {"sigmoid": torch.sigmoid, "silu": functional.silu}
# On the CPU, PyTorch hands contiguous f32 tensors to a library whose gelu of infinity is NaN.
REAL_FUNCTIONS["gelu"] = lambda x: functional.gelu(x.double()).to(x.dtype)
REAL_FUNCTIONS["gelu_tanh"] = functools.partial(functional.gelu, approximate="tanh")
FUNCTIONS = {"min": torch.minimum, "max": torch.maximum, "abs": torch.abs}
FUNCTIONS |= {"floor": torch.floor, "relu": torch.relu}
FUNCTIONS["clamp"] = lambda *values: torch.clamp(*torch.broadcast_tensors(*values))  # Its backward pass needs that.
OPERATORS = {ast.Add: torch.add, ast.Sub: torch.sub, ast.Mult: torch.mul, ast.Mod: torch.remainder}
OPERATORS[ast.FloorDiv] = functools.partial(torch.div, rounding_mode="floor")
COMPARISONS = {ast.Lt: torch.lt, ast.LtE: torch.le, ast.Gt: torch.gt, ast.GtE: torch.ge}
COMPARISONS |= {ast.Eq: torch.eq, ast.NotEq: torch.ne}


def _literal(node):
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and _literal(node.operand) is not None:
        return -_literal(node.operand)
    return node.value if isinstance(node, ast.Constant) else None


def _has_factor_beta(node):
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return _has_factor_beta(left) or _has_factor_beta(right)
        case ast.UnaryOp(ast.USub(), operand):
            return _has_factor_beta(operand)
    return isinstance(node, ast.Name) and node.id == "beta"


def evaluate(text, read, scalars, real):
    """The value of an expression: a tensor of int64, or of the type `real`.

    `read(name, letters)` gives a leaf other than a scalar, as a tensor that broadcasts against the result. `letters`
    is None if it stands bare.
    """

    def leaf(tensor):
        return tensor.to(real) if tensor.is_floating_point() else tensor.long()

    def alike(*nodes):
        values = [value(node) for node in nodes]
        return [each.to(real) for each in values] if any(each.is_floating_point() for each in values) else values

    def value(node):
        match node:
            case ast.Constant(number):
                return torch.tensor(number, dtype=real if isinstance(number, float) else torch.int64)
            case ast.Name(name) if name == "inf" or name in scalars:
                return torch.tensor(scalars.get(name, torch.inf), dtype=torch.float64).to(real)
            case ast.Name(name):
                return leaf(read(name, None))
            case ast.Subscript(ast.Name(name), index):
                return leaf(read(name, re.findall(r"\w", ast.unparse(index))))
            case ast.UnaryOp(op, operand):
                return (value(operand) == 0).long() if isinstance(op, ast.Not) else -value(operand)
            case ast.BoolOp(op, operands):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return functools.reduce(join, [value(operand) != 0 for operand in operands]).long()
            case ast.Compare(left, ops, others):
                links = [COMPARISONS[type(op)](*alike(*[left, *others][i : i + 2])) for i, op in enumerate(ops)]
                return functools.reduce(operator.and_, links).long()
            case ast.BinOp(left, ast.Div(), right):
                return value(left).to(real) / value(right).to(real)
            case ast.BinOp(left, ast.Pow(), right):
                if (power := _literal(right)) is None:
                    return value(left).to(real) ** value(right).to(real)
                return (value(left) if isinstance(power, int) and power >= 0 else value(left).to(real)) ** power
            case ast.BinOp(left, op, right):
                x, y = alike(left, right)
                if _has_factor_beta(node) and scalars["beta"] == 0:
                    return torch.zeros_like(x * y)
                if isinstance(op, ast.FloorDiv | ast.Mod) and not x.is_floating_point():
                    return OPERATORS[type(op)](x, y.where(y != 0, 1)).where(y != 0, 0)
                return OPERATORS[type(op)](x, y)
            case ast.IfExp(condition, x, y) | ast.Call(ast.Name("where"), [condition, x, y]):
                return torch.where(value(condition) != 0, *alike(x, y))
            case ast.Call(ast.Name("int"), [ast.Name(name)]) if name in scalars:
                return torch.tensor(int(scalars[name]))
            case ast.Call(ast.Name("int"), [argument]):
                return value(argument).nan_to_num().long()
            case ast.Call(ast.Name(name), [argument]) if name in REAL_FUNCTIONS:
                return REAL_FUNCTIONS[name](value(argument).to(real))
            case ast.Call(ast.Name("min" | "max" as name), arguments):
                return functools.reduce(FUNCTIONS[name], alike(*arguments))
        return FUNCTIONS[node.func.id](*alike(*node.args))

    return value(ast.parse(text.replace("[]", "[()]"), mode="eval").body)


def aligned(tensor, letters, coordinates):
    """A view of a tensor with that index, with one axis for each coordinate."""
    order = sorted(range(len(letters)), key=lambda axis: coordinates.index(letters[axis]))
    return tensor.permute(order)[tuple(slice(None) if letter in letters else None for letter in coordinates)]


def reader(tensors, coordinates, shape):
    """A `read` for `evaluate`, of these tensors and of the coordinates of a result with that shape."""

    def read(name, letters):
        if name in coordinates:
            return aligned(torch.arange(shape[coordinates.index(name)]), [name], coordinates)
        return tensors[name] if letters is None else aligned(tensors[name], letters, coordinates)

    return read
