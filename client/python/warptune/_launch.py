"""A lookup's answer, and the path from a Python call to the launcher."""

import operator
import struct
from collections.abc import Callable, Hashable
from ctypes import c_int32, c_int64
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._arrays import READERS, Layout, Reader, stream_handle, workspace_span
from ._errors import InvalidArgumentError

_MAX_MATCHES = 256
_HEADER_FIELDS = 4


@dataclass(frozen=True)
class Parameter:
    """A tensor that a launch takes."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements. Those of axes of extent 1 do not matter."""
    offset: int
    """How many elements past a 16-byte boundary the first one lies."""


@dataclass(frozen=True)
class Signature:
    """The arguments that a launch must be given."""

    tensors: tuple[Parameter, ...]
    scalars: tuple[str, ...]
    output: str
    inplace: str | None
    """The input that the output is, if any. Either name then stands for both."""


@dataclass(frozen=True, slots=True)
class _Match:
    """How one combination of names and layouts fills the signature."""

    order: Callable[[list[Any]], tuple[Any, ...]]  # From the header and the arguments' values, to the block's fields.
    output: str  # The name by which the output was given.
    reader: Reader  # The output's.
    device: int | None


def _signature_of(launch: dict[str, Any]) -> Signature:
    tensors = tuple(
        Parameter(t["name"], t["dtype"], tuple(t["shape"]), tuple(t["strides"]), t["offset"]) for t in launch["tensors"]
    )
    return Signature(tensors, tuple(launch["scalars"]), launch["output"], launch["inplace"] or None)


def _native_layout(name: str, layout: Layout | None) -> _native.ArgumentLayout:
    if layout is None:
        return _native.ArgumentLayout(_native.encode(name))
    dims = c_int64 * len(layout.shape)
    strides = None if layout.strides is None else dims(*layout.strides)
    return _native.ArgumentLayout(
        _native.encode(name), layout.dtype.encode(), dims(*layout.shape), strides, len(layout.shape)
    )


def common_device(layouts: dict[str, Layout | None]) -> int | None:
    """The GPU of those arrays that state one. Raises if they differ."""
    devices = {name: layout.device for name, layout in layouts.items() if layout and layout.device is not None}
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} on GPU {device}" for name, device in devices.items())
        raise InvalidArgumentError(f"the tensors are apart ({places}); move them to one GPU")
    return next(iter(devices.values()), None)


class Launch:
    """One way to compute one problem, from `Client.lookup`. It is thread-safe, and needs the server no more.

    Attributes:
        problem: The canonical line.
        device: The model of GPU that the answer is for.
        source: "exact" if tuned for this problem on this model, "nearest" if for a neighbour, else "default".
        family: The kernel family or the library.
        config: Its parameters, as "key=value,...".
        time_us: The measured time. Only an exact answer has one.
        predicted_us: The cost model's estimate. A library has none.
        checked: This very launch passed the check on this problem.
        stale: It was measured with other kernel source, or another compiler or driver.
        shipped: It came with warptune.
        workspace_bytes: The least that a `workspace` must hold.
        signature: The arguments that it takes.
    """

    def __init__(self, handle: _native.Handle, answer: dict[str, Any]) -> None:
        self.problem: str = answer["problem"]
        self.device: str = answer["device"]
        self.source: Literal["exact", "nearest", "default"] = answer["source"]
        self.family: str = answer["family"]
        self.config: str = answer["config"]
        self.time_us: float | None = answer["time_us"]
        self.predicted_us: float | None = answer["predicted_us"]
        self.checked: bool = answer["checked"]
        self.stale: bool = answer["stale"]
        self.shipped: bool = answer["shipped"]
        self.workspace_bytes: int = answer["launch"]["scratch_bytes"]
        self.signature = _signature_of(answer["launch"])

        self._handle = handle
        self._address = handle.value
        self._matches: dict[Hashable, _Match] = {}
        self._run = _native.library().warptune_launch_run
        # CallHeader, the addresses and the scalars.
        self._pack = struct.Struct(
            f"{_HEADER_FIELDS}Q{len(self.signature.tensors)}Q{len(self.signature.scalars)}d"
        ).pack

    def __repr__(self) -> str:
        return f"<Launch {self.problem!r}: {self.source}, {self.family} {self.config}>"

    def __call__(self, /, *, stream: Any = None, workspace: Any = None, **arguments: Any) -> None:
        """Queues the work. It never synchronizes, and may be captured in a CUDA graph.

        Args:
            stream: A PyTorch or CuPy stream, or a handle. By default, the current stream of the output's library.
            workspace: A contiguous array of at least `workspace_bytes` bytes. By default, the launcher's own.
            **arguments: The signature's tensors and scalars, by name.

        Raises:
            InvalidArgumentError: The arguments do not match the signature.
        """
        values: list[Any] = [self._address, 0, 0, 0]
        layouts: list[Hashable] = [*arguments]
        for argument in arguments.values():
            value, layout = READERS[type(argument)].read(argument)
            values.append(value)
            layouts.append(layout)
        key = tuple(layouts)
        match = self._matches.get(key)
        if match is None:
            if len(self._matches) >= _MAX_MATCHES:
                self._matches.clear()
            match = self._matches[key] = self._match(arguments)
        values[1] = match.reader.stream(arguments[match.output]) if stream is None else stream_handle(stream)
        if workspace is not None:
            values[2:4] = workspace_span(workspace, match.device)
        if code := self._run(self._pack(*match.order(values))):
            raise _native.last_error(code)

    def check(self, /, **arguments: Any) -> None:
        """Raises InvalidArgumentError if a call would refuse these names, types, shapes or strides. Runs nothing."""
        self._match(arguments)

    def _match(self, arguments: dict[str, Any]) -> _Match:
        signature = self.signature
        layouts = {name: READERS[type(value)].layout(name, value) for name, value in arguments.items()}
        order = operator.itemgetter(*range(_HEADER_FIELDS), *[_HEADER_FIELDS + i for i in self._sources(layouts)])
        output = signature.inplace if signature.inplace and signature.output not in arguments else signature.output
        return _Match(order, output, READERS[type(arguments[output])], common_device(layouts))

    def _sources(self, layouts: dict[str, Layout | None]) -> list[int]:
        """Checks the arguments. For each of the signature's tensors, then each scalar: the position of its argument."""
        native = [_native_layout(name, layout) for name, layout in layouts.items()]
        sources = (c_int32 * (len(self.signature.tensors) + len(self.signature.scalars)))()
        array = (_native.ArgumentLayout * len(native))(*native)
        _native.check(_native.library().warptune_launch_match(self._handle, array, len(native), sources))
        return list(sources)
