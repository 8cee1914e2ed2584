"""Reads an array through DLPack."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from typing import Any

from ._errors import InvalidArgumentError

_GPU_MEMORY = 2, 13  # kDLCUDA and kDLCUDAManaged.
_DEFAULT_STREAM = 1
_PREFIXES = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "complex", 6: "bool"}
_SMALL_FLOATS = {10: "e4m3", 12: "e5m2"}

_pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class _Tensor(ctypes.Structure):
    """DLTensor, with which a DLManagedTensor starts."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def describe(array: Any) -> tuple[int, str, int, tuple[int, ...], tuple[int, ...] | None, int]:
    """The address, then the fields of a Layout. The array keeps its memory."""
    if array.__dlpack_device__()[0] not in _GPU_MEMORY:
        kind = f"{type(array).__module__}.{type(array).__qualname__}"
        raise InvalidArgumentError(f"a {kind} is not in a GPU's memory; move it to the GPU")
    capsule = array.__dlpack__(stream=_DEFAULT_STREAM)
    tensor = _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
    dtype = _SMALL_FLOATS.get(tensor.code) or f"{_PREFIXES.get(tensor.code, 'unknown')}{tensor.bits}"
    if tensor.lanes != 1:
        dtype += f"x{tensor.lanes}"
    shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
    strides = tuple(tensor.strides[axis] for axis in range(tensor.rank)) if tensor.strides else None
    return (tensor.data or 0) + tensor.byte_offset, dtype, tensor.bits // 8, shape, strides, tensor.device_id
