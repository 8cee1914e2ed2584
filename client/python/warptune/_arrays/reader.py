"""The interface through which a launch reads its arguments, and the readers of numbers and borrowed arrays."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .._errors import InvalidArgumentError
from .layout import Layout

LEGACY_DEFAULT_STREAM = 1
"""Another handle of stream 0. The CUDA array interface and DLPack forbid 0 itself."""

LARGE_INTEGER = "large integer"
"""The cache key of an integer so large that f32 cannot tell it from its neighbours."""


class Borrowed(NamedTuple):
    """Another library's array, as it described itself for one call."""

    kind: str
    address: int
    layout: Layout
    is_writable: bool
    stream: int | None = None  # The stream of its library, if the launch must keep in order with that.
    capsule: Any = None  # The DLPack capsule, which keeps the memory alive and must outlive the launch.


def kind_of(array: Any) -> str:
    """The name of an array's type, for messages."""
    return array.kind if isinstance(array, Borrowed) else f"{type(array).__module__}.{type(array).__qualname__}"


class Reader:
    """Reads one type of argument. The base class itself stands for arrays that must be borrowed first."""

    def read(self, array: Any) -> tuple[float, Hashable]:
        """The address or the number, and a cache key that determines `layout`. It runs on every launch."""
        return 0, None

    def address(self, array: Any) -> int:
        return int(self.read(array)[0])

    def layout(self, name: str, array: Any) -> Layout | None:
        """The array's layout, or None for a number. Raises if a kernel cannot read the memory as it stands."""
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
        """An address on the GPU of `like`, and what `free_scratch` takes. With 0 and None, the launcher allocates."""
        return 0, None

    def free_scratch(self, allocation: Any) -> None:
        """Frees scratch at once. That is safe, because the library reuses memory in stream order."""

    def release_cached_memory(self, like: Any) -> bool:
        """Gives the library's idle memory back to the driver. Returns False if it cannot."""
        return False


class BorrowedReader(Reader):
    def read(self, array: Any) -> tuple[float, Hashable]:
        return array.address, array.layout

    def layout(self, name: str, array: Borrowed) -> Layout:
        return array.layout

    def stream(self, array: Borrowed) -> int | None:
        return array.stream

    def begin_write(self, name: str, array: Borrowed) -> None:
        if not array.is_writable:
            raise InvalidArgumentError(f"{name} is a read-only {array.kind}; pass a PyTorch or CuPy array to write to")


class NumberReader(Reader):
    def read(self, array: Any) -> tuple[float, Hashable]:
        return float(array), "number"

    def layout(self, name: str, array: Any) -> None:
        return None


class IntegerReader(NumberReader):
    def read(self, array: Any) -> tuple[float, Hashable]:
        if (magnitude := abs(int(array))) > 2**53:
            raise InvalidArgumentError(f"a launch takes numbers as f64, which would round {array}; pass it in a tensor")
        return float(array), "number" if magnitude < 2**24 else LARGE_INTEGER
