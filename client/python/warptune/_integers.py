"""Keeps a scalar that was given as an integer exact. A launch's scalars are floats unless `int` is applied to them."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

from ._errors import InvalidArgumentError
from ._expressions import COMPARISONS, LOGICAL, Node, is_integer, parse

LARGEST_EXACT = 2**53
"""A launch takes its scalars as f64, which holds every integer up to this one."""

# Rounding the arguments of these to floats gives what rounding the result does.
_SELECTIONS = "neg", "abs", "floor", "relu", "min", "max", "clamp", "where"


@functools.lru_cache(maxsize=1024)
def with_exact_integers(
    text: str, scalars: tuple[str, ...], rounded: tuple[str, ...], others: frozenset[str], stores_integers: bool
) -> str:
    """The expression with `int` around the scalars that take part in integer arithmetic.

    A scalar that only ends up in floats stays as it is, so the problem is the same as with a float.

    Args:
        text: The expression.
        scalars: The names of the integer scalars.
        rounded: Those of them that are too large for an f64 to hold exactly.
        others: The names of the other leaves that are integers.
        stores_integers: Whether the result's type is an integer.
    """
    integers = others | {*scalars}

    def rewrite(node: Node, must_be_exact: bool, is_factor_of_float: bool = False) -> Node:
        if node.op == "leaf" and must_be_exact and (name := node.value.name) in scalars:
            if name in rounded:
                raise InvalidArgumentError(
                    f"the integer {name} is beyond 2**53, so a scalar cannot hold it; pass it in an int64 array "
                    f"and write {name}[], or pass a float"
                )
            return Node("int", node)
        if not node.arguments:
            return node
        all_integers = all(is_integer(argument, integers) for argument in node.arguments)
        if node.op == "int" and node.arguments[0].op == "leaf":
            inner = rewrite(node.arguments[0], True)
            return inner if inner.op == "int" else node

        is_float = not is_integer(node, integers)
        # As a factor of a float, beta must stay bare: that is what makes the product 0 when beta is.
        is_factor_of_float = node.op in ("*", "neg") and (is_float or is_factor_of_float)
        # The server refuses a power of integers that it would round, if it knows that they are.
        if node.op in ("//", "%") and is_float and is_integer(node, integers, any_exponent=True):
            return node.with_leaves(lambda leaf: rewrite(Node("leaf", value=leaf), True))
        if node.op in (*COMPARISONS, "int") or (node.op == "**" and is_float and stores_integers):
            exact = all_integers
        elif is_float or is_factor_of_float or node.op in LOGICAL:
            exact = False
        elif node.op in _SELECTIONS or (node.op in ("*", "**") and all(leaf.name in scalars for leaf in node.leaves)):
            exact = must_be_exact
        else:
            exact = True
        conditions = 1 if node.op == "where" else 0
        return node.with_arguments(
            [rewrite(each, exact and i >= conditions, is_factor_of_float) for i, each in enumerate(node.arguments)]
        )

    tree = parse(text)
    rewritten = rewrite(tree, stores_integers)
    return text if rewritten == tree else str(rewritten)


def _checked_magnitude(node: Node, extents: Mapping[str, int], scalars: Mapping[str, float]) -> int | None:
    """A bound on an integer that follows from literals, coordinates and scalars alone. Raises if one can overflow."""
    if node.op == "number":
        return node.value if isinstance(node.value, int) else None
    if node.op == "leaf":
        return extents[node.value.name] - 1 if node.value.name in extents else None
    if node.op == "int" and node.arguments and (name := str(node.arguments[0])) in scalars:
        return int(abs(scalars[name])) if abs(scalars[name]) < 2**63 else None
    found = [_checked_magnitude(argument, extents, scalars) for argument in node.arguments]
    bounds = [bound for bound in found if bound is not None]
    if not bounds or bounds != found or not is_integer(node, extents):
        return None
    match node.op, bounds:
        case "+" | "-", _:
            bound = sum(bounds)
        case "*", _:
            bound = math.prod(bounds)
        case "**", [base, exponent]:
            bound = base ** min(exponent, 64)
        case "%", [_, divisor]:
            bound = divisor
        case op, _:
            bound = 1 if op in (*COMPARISONS, *LOGICAL) else max(bounds)
    if bound >= 2**63 and any(leaf.name in scalars for leaf in node.leaves):  # The server judges the others.
        raise InvalidArgumentError(f"{node} can overflow a 64-bit integer with these scalars; pass them as floats")
    return min(bound, 2**63)


def overflow_check(
    text: str, extents: Mapping[str, int], names: Sequence[str]
) -> Callable[[tuple[float, ...]], object] | None:
    """A function that raises if the scalars' values make the expression's integers overflow. None if none can."""

    @functools.lru_cache(maxsize=16)
    def check(values: tuple[float, ...]) -> object:
        return _checked_magnitude(parse(text), extents, dict(zip(names, values, strict=True)))

    try:
        check((LARGEST_EXACT,) * len(names))
    except InvalidArgumentError:
        return check
    return None
