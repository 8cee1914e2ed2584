"""A lookup's answer, and the path from a Python call to the launcher."""

import copy
import operator
import shlex
import struct
from collections.abc import Callable, Hashable, Sequence
from ctypes import c_int32, c_int64
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._arrays import FOREIGN, READERS, are_of_one_library
from ._arrays.foreign import borrow, borrow_all
from ._arrays.layout import Layout
from ._arrays.reader import LARGE_INTEGER, Reader
from ._dtypes import INTEGER_TYPES
from ._errors import InvalidArgumentError
from ._expressions import leaves_of
from ._integers import with_exact_integers
from ._queueing import queue_in_order, queue_launch, stream_handle, workspace_span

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
    """How arguments with certain names and layouts fill the signature. A launch caches these."""

    order: Callable[[list[Any]], Sequence[Any]]  # Puts the arguments' values in the signature's order.
    output: str  # The name by which the output was given.
    output_reader: Reader
    written: tuple[tuple[str, Reader], ...]
    is_of_one_library: bool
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


def picker(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """A fast function that gives the items of a list at `positions`, as a sequence even if there is only one."""
    return operator.itemgetter(*positions) if len(positions) > 1 else lambda values: [values[positions[0]]]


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
        checked: A reference agreed with this very launch on this problem.
        stale: It was measured with other kernel source, or another compiler, driver or timing method.
        shipped: It came with warptune.
        imported: It was measured elsewhere, and imported or merged.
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
        self.imported: bool = answer["imported"]
        self.workspace_bytes: int = answer["launch"]["scratch_bytes"]
        self.signature = _signature_of(answer["launch"])

        self._written = {self.signature.output, self.signature.inplace, *answer["launch"]["outputs"]}
        self._takes_fewer_rows = bool(answer["launch"]["row_tensors"])
        self._handle = handle
        self._address = handle.value
        self._matches: dict[Hashable, _Match] = {}
        self._run = _native.library().warptune_launch_run
        # The native call takes one block of bytes: a CallHeader, the tensors' addresses and the scalars.
        self._pack = struct.Struct(
            f"{_HEADER_FIELDS}Q{len(self.signature.tensors)}Q{len(self.signature.scalars)}d"
        ).pack

    def __repr__(self) -> str:
        return f"<Launch {self.problem!r}: {self.source}, {self.family} {self.config}>"

    def __call__(self, /, *, stream: Any = None, workspace: Any = None, **arguments: Any) -> None:
        """Queues the work. It never synchronizes, and may be captured in a CUDA graph.

        Args:
            stream: A PyTorch or CuPy stream, or a handle. By default, the current stream of the output's library.
            workspace: A contiguous array of at least `workspace_bytes` bytes. By default, the output's library or
                the launcher provides it.
            **arguments: The signature's tensors and scalars, by name.

        Raises:
            InvalidArgumentError: The arguments do not match the signature.
        """
        values: list[Any] = []
        layouts: list[Hashable] = [*arguments]
        for argument in arguments.values():
            value, layout = READERS[type(argument)].read(argument)
            values.append(value)
            layouts.append(layout)
        key = tuple(layouts)
        match = self._matches.get(key)
        if match is None:
            if any(READERS[type(argument)] is FOREIGN for argument in arguments.values()):
                names, chosen = [*arguments], None if stream is None else stream_handle(stream)
                borrowed = borrow_all([*arguments.values()], names, names.index(self._output_among(arguments)), chosen)
                return self(stream=stream, workspace=workspace, **dict(zip(names, borrowed, strict=True)))
            if len(self._matches) >= _MAX_MATCHES:
                self._matches.clear()
            match = self._matches[key] = self._match(arguments)
        for name, writer in match.written:
            writer.begin_write(name, arguments[name])
        output, reader = arguments[match.output], match.output_reader
        if match.is_of_one_library and stream is None and workspace is None:
            return queue_launch(self, match.order(values), reader, output, reader.stream(output) or 0)

        chosen = None if stream is None else stream_handle(stream)
        arrays, span = [*arguments.values()], None
        if workspace is not None:
            if READERS[type(workspace)] is FOREIGN:
                _, workspace = borrow_all([output, workspace], [match.output, "workspace"], 0, chosen)
            arrays.append(workspace)
            span = workspace_span(workspace, match.device)
        return queue_in_order(self, match.order(values), arrays, output, chosen, span)

    def check(self, /, **arguments: Any) -> None:
        """Raises InvalidArgumentError if a call would refuse these names, types, shapes or strides. Runs nothing."""
        self._match({name: borrow(name, argument) for name, argument in arguments.items()})

    def _with_rows(self, rows: int) -> "Launch":
        """The same kernels for fewer rows, made with no server. Its attributes are still this one's: only queue it."""
        fewer = copy.copy(self)
        fewer._handle = _native.Handle("launch")
        _native.call("launch_with_rows", self._handle, rows, fewer._handle)
        fewer._address = fewer._handle.value
        return fewer

    def _output_among(self, arguments: dict[str, Any]) -> str:
        """The name by which the output is given. If it is missing, any name does, as `_match` then raises."""
        names = self.signature.output, self.signature.inplace, *arguments
        return next(name for name in names if name is not None and name in arguments)

    def _match(self, arguments: dict[str, Any]) -> _Match:
        readers = {name: READERS[type(argument)] for name, argument in arguments.items()}
        layouts = {name: reader.layout(name, arguments[name]) for name, reader in readers.items()}
        order, output = picker(self._sources(layouts)), self._output_among(arguments)
        for name, reader in readers.items():
            if reader.read(arguments[name])[1] == LARGE_INTEGER and self._rounds_beside_integers(name):
                raise InvalidArgumentError(
                    f"the problem reads {name} as an f32, which rounds integers as large as {arguments[name]}; "
                    f"write int({name}) in the problem, or pass a float"
                )
        written = tuple((name, reader) for name, reader in readers.items() if name in self._written)
        is_of_one_library = are_of_one_library([*arguments.values()])
        return _Match(order, output, readers[output], written, is_of_one_library, common_device(layouts))

    def _rounds_beside_integers(self, scalar: str) -> bool:
        """Whether the scalar is an f32 in a place where an operation would keep an integer exact."""
        dtypes = {tensor.name: tensor.dtype for tensor in self.signature.tensors}
        if "f64" in dtypes.values() or dtypes[self.signature.output] in ("i32", "i64"):
            return False
        dtypes["acc"] = dtypes["acc2"] = self.signature.tensors[0].dtype
        floats = {*self.signature.scalars} | {name for name, dtype in dtypes.items() if dtype not in INTEGER_TYPES}
        for key, _, text in (word.partition("=") for word in shlex.split(self.problem)):
            if key in ("expr", "epilogue", "activation"):
                integers = frozenset(leaf.name for leaf in leaves_of(text)) - floats
                if with_exact_integers(text, (scalar,), (), integers, False) != text:
                    return True
        return False

    def _sources(self, layouts: dict[str, Layout | None]) -> list[int]:
        """Checks the arguments, and returns the position of the one for each tensor and scalar of the signature."""
        native = [_native_layout(name, layout) for name, layout in layouts.items()]
        sources = (c_int32 * (len(self.signature.tensors) + len(self.signature.scalars)))()
        array = (_native.ArgumentLayout * len(native))(*native)
        _native.call("launch_match", self._handle, array, len(native), sources)
        return list(sources)
