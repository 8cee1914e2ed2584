"""Runs an operation on arrays. After the first call with some layouts, that is one look-up and one native call."""

import contextlib
import math
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ._arrays import FOREIGN, READERS, are_of_one_library
from ._arrays.foreign import borrow_all
from ._arrays.layout import Layout, Shape
from ._arrays.reader import Reader
from ._client import Client, Wanted, device_of
from ._errors import Error, InvalidArgumentError
from ._job import Job
from ._launch import Launch, common_device, picker
from ._operation import Operation
from ._plans import Plan, plan_of
from ._queueing import queue_in_order, queue_launch

_MAX_CALLS = 1 << 14
# A training step waits for a slow host unless its products are this long, and then our Python would cost more than the
# kernels save.
_LONG_US = 1000


@dataclass(frozen=True, slots=True)
class Call:
    """An operation, ready for arrays of certain layouts."""

    line: str
    launch: Launch | None  # None if the output is empty, or the call is declined.
    declined: str = ""  # Why the call is left to PyTorch, if it is.
    allocate: Any = None  # Makes the output, if the caller passes none.
    order: Any = None  # Puts the arrays' addresses and the scalars in the signature's order.
    copies: dict[int, Shape] | None = None
    is_of_one_library: bool = True

    def run(
        self, arrays: Sequence[Any], values: list[Any], scalars: Sequence[float], out: Any, reader: Reader, stream: int
    ) -> Any:
        """Queues the call on `stream`, and returns its output.

        `values` holds the addresses of `arrays` and of any `out`, and is changed. `reader` is the output's reader.
        """
        if out is None:
            out = self.allocate()
            values.append(reader.address(out))
        else:
            reader.begin_write("out", out)
        if launch := self.launch:
            if self.copies:  # They may be freed once the launch is queued, as their library works in stream order.
                arrays = [*arrays, *_copy_inputs(self.copies, arrays, values)]
            values += scalars
            if self.is_of_one_library:
                queue_launch(launch, self.order(values), reader, out, stream)
            else:
                queue_in_order(launch, self.order(values), [*arrays, out], out)
        return out


CALLS: dict[Hashable, Call] = {}
observers: list[Callable[[str], None]] = []
"""Functions that are told each call's problem. While there is one, accelerated layers are left to PyTorch."""

tuning_budgets: list[float | None] = []
"""The budget of each `tuning` block that some thread is in."""

_client: Client | None = None


def default_client() -> Client:
    """The client that `matmul` and the other operations ask. Unless one was set, it is a plain `Client()`."""
    if _client is None:
        set_default_client(Client())
    assert _client
    return _client


def set_default_client(client: Client | None) -> None:
    """Makes the operations ask `client` from now on, or with None a new `Client()`."""
    global _client
    if client:
        client._on_refresh = CALLS.clear
    _client = client
    CALLS.clear()


def note(line: str) -> None:
    """Tells the observers of one call of a problem."""
    for observe in observers:
        observe(line)


def find_launch(line: str, array: Any, wanted: Wanted, libraries: bool = True) -> Launch | None:
    """The answer for the GPU that holds `array`."""
    return default_client()._ask(line, libraries, device_of(array), wanted)


def start_tuning(lines: Sequence[str], array: Any, budget: float | None) -> Job:
    """Queues searches for the GPU that holds `array`."""
    return default_client().tune(lines, budget=budget, device=device_of(array))


def check_budget(budget: Any) -> None:
    if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 <= budget < math.inf:
        raise InvalidArgumentError(f"budget is {budget!r}; give a number of seconds")


@contextlib.contextmanager
def tuning(budget: float | None = None) -> Iterator[None]:
    """Inside this block, an operation or an accelerated layer is tuned before it runs, unless it has an exact result.

    It applies to all threads, since PyTorch runs backward passes in its own.

    Args:
        budget: The longest, in seconds, that each problem's search goes on trying candidates. By default 30.
    """
    if budget is not None:
        check_budget(budget)
    if budget == 0:  # The server would take it for its default.
        raise InvalidArgumentError("budget is 0; give a number of seconds above 0, or leave the block out")
    tuning_budgets.append(budget)
    try:
        for key, call in list(CALLS.items()):
            if call.declined or (call.launch and call.launch.source != "exact"):
                CALLS.pop(key, None)
        yield
    finally:
        tuning_budgets.remove(budget)


def _tune_unless_exact(line: str, array: Any, budget: float | None) -> None:
    if find_launch(line, array, Wanted.EXACT) is None:
        job = start_tuning([line], array, budget)
        try:
            job.wait()
        except KeyboardInterrupt:
            job.cancel()
            raise
        find_launch(line, array, Wanted.EXACT)  # It replaces an earlier answer in the client's memory.


def order_of(operation: Operation, plan: Plan, launch: Launch) -> Callable[[list[Any]], Sequence[Any]]:
    """Puts the addresses of the arrays and of the output, and then the scalars, in the order of the signature."""
    layouts: dict[str, Layout | None] = {name: layout for name, (_, layout) in plan.tensors.items()}
    positions = [position for position, _ in plan.tensors.values()]
    positions += range(max(positions) + 1, max(positions) + 1 + len(operation.scalars))
    return picker([positions[source] for source in launch._sources(layouts | dict.fromkeys(operation.scalars))])


def _bind(operation: Operation, plan: Plan, arrays: Sequence[Any], out: Any) -> Call:
    allocate = READERS[type(arrays[0])].allocator(arrays[0], plan.output) if out is None else None
    if 0 in plan.output.shape:
        return Call(plan.line, None, allocate=allocate)
    # An empty array has no address by which to tell its GPU.
    placed = [array for array in arrays if READERS[type(array)].address(array)]
    on_gpu = placed[0] if placed else allocate() if allocate else out
    for budget in tuning_budgets[-1:]:
        _tune_unless_exact(plan.line, on_gpu, budget)
    launch = find_launch(plan.line, on_gpu, Wanted.KNOWN_BEST if operation.when in ("tuned", "long") else Wanted.ANY)
    if launch is None:
        return Call(plan.line, None, "it is not tuned, or a library won that this process lacks")
    if operation.when == "long" and (launch.time_us or 0) < _LONG_US:
        return Call(plan.line, None, "it is so short that with gradients, outside a CUDA graph, the host would lag")
    order = pick = order_of(operation, plan, launch)
    if check_scalars := plan.check_scalars:

        def order(values: list[Any]) -> Sequence[Any]:
            check_scalars(tuple(values[-len(operation.scalars) :]))
            return pick(values)

    is_of_one_library = are_of_one_library(arrays if out is None else [*arrays, out])
    return Call(plan.line, launch, "", allocate, order, plan.copies, is_of_one_library)


def bind(operation: Operation, arrays: Sequence[Any], out: Any) -> Call:
    """The call for these arrays, for a caller that keeps it."""
    return _bind(operation, _plan(operation, arrays, out), arrays, out)


def _names(operation: Operation, count: int) -> list[str]:
    """The names by which messages call `count` arrays and the output."""
    return [*[f"operand {i + 1}" for i in range(count - len(operation.tensors))], *operation.tensors, "out"]


def _plan(operation: Operation, arrays: Sequence[Any], out: Any) -> Plan:
    given = [*arrays] if out is None else [*arrays, out]
    names = _names(operation, len(arrays))
    layouts: list[Layout] = []
    for name, array in zip(names, given, strict=False):
        layout = READERS[type(array)].layout(name, array)
        if layout is None:
            raise InvalidArgumentError(f"{name} is a number; pass an array")
        layouts.append(layout)
    common_device(dict(zip(names, layouts, strict=False)))
    addresses = [READERS[type(array)].address(array) for array in given]
    alias = None if out is None or addresses[-1] not in addresses[:-1] else addresses.index(addresses[-1])
    offsets = [address & 15 for address in addresses]
    return plan_of(operation, layouts[: len(arrays)], None if out is None else layouts[-1], offsets, alias)


def prepare(key: Hashable, operation: Operation, arrays: Sequence[Any], out: Any) -> Call:
    """Makes the call that `CALLS` lacks, and enters it under `key`."""
    line = ""
    if observers and operation.when != "always":
        return Call(line, None, "it is being captured")
    try:
        plan = _plan(operation, arrays, out)
        line = plan.line
        call = _bind(operation, plan, arrays, out)
    except Error as error:
        if operation.when == "always":
            raise
        if not isinstance(error, InvalidArgumentError):
            warnings.warn(f"warptune leaves a layer to PyTorch: {error}", RuntimeWarning, stacklevel=1)
        call = Call(line, None, str(error))
    note(line)
    if not observers:
        if len(CALLS) >= _MAX_CALLS:
            CALLS.clear()
        CALLS[key] = call
    return call


def call_for(operation: Operation, arrays: Sequence[Any], out: Any) -> tuple[Call, list[Any]]:
    """The call, and the addresses of the arrays and of `out`."""
    key: Hashable = operation
    addresses = []
    for array in arrays if out is None else (*arrays, out):
        address, layout = READERS[type(array)].read(array)
        addresses.append(address)
        key = key, layout, address % 16
    if out is not None:
        key = key, addresses.index(address)  # Which input it is, if any.
    return CALLS.get(key) or prepare(key, operation, arrays, out), addresses


def run(operation: Operation, arrays: Sequence[Any], scalars: Sequence[float], out: Any) -> Any:
    """Queues an operation, and returns its output. None if it is left to PyTorch."""
    given = [*arrays] if out is None else [*arrays, out]
    leading = 0 if out is None else -1  # The array whose library has the output and the stream.
    if any(READERS[type(array)] is FOREIGN for array in given):
        given = borrow_all(given, _names(operation, len(arrays)), leading, None)
    inputs, written = given[: len(arrays)], None if out is None else given[-1]
    call, values = call_for(operation, inputs, written)
    if call.declined:
        return None
    if not call.is_of_one_library:
        _refuse_gradients(given)
    reader = READERS[type(given[leading])]
    result = call.run(inputs, values, scalars, written, reader, reader.stream(given[leading]) or 0)
    return result if out is None else out


def _refuse_gradients(arrays: Sequence[Any]) -> None:
    torch = sys.modules.get("torch")
    if torch and torch.is_grad_enabled() and any(getattr(array, "requires_grad", False) for array in arrays):
        raise InvalidArgumentError("a tensor requires a gradient, so every array must be PyTorch's; convert the others")


def _copy_inputs(shapes: dict[int, Shape], arrays: Sequence[Any], addresses: list[Any]) -> list[Any]:
    """Makes the copies that a call needs, and puts their addresses in place of the originals'."""
    copies = []
    for position, shape in shapes.items():
        reader = READERS[type(arrays[position])]
        copies.append(reader.dense(arrays[position], shape))
        addresses[position] = reader.address(copies[-1])
    return copies
