"""The readers of PyTorch's tensors and CuPy's arrays. Each is given its library, which the program has imported."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._dtypes import format_of
from .._errors import InvalidArgumentError
from .layout import Layout, in_elements, layout_of
from .reader import LEGACY_DEFAULT_STREAM, Reader


class TorchReader(Reader):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.address = torch.Tensor.data_ptr  # type: ignore[method-assign]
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
        return layout_of(array, array.get_device())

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
        dtype = getattr(self._torch, format_of(layout.dtype).long_name)
        # PyTorch parses these arguments faster than the keywords of torch.empty.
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
        self._torch.cuda.empty_cache()
        return True


class CupyReader(Reader):
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._stream_of = cupy.cuda.get_current_stream

    def read(self, array: Any) -> tuple[float, Hashable]:
        data = array.data
        return data.ptr, (array.dtype, array.shape, array.strides, data.device_id)

    def layout(self, name: str, array: Any) -> Layout:
        strides = in_elements(name, array.strides, array.itemsize)
        return Layout(array.dtype.name, 8 * array.itemsize, array.shape, strides, array.data.device_id)

    def stream(self, array: Any) -> int:
        stream: int = self._stream_of(array.data.device_id).ptr
        return stream

    def is_capturing(self, array: Any) -> bool:
        return self.stream(array) != 0 and self._stream_of(array.data.device_id).is_capturing()

    def allocator(self, like: Any, layout: Layout) -> Callable[[], Any]:
        name, device, strides = format_of(layout.dtype).long_name, like.data.device_id, layout.strides or ()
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
        with like.device:
            self._cupy.get_default_memory_pool().free_all_blocks()
        return True
