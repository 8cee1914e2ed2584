"""Borrows the arrays of libraries other than PyTorch and CuPy for one call, by the CUDA array interface or DLPack."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .._dtypes import FORMATS
from .._errors import InvalidArgumentError
from . import FOREIGN, READERS, dlpack
from .layout import Layout, in_elements
from .reader import Borrowed, kind_of

# Any other typestr is passed on as it is, and libwarptune's refusal then names the types that it takes.
_DTYPES = {each.typestr: each.name for each in FORMATS if each.typestr} | {"|b1": "u8"}


def _from_interface(name: str, array: Any, interface: Mapping[str, Any]) -> Borrowed:
    if interface.get("mask") is not None:
        raise InvalidArgumentError(f"{name} has a mask, which a kernel would ignore; fill its masked elements")
    if interface.get("stream") == 0:
        raise InvalidArgumentError(f"{name} names stream 0, which the CUDA array interface forbids; name 1 or 2")
    typestr, strides = interface["typestr"], interface.get("strides")
    itemsize = int(typestr[2:]) if typestr[2:].isdigit() else 1
    strides = None if strides is None else in_elements(name, strides, itemsize)
    layout = Layout(_DTYPES.get(typestr, typestr), 8 * itemsize, tuple(interface["shape"]), strides, None)
    address, is_read_only = interface["data"]
    return Borrowed(kind_of(array), address or 0, layout, not is_read_only, interface.get("stream"))


def borrow(name: str, array: Any, stream: int = 0) -> Any:
    """A `Borrowed` for a launch on `stream`, or the argument itself if it has a reader of its own."""
    if READERS[type(array)] is not FOREIGN:
        return array
    # JAX's arrays are immutable, though its capsules do not say so. Its interface lacks bf16, and waits for the GPU.
    if (jax := sys.modules.get("jax")) and isinstance(array, jax.Array):
        stream = 0 if stream == dlpack.NO_WAITING else stream  # JAX documents no such value.
        return dlpack.borrow(name, array, stream)._replace(is_writable=False)

    has_dlpack = hasattr(array, "__dlpack__")
    try:
        interface = getattr(array, "__cuda_array_interface__", None)
    except (TypeError, KeyError, RuntimeError, BufferError):  # Libraries raise these for types that it lacks.
        if not has_dlpack:
            raise
        interface = None
    if interface is None and not has_dlpack:
        raise InvalidArgumentError(f"{name} is a {kind_of(array)}; pass a number, or an array on the GPU")
    if interface is None:
        return dlpack.borrow(name, array, stream)
    # The interface knows of streams only from version 3 on, and has no name for bf16 or the 8-bit floats.
    described = _from_interface(name, array, interface)
    if not has_dlpack or (interface.get("version", 0) >= 3 and interface["typestr"] in _DTYPES):
        return described
    exported = dlpack.borrow(name, array, stream)
    return exported._replace(is_writable=exported.is_writable and described.is_writable, stream=described.stream)


def borrow_all(arguments: Sequence[Any], names: Sequence[str], leading: int, stream: int | None) -> list[Any]:
    """Borrows a call's arguments. With no `stream`, the launch runs on the stream of the argument at `leading`."""
    first = borrow(names[leading], arguments[leading], stream or 0)
    reader = READERS[type(first)]
    is_array = reader.layout(names[leading], first) is not None
    if is_array and reader.is_capturing(first):  # To wait for work outside the graph would end the capture.
        stream = dlpack.NO_WAITING
    elif stream is None:
        stream = (reader.stream(first) or 0) if is_array else 0
    borrowed = {id(arguments[leading]): first}  # An array that is passed twice is one array.
    for name, argument in zip(names, arguments, strict=False):
        if id(argument) not in borrowed:
            borrowed[id(argument)] = borrow(name, argument, stream)
    return [borrowed[id(argument)] for argument in arguments]
