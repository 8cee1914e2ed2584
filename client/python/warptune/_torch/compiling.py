"""What only torch.compile calls, and traces: chiefly the passing of scalars. Importing it loads the compiler."""

import sys
from collections.abc import Sequence
from typing import Any

import torch

from .._errors import InvalidArgumentError
from .._operation import Operation, replaced


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def are_transforms_active() -> bool:
    """Whether torch.func is tracing. PyTorch 2.4 cannot put this call into a graph, and it is a constant of one."""
    return bool(torch._C._are_functorch_transforms_active())


def with_numpy_scalars(
    operation: Operation, arrays: Sequence[Any], scalars: Sequence[Any]
) -> tuple[Operation, list[Any], list[Any]]:
    """The compiler takes NumPy's scalars for arrays with no axes. This moves them back among the scalars."""
    tensors, names, integers = operation.tensors, operation.scalars, operation.integers
    count, numpy = len(arrays) - len(tensors), sys.modules.get("numpy")
    kept_names, kept, values = [], [*arrays[:count]], [*scalars]
    for name, array in zip(tensors, arrays[count:], strict=True):
        if numpy is not None and isinstance(array, numpy.ndarray) and array.ndim == 0:
            value = torch.as_tensor(array, device="cpu")
            names, integers = (*names, name), integers if value.is_floating_point() else (*integers, name)
            values.append(value)
        else:
            kept_names.append(name)
            kept.append(array)
    for array in kept:
        if not isinstance(array, torch.Tensor):
            raise InvalidArgumentError("under torch.compile every array must be a PyTorch tensor; convert the others")
    return replaced(operation, tensors=tuple(kept_names), scalars=names, integers=integers), kept, values


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _as_tensor(value: Any) -> Any:
    """A CPU tensor with the value, which stays symbolic for the compiler. Reading it never waits for the GPU.

    The compiler still specializes what it cannot compute in tensors, such as `floor(s)`, and AOTAutograd's cache would
    then give that graph for other values too. That cache skips graphs that call a function like this one.
    """
    return (
        torch.ones((), dtype=torch.int64 if isinstance(value, (int, torch.SymInt)) else torch.float64, device="cpu")
        * value
    )


def as_constants_or_tensors(scalars: Sequence[Any]) -> tuple[list[float], list[Any]]:
    """The scalars as floats, or all as tensors if any varies, since a list of floats is a constant of the graph."""
    is_static = getattr(torch.fx.experimental.symbolic_shapes, "has_static_value", None)
    constants = [value for value in scalars if is_static and not isinstance(value, torch.Tensor) and is_static(value)]
    if len(constants) == len(scalars):
        return [float(value) for value in constants], []
    return [], [value if isinstance(value, torch.Tensor) else _as_tensor(value) for value in scalars]
