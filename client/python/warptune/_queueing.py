"""Hands a call to the launcher: with scratch from its output's library, and in order with its arrays' streams."""

import functools
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import READERS
from ._arrays.reader import LEGACY_DEFAULT_STREAM, Borrowed, Reader
from ._errors import Code, InvalidArgumentError

if TYPE_CHECKING:
    from ._launch import Launch

Span = tuple[int, int]
"""An address, and a size in bytes."""


def stream_handle(stream: Any) -> int:
    """The CUstream behind a PyTorch or CuPy stream, an object with `__cuda_stream__`, or an integer."""
    for attribute in ("cuda_stream", "ptr"):
        stream = getattr(stream, attribute, stream)
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if not isinstance(stream, int) or stream < 0:
        raise InvalidArgumentError(f"{stream!r} is not a stream; pass a PyTorch or CuPy stream, or its handle")
    return stream


def workspace_span(workspace: Any, device: int | None) -> Span:
    """The memory of a caller's workspace, which must be a dense and writable array on `device`."""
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
    return reader.address(workspace), count * layout.bits // 8


def queue_launch(
    launch: "Launch",
    values: Sequence[Any],
    reader: Reader,
    output: Any,
    stream: int,
    workspace: Span | None = None,
    run: Callable[[bytes], int] | None = None,
) -> None:
    """Queues a launch on `stream`.

    Args:
        launch: What to run.
        values: The addresses of the signature's tensors, then its scalars.
        reader: The output's reader.
        output: The array whose library provides the scratch.
        stream: A CUstream.
        workspace: The caller's scratch, if any.
        run: The native call, if it is not the launch's plain one.
    """
    address, allocation = 0, None
    if workspace:
        address, size = workspace
    elif size := launch.workspace_bytes:
        address, allocation = reader.allocate_scratch(output, stream, size)
    try:
        run = run or launch._run
        block = launch._pack(launch._address, stream, address, size, *values)
        if code := run(block):
            # The driver needs some memory for kernels and counters, and a library's cache may hold all that there is.
            if (
                code == Code.RESOURCE_EXHAUSTED
                and not reader.is_capturing(output)
                and reader.release_cached_memory(output)
            ):
                code = run(block)
            _native.check(code)
    finally:
        if allocation is not None:
            reader.free_scratch(allocation)


def queue_in_order(
    launch: "Launch",
    values: Sequence[Any],
    arguments: Iterable[Any],
    output: Any,
    chosen_stream: int | None = None,
    workspace: Span | None = None,
) -> None:
    """`queue_launch`, for arguments whose libraries may work on other streams than the launch's.

    The launch waits for those streams, and they then wait for it. A caller who chooses a stream wants the launch to run
    beside PyTorch's or CuPy's current one, so that one does not wait.
    """
    reader = READERS[type(output)]
    stream = (reader.stream(output) or 0) if chosen_stream is None else chosen_stream
    before, after, capsules = set(), set(), []
    for argument in arguments:
        is_borrowed = isinstance(argument, Borrowed)
        if is_borrowed and argument.capsule is not None:
            capsules.append(argument.capsule)
        other = READERS[type(argument)].stream(argument)
        if other is not None and (other or LEGACY_DEFAULT_STREAM) != (stream or LEGACY_DEFAULT_STREAM):
            before.add(other)
            if is_borrowed or chosen_stream is None:
                after.add(other)

    done = c_void_p()
    streams = (c_void_p * len(before))(*before), len(before), (c_void_p * len(after))(*after), len(after)
    run = functools.partial(_native.library().warptune_launch_run_ordered, *streams, done if capsules else None)
    queue_launch(launch, values, reader, output, stream, workspace, run)
    if done.value:
        _pending_capsules().put((done.value, capsules))


@functools.cache
def _pending_capsules() -> "queue.SimpleQueue[tuple[int, list[Any]]]":
    """Keeps DLPack capsules until their launch has ended, since a producer may reuse their memory at once."""
    pending: queue.SimpleQueue[tuple[int, list[Any]]] = queue.SimpleQueue()

    def release_capsules() -> None:
        while True:
            event, capsules = pending.get()
            _native.library().warptune_await_event(event)  # If the GPU has failed, the program's next call says so.
            capsules.clear()

    threading.Thread(target=release_capsules, name="warptune-dlpack", daemon=True).start()
    return pending
