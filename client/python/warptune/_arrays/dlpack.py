"""Reads an array through DLPack, in version 1 or before."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from .._dtypes import FORMATS
from .._errors import InvalidArgumentError
from .layout import Layout
from .reader import LEGACY_DEFAULT_STREAM, Borrowed, kind_of

NO_WAITING = -1
"""In place of a stream, it tells the producer not to synchronize."""

_CUDA, _CUDA_MANAGED = 2, 13
_VERSION = 1, 1
_READ_ONLY, _IS_COPIED = 1, 2
_COMPLEX, _BOOL = 5, 6
_DTYPES = {(each.dlpack_code, each.bits): each.name for each in FORMATS} | {(_BOOL, 8): "u8"}

_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_is_named = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))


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


class _VersionedTensor(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def _export(name: str, array: Any, stream: int) -> Any:
    try:
        try:
            return array.__dlpack__(stream=stream, max_version=_VERSION)
        except TypeError:  # The protocol's way to tell a producer from before version 1.
            return array.__dlpack__(stream=stream)
    except BufferError as error:
        raise InvalidArgumentError(f"{name} cannot be exported through DLPack: {error}") from error


def borrow(name: str, array: Any, stream: int) -> Borrowed:
    """Exports the array. Its producer makes `stream` wait until the contents are ready."""
    if array.__dlpack_device__()[0] not in (_CUDA, _CUDA_MANAGED):
        raise InvalidArgumentError(f"{name}, a {kind_of(array)}, is not in a GPU's memory; move it to the GPU")
    capsule = _export(name, array, stream or LEGACY_DEFAULT_STREAM)
    if _is_named(capsule, b"dltensor_versioned"):
        versioned = _VersionedTensor.from_address(_pointer_in(capsule, b"dltensor_versioned"))
        if versioned.major != _VERSION[0]:
            raise InvalidArgumentError(f"{name} has DLPack {versioned.major}, and warptune reads {_VERSION[0]}")
        tensor, flags = versioned.tensor, versioned.flags
    else:
        tensor, flags = _Tensor.from_address(_pointer_in(capsule, b"dltensor")), 0

    dtype = _DTYPES.get((tensor.code, tensor.bits))
    if dtype is None:  # This name is only for the message that refuses the array.
        dtype = f"{'complex' if tensor.code == _COMPLEX else 'unknown'}{tensor.bits}"
    if tensor.lanes != 1:
        dtype += f"x{tensor.lanes}"
    shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
    strides = tuple(tensor.strides[axis] for axis in range(tensor.rank)) if tensor.strides else None
    device = tensor.device_id if tensor.device_type != _CUDA_MANAGED else None  # Managed memory always says 0.
    layout = Layout(dtype, tensor.bits, shape, strides, device)
    # What is written to a copy would be lost.
    is_writable = not flags & (_READ_ONLY | _IS_COPIED)
    return Borrowed(kind_of(array), (tensor.data or 0) + tensor.byte_offset, layout, is_writable, capsule=capsule)
