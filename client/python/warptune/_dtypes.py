"""The types of the operations' arrays, by warptune's names and by other libraries'."""

from typing import Any

from ._errors import InvalidArgumentError

LONG_NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "e4m3": "float8_e4m3fn"}
LONG_NAMES |= {"e5m2": "float8_e5m2", "i8": "int8", "i32": "int32", "i64": "int64"}
ITEMSIZES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8, "e4m3": 1, "e5m2": 1, "i8": 1, "i32": 4, "i64": 8}

_SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}


def dtype_name(dtype: Any) -> str:
    """warptune's name for a PyTorch, CuPy or NumPy type, or for the name of one."""
    name = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    name = _SHORT_NAMES.get(name, name)
    if name not in LONG_NAMES:
        raise InvalidArgumentError(f"warptune has no type {name}; use one of {', '.join(_SHORT_NAMES)}")
    return name
