"""The table of number formats. A new format is one row here."""

from typing import Any, NamedTuple

from ._errors import InvalidArgumentError

_INT, _UINT, _FLOAT, _BFLOAT, _E4M3, _E5M2 = 0, 1, 2, 4, 10, 12  # DLPack's DLDataTypeCode.


class Format(NamedTuple):
    """A number format, and what each library calls it."""

    name: str  # In a problem line. The API's DataType has the same name in capitals.
    long_name: str  # In PyTorch, CuPy and NumPy.
    bits: int
    dlpack_code: int
    typestr: str | None = None  # In the CUDA array interface, which lacks some formats.
    triton_scalar: str | None = None  # In a Triton kernel's signature, if a scalar argument can have the format.
    rtol: float = 0.0  # The server's default relative tolerance for a custom kernel's output.
    is_custom_only: bool = False  # Custom kernels take the format, and the built-in operations do not.


FORMATS = (
    Format("f16", "float16", 16, _FLOAT, "<f2", "fp16", rtol=0.004),
    Format("bf16", "bfloat16", 16, _BFLOAT, None, "bf16", rtol=0.02),
    Format("f32", "float32", 32, _FLOAT, "<f4", "fp32", rtol=1e-4),
    Format("f64", "float64", 64, _FLOAT, "<f8", "fp64", rtol=1e-10),
    Format("e4m3", "float8_e4m3fn", 8, _E4M3, rtol=0.125),
    Format("e5m2", "float8_e5m2", 8, _E5M2, rtol=0.25),
    Format("i8", "int8", 8, _INT, "|i1", "i8"),
    Format("i32", "int32", 32, _INT, "<i4", "i32"),
    Format("i64", "int64", 64, _INT, "<i8", "i64"),
    Format("i16", "int16", 16, _INT, "<i2", "i16", is_custom_only=True),
    Format("u8", "uint8", 8, _UINT, "|u1", "u8", is_custom_only=True),
    Format("u16", "uint16", 16, _UINT, "<u2", "u16", is_custom_only=True),
    Format("u32", "uint32", 32, _UINT, "<u4", "u32", is_custom_only=True),
    Format("u64", "uint64", 64, _UINT, "<u8", "u64", is_custom_only=True),
)

_BUILT_IN = [each for each in FORMATS if not each.is_custom_only]
_BY_NAME = {name: each for each in FORMATS for name in (each.name, each.long_name)}
INTEGER_TYPES = frozenset(each.name for each in _BUILT_IN if each.dlpack_code in (_INT, _UINT))


def plain_name(dtype: Any) -> str:
    """The name of a PyTorch, CuPy or NumPy type, without its library's. A name stays as it is."""
    return (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")


def find_format(dtype: Any) -> Format | None:
    """The format of a library's type or of a name, or None if the table lacks it."""
    return _BY_NAME.get(plain_name(dtype))


def format_of(dtype: Any) -> Format:
    """Like `find_format`, but raises unless the built-in operations take the format."""
    found = find_format(dtype)
    if found is None or found.is_custom_only:
        known = ", ".join(each.long_name for each in _BUILT_IN)
        raise InvalidArgumentError(f"warptune has no type {plain_name(dtype)}; use one of {known}")
    return found


def dtype_name(dtype: Any) -> str:
    """The name that a problem line gives to a library's type."""
    return format_of(dtype).name
