"""Hands a call to the launcher: with scratch from its output's library, and in order with its arrays' streams."""

import functools
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import LEGACY_DEFAULT_STREAM, READERS, Borrowed, Reader
from ._errors import Code

if TYPE_CHECKING:
    from ._launch import Launch

Span = tuple[int, int]
"""An address, and a size in bytes."""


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
        reader: The output's.
        output: The array whose library provides the scratch.
        stream: A CUstream.
        workspace: The caller's scratch, if any.
        run: The native call, if it is not the launch's plain one.
    """
    address, size = workspace or (0, launch.workspace_bytes)
    allocation = None
    if size and not workspace:
        address, allocation = reader.allocate_scratch(output, stream, size)
    try:
        run, block = run or launch._run, launch._pack(launch._address, stream, address, size, *values)
        # The driver needs some memory for kernels and counters, and a library's cache may hold all that there is.
        if (code := run(block)) == Code.RESOURCE_EXHAUSTED and reader.release_cached_memory(output):
            code = run(block)
        if code:
            raise _native.last_error(code)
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
        _loans().put((done.value, capsules))


@functools.cache
def _loans() -> "queue.SimpleQueue[tuple[int, list[Any]]]":
    """Keeps DLPack capsules until the event behind their launch, since a producer may reuse their memory at once."""
    loans: queue.SimpleQueue[tuple[int, list[Any]]] = queue.SimpleQueue()

    def return_loans() -> None:
        while True:
            event, capsules = loans.get()
            _native.library().warptune_await_event(event)  # If the GPU has failed, the program's next call says so.
            capsules.clear()

    threading.Thread(target=return_loans, name="warptune-dlpack", daemon=True).start()
    return loans
