"""What a launch needs of PyTorch's, CuPy's and borrowed arrays, without importing any library: addresses, layouts,
streams and memory."""

import functools
import numbers
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ._dtypes import LONG_NAMES
from ._errors import InvalidArgumentError

LEGACY_DEFAULT_STREAM = 1
"""The same stream as 0, which the CUDA array interface and DLPack forbid."""

LARGE_INTEGER = "large integer"
"""The key of an integer from which on f32 cannot tell neighbours apart."""


class Layout(NamedTuple):
    """An array without its address."""

    dtype: str
    itemsize: int
    shape: Sequence[int]
    strides: Sequence[int] | None  # In elements. None for dense and row-major.
    device: int | None  # None if the array does not say.


class Borrowed(NamedTuple):
    """Another library's array, as it described itself for one call."""

    kind: str
    address: int
    layout: Layout
    is_writable: bool
    stream: int | None = None  # Where its library works on it, if the launch must keep in order with that.
    capsule: Any = None  # Keeps its memory, and must outlive the launch.


def kind_of(array: Any) -> str:
    """The name of its type, for messages."""
    return array.kind if isinstance(array, Borrowed) else f"{type(array).__module__}.{type(array).__qualname__}"


def in_elements(name: str, byte_strides: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Raises if that loses anything."""
    if any(stride % itemsize for stride in byte_strides):
        raise InvalidArgumentError(f"tensor {name} has strides that are not whole elements; copy it")
    return tuple(stride // itemsize for stride in byte_strides)


class Reader:
    """Knows one kind of argument. This base class stands for those that must be borrowed first."""

    def read(self, array: Any) -> tuple[float, Hashable]:
        """The address, and a key that settles what `layout` gives. It runs on every launch."""
        return 0, None

    def layout(self, name: str, array: Any) -> Layout | None:
        """None for a number. Raises for an array whose memory a kernel cannot read as it stands."""
        raise InvalidArgumentError(f"{name} is a {kind_of(array)}; pass a number, or an array on the GPU")

    def stream(self, array: Any) -> int | None:
        """The stream on which the array's library would now queue work on it, if there is one."""
        return None

    def is_capturing(self, array: Any) -> bool:
        """Whether the library's current stream is being captured in a graph."""
        return False

    def begin_write(self, name: str, array: Any) -> None:
        """Raises if a launch may not write the array, and else tells its library that one does."""

    def allocator(self, like: Any, layout: Layout) -> Callable[[], Any]:
        """A function that makes a new array with a layout that has no gaps, on the GPU of `like`."""
        raise InvalidArgumentError(f"warptune cannot make a {kind_of(like)}; pass out=")

    def dense(self, array: Any, shape: Sequence[int]) -> Any:
        """A row-major copy, broadcast to `shape`."""
        raise InvalidArgumentError(f"warptune cannot copy a {kind_of(array)}, as its strides need; pass a dense one")

    def allocate_scratch(self, like: Any, stream: int, size: int) -> tuple[int, Any]:
        """An address on the GPU of `like` and what `free_scratch` takes, or 0 and None for the launcher's own."""
        return 0, None

    def free_scratch(self, allocation: Any) -> None:
        """The library reuses the memory in the order of the stream."""

    def release_cached_memory(self, like: Any) -> bool:
        """Gives the library's idle memory back to the driver. False if it cannot."""
        return False


class _BorrowedReader(Reader):
    def read(self, array: Any) -> tuple[float, Hashable]:
        return array.address, array.layout

    def layout(self, name: str, array: Borrowed) -> Layout:
        return array.layout

    def stream(self, array: Borrowed) -> int | None:
        return array.stream

    def begin_write(self, name: str, array: Borrowed) -> None:
        if not array.is_writable:
            raise InvalidArgumentError(f"{name} is a read-only {array.kind}; pass a PyTorch or CuPy array to write to")


class _NumberReader(Reader):
    def read(self, array: Any) -> tuple[float, Hashable]:
        return float(array), "number"

    def layout(self, name: str, array: Any) -> None:
        return None


class _IntegerReader(_NumberReader):
    def read(self, array: Any) -> tuple[float, Hashable]:
        if (magnitude := abs(int(array))) > 2**53:
            raise InvalidArgumentError(f"a launch takes numbers as f64, which would round {array}; pass it in a tensor")
        return float(array), "number" if magnitude < 2**24 else LARGE_INTEGER


class _TorchReader(Reader):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._increment_version = torch.autograd.graph.increment_version
        # The public way builds a Stream object, which costs more than all the rest of a launch.
        self._stream_of = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
        )

    def read(self, array: Any) -> tuple[float, Hashable]:
        try:
            return array.data_ptr(), (array.dtype, array.shape, array.stride(), array.get_device(), array.is_neg())
        except RuntimeError:  # It has no memory of its own, and `layout` says so.
            return 0, None

    def layout(self, name: str, array: Any) -> Layout:
        if not array.is_cuda:
            raise InvalidArgumentError(f"tensor {name} is on {array.device}; move it to the GPU")
        if self.read(array)[1] is None:
            raise InvalidArgumentError(f"tensor {name} is sparse, nested or inside a transform; pass a plain tensor")
        if array.is_neg():
            raise InvalidArgumentError(f"tensor {name} is negated lazily, and not in memory; pass its resolve_neg()")
        return Layout(str(array.dtype), array.element_size(), array.shape, array.stride(), array.get_device())

    def begin_write(self, name: str, array: Any) -> None:
        torch = self._torch
        if array.requires_grad and torch.is_grad_enabled():
            raise InvalidArgumentError(f"{name} requires a gradient, and autograd does not see a launch; use no_grad")
        if not array.is_inference():
            self._increment_version(array)
        elif not torch.is_inference_mode_enabled():
            raise InvalidArgumentError(f"{name} is an inference tensor; write it in inference mode, or clone it")

    def stream(self, array: Any) -> int:
        stream: int = self._stream_of(array.get_device())
        return stream

    def is_capturing(self, array: Any) -> bool:
        return self.stream(array) != 0 and self._torch.cuda.is_current_stream_capturing()

    def allocator(self, like: Any, layout: Layout) -> Callable[[], Any]:
        dtype = getattr(self._torch, LONG_NAMES[layout.dtype])
        # This parses faster than the keywords of torch.empty.
        return functools.partial(like.new_empty(0, dtype=dtype).new_empty_strided, layout.shape, layout.strides)

    def dense(self, array: Any, shape: Sequence[int]) -> Any:
        return array.new_empty(shape).copy_(array)

    def allocate_scratch(self, like: Any, stream: int, size: int) -> tuple[int, Any]:
        torch, device = self._torch, like.get_device()
        if stream != self._stream_of(device):  # Another library may destroy it, or be capturing it.
            return 0, None
        if device == torch._C._cuda_getDevice():  # The public function spends microseconds on setting the device.
            address = torch._C._cuda_cudaCachingAllocator_raw_alloc(size, stream)
        else:
            address = torch.cuda.caching_allocator_alloc(size, device, stream)
        return address, address

    def free_scratch(self, allocation: Any) -> None:
        self._torch.cuda.caching_allocator_delete(allocation)

    def release_cached_memory(self, like: Any) -> bool:
        if self.is_capturing(like):
            return False
        self._torch.cuda.empty_cache()
        return True


class _CupyReader(Reader):
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._stream_of = cupy.cuda.get_current_stream

    def read(self, array: Any) -> tuple[float, Hashable]:
        data = array.data
        return data.ptr, (array.dtype, array.shape, array.strides, data.device_id)

    def layout(self, name: str, array: Any) -> Layout:
        strides = in_elements(name, array.strides, array.itemsize)
        return Layout(array.dtype.name, array.itemsize, array.shape, strides, array.data.device_id)

    def stream(self, array: Any) -> int:
        stream: int = self._stream_of(array.data.device_id).ptr
        return stream

    def is_capturing(self, array: Any) -> bool:
        return self.stream(array) != 0 and self._stream_of(array.data.device_id).is_capturing()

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

    def allocate_scratch(self, like: Any, stream: int, size: int) -> tuple[int, Any]:
        # CuPy's pool keeps freed memory for its stream alone, even once that is destroyed, and knows nothing of graphs.
        # The default stream is never destroyed or captured.
        if stream > LEGACY_DEFAULT_STREAM or stream != self.stream(like):
            return 0, None
        with like.device:
            memory = self._cupy.cuda.alloc(size)
        return memory.ptr, memory

    def release_cached_memory(self, like: Any) -> bool:
        if self.is_capturing(like):
            return False
        with like.device:
            self._cupy.get_default_memory_pool().free_all_blocks()
        return True


class _Readers(dict[type, Reader]):
    def __missing__(self, kind: type) -> Reader:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        if issubclass(kind, numbers.Real):
            self[kind] = _IntegerReader() if issubclass(kind, numbers.Integral) else _NumberReader()
        elif torch and issubclass(kind, torch.Tensor):
            self[kind] = _TorchReader(torch)
        elif cupy and issubclass(kind, cupy.ndarray):
            self[kind] = _CupyReader(cupy)
        else:
            self[kind] = FOREIGN
        return self[kind]


FOREIGN = Reader()
"""The reader of every type that is not known."""

READERS: dict[type, Reader] = _Readers({Borrowed: _BorrowedReader()})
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
    """The address and the size in bytes of a dense array of any type, which must be on `device`, to write to."""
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
    reader.begin_write("workspace", workspace)
    return int(reader.read(workspace)[0]), count * layout.itemsize


def are_of_one_library(arguments: Sequence[Any]) -> bool:
    """Whether the arrays among these are all PyTorch's or all CuPy's, so that one stream orders them."""
    kinds = {type(READERS[type(argument)]) for argument in arguments} - {_NumberReader, _IntegerReader}
    return kinds in ({_TorchReader}, {_CupyReader})


def picker(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`operator.itemgetter`, but it gives a sequence for one position too."""
    return operator.itemgetter(*positions if len(positions) > 1 else [slice(positions[0], positions[0] + 1)])
