"""Reads addresses, layouts and current streams off the arrays of other libraries, without importing any of them."""

import functools
import numbers
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from . import _dlpack
from ._dtypes import LONG_NAMES
from ._errors import InvalidArgumentError

# Other names pass as they are: the library knows the usual ones, and names the types that it takes.
_DTYPES = {"<f2": "f16", "<f4": "f32", "<f8": "f64", "|i1": "i8", "<i4": "i32", "<i8": "i64"}
_DTYPES |= {"<i2": "i16", "|u1": "u8", "|b1": "u8", "<u2": "u16", "<u4": "u32", "<u8": "u64"}


class Layout(NamedTuple):
    """An array without its address."""

    dtype: str
    itemsize: int
    shape: Sequence[int]
    strides: Sequence[int] | None  # In elements. None for dense and row-major.
    device: int | None  # None if the array does not say.


def _without_library(array: Any, need: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"warptune cannot make a {type(array).__qualname__}; {need}")


def _in_elements(name: str, byte_strides: Sequence[int], itemsize: int) -> list[int]:
    if any(stride % itemsize for stride in byte_strides):
        raise InvalidArgumentError(f"tensor {name} has strides that are not whole elements; copy it")
    return [stride // itemsize for stride in byte_strides]


class Reader:
    """Reads any array that has `__cuda_array_interface__`. Subclasses know one library's arrays."""

    def read(self, array: Any) -> tuple[float, Hashable]:
        """The address, and a key that settles what `layout` gives. It runs on every launch."""
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None:
            return 0, None
        strides = interface.get("strides")
        return interface["data"][0], (interface["typestr"], tuple(interface["shape"]), strides and tuple(strides))

    def layout(self, name: str, array: Any) -> Layout | None:
        """None for a number. Raises for what is neither that nor on a GPU."""
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None:
            kind = f"{type(array).__module__}.{type(array).__qualname__}"
            raise InvalidArgumentError(f"{name} is a {kind}; pass a number, or a PyTorch or CuPy array on the GPU")
        typestr, strides = interface["typestr"], interface.get("strides")
        itemsize = int(typestr[2:])
        strides = None if strides is None else _in_elements(name, strides, itemsize)
        return Layout(_DTYPES.get(typestr, typestr), itemsize, interface["shape"], strides, None)

    def stream(self, array: Any) -> int:
        """The stream on which the array's library would now queue work on it."""
        return array.__cuda_array_interface__.get("stream") or 0

    def allocator(self, like: Any, layout: Layout) -> Callable[[], Any]:
        """A function that makes a new array with a layout that has no gaps, on the GPU of `like`."""
        raise _without_library(like, "pass out=")

    def dense(self, array: Any, shape: Sequence[int]) -> Any:
        """A row-major copy, broadcast to `shape`."""
        raise _without_library(array, "its strides need a copy, so pass a contiguous one")


class _DlpackReader(Reader):
    """Its arrays are asked to be ready on the default stream."""

    def read(self, array: Any) -> tuple[float, Hashable]:
        address, *layout = _dlpack.describe(array)
        return address, tuple(layout)

    def layout(self, name: str, array: Any) -> Layout:
        return Layout(*_dlpack.describe(array)[1:])

    def stream(self, array: Any) -> int:
        return 0


class _NumberReader(Reader):
    def read(self, array: Any) -> tuple[float, Hashable]:
        return float(array), "number"

    def layout(self, name: str, array: Any) -> None:
        return None


class _TorchReader(Reader):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # The public way builds a Stream object, which costs more than all the rest of a launch.
        self._stream_of = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
        )

    def read(self, array: Any) -> tuple[float, Hashable]:
        return array.data_ptr(), (array.dtype, array.shape, array.stride(), array.get_device())

    def layout(self, name: str, array: Any) -> Layout:
        if not array.is_cuda:
            raise InvalidArgumentError(f"tensor {name} is on {array.device}; move it to the GPU")
        return Layout(str(array.dtype), array.element_size(), array.shape, array.stride(), array.get_device())

    def stream(self, array: Any) -> int:
        stream: int = self._stream_of(array.get_device())
        return stream

    def allocator(self, like: Any, layout: Layout) -> Callable[[], Any]:
        dtype = getattr(self._torch, LONG_NAMES[layout.dtype])
        # This parses faster than the keywords of torch.empty.
        return functools.partial(like.new_empty(0, dtype=dtype).new_empty_strided, layout.shape, layout.strides)

    def dense(self, array: Any, shape: Sequence[int]) -> Any:
        return array.new_empty(shape).copy_(array)


class _CupyReader(Reader):
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._stream_of = cupy.cuda.get_current_stream

    def read(self, array: Any) -> tuple[float, Hashable]:
        data = array.data
        return data.ptr, (array.dtype, array.shape, array.strides, data.device_id)

    def layout(self, name: str, array: Any) -> Layout:
        strides = _in_elements(name, array.strides, array.itemsize)
        return Layout(array.dtype.name, array.itemsize, array.shape, strides, array.data.device_id)

    def stream(self, array: Any) -> int:
        stream: int = self._stream_of(array.data.device_id).ptr
        return stream

    def allocator(self, like: Any, layout: Layout) -> Callable[[], Any]:
        name, device, strides = LONG_NAMES[layout.dtype], like.data.device_id, layout.strides or ()
        dtype = like.dtype if like.dtype.name == name else self._cupy.dtype(name)
        slowest_first = sorted(range(len(strides)), key=lambda axis: -strides[axis])
        shape = tuple(layout.shape[axis] for axis in slowest_first)
        axes = tuple(slowest_first.index(axis) for axis in range(len(strides)))

        def allocate() -> Any:
            with self._cupy.cuda.Device(device):
                array = self._cupy.empty(shape, dtype)
            return array if list(axes) == sorted(axes) else array.transpose(axes)

        return allocate

    def dense(self, array: Any, shape: Sequence[int]) -> Any:
        with array.device:
            return self._cupy.broadcast_to(array, tuple(shape)).copy(order="C")


class _Readers(dict[type, Reader]):
    def __missing__(self, kind: type) -> Reader:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        if issubclass(kind, numbers.Real):
            self[kind] = _NumberReader()
        elif torch and issubclass(kind, torch.Tensor):
            self[kind] = _TorchReader(torch)
        elif cupy and issubclass(kind, cupy.ndarray):
            self[kind] = _CupyReader(cupy)
        elif hasattr(kind, "__dlpack__") and not hasattr(kind, "__cuda_array_interface__"):
            self[kind] = _DlpackReader()
        else:
            self[kind] = Reader()
        return self[kind]


READERS: dict[type, Reader] = _Readers()
"""The reader for each type of argument."""


def stream_handle(stream: Any) -> int:
    """The CUstream behind a PyTorch or CuPy stream, an object with `__cuda_stream__`, or an integer."""
    for attribute in ("cuda_stream", "ptr"):
        stream = getattr(stream, attribute, stream)
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if not isinstance(stream, int) or stream < 0:
        raise InvalidArgumentError(f"{stream!r} is not a stream; pass a PyTorch or CuPy stream, or its handle")
    return stream


def workspace_span(workspace: Any, device: int | None) -> tuple[int, int]:
    """The address and the size in bytes of a dense array of any type, which must be on `device`."""
    reader = READERS[type(workspace)]
    layout = reader.layout("workspace", workspace)
    if layout is None:
        raise InvalidArgumentError("workspace is a number; pass an array of at least workspace_bytes bytes")
    if None not in (device, layout.device) and device != layout.device:
        raise InvalidArgumentError(f"workspace is on GPU {layout.device}; move it to the output's, GPU {device}")
    count = 1
    for axis in reversed(range(len(layout.shape))):
        if layout.strides and layout.shape[axis] > 1 and layout.strides[axis] != count:
            raise InvalidArgumentError("workspace has gaps; pass a contiguous array")
        count *= layout.shape[axis]
    return int(reader.read(workspace)[0]), count * layout.itemsize
