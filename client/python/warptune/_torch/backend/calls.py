"""How a fusion is called: by which function, and with which constants after its tensors."""

from collections.abc import Callable
from typing import Any

from .fusion import Fusion
from .launching import constants_of, run_dynamic_product, run_product
from .tensors import ANY_ROWS, is_dynamic, rows_of


def range_of_rows(fusion: Fusion) -> tuple[int, int]:
    """The fewest and the most rows that a dynamic fusion can have."""
    rows = rows_of(fusion.products[0].node).node
    bounds = rows.shape_env.bound_sympy(rows.expr)
    return int(max(bounds.lower, 1)), int(min(bounds.upper, ANY_ROWS))


def call_of(fusion: Fusion) -> tuple[Callable[..., None], tuple[Any, ...]]:
    layouts = [*(argument.layout for argument in fusion.arguments), fusion.output]
    constants = constants_of(fusion.operation, layouts, fusion.operand_dtype)
    if not fusion.is_dynamic:
        return run_product, constants
    with_rows = " ".join(str(position) for position, layout in enumerate(layouts) if is_dynamic(layout))
    return run_dynamic_product, (*constants, with_rows, range_of_rows(fusion)[1])
