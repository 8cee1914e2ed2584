"""Runs an operation on arrays. After the first call with some layouts, that is one look-up and one native call."""

import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ._arrays import FOREIGN, READERS, Layout, are_of_one_library, picker
from ._client import Client, device_of
from ._errors import Error, InvalidArgumentError
from ._foreign import borrow_all
from ._forms import Operation, Shape
from ._launch import Launch, common_device
from ._plans import Plan, plan_of
from ._queueing import queue_in_order, queue_launch

_MAX_CALLS = 1 << 14


@dataclass(frozen=True, slots=True)
class Call:
    """An operation, ready for arrays of certain layouts."""

    line: str
    launch: Launch | None  # None if the output is empty, or the call is left to PyTorch.
    declined: bool = False
    allocate: Any = None
    order: Any = None  # From the arrays' addresses and the scalars to the signature's.
    copies: dict[int, Shape] | None = None
    is_of_one_library: bool = True


CALLS: dict[Hashable, Call] = {}
observers: list[Callable[[str], None]] = []
"""They are told each call's problem. While there is one, only operations that must run do."""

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


def find_launch(line: str, array: Any, tuned_only: bool) -> Launch | None:
    """The answer for the GPU that holds `array`."""
    return default_client()._ask(line, True, device_of(array), tuned_only)


def _bind(operation: Operation, plan: Plan, arrays: Sequence[Any], out: Any) -> Call:
    allocate = READERS[type(arrays[0])].allocator(arrays[0], plan.output) if out is None else None
    if 0 in plan.output.shape:
        return Call(plan.line, None, allocate=allocate)
    # An empty array has no address by which to tell its GPU.
    placed = [array for array in arrays if READERS[type(array)].read(array)[0]]
    witness = placed[0] if placed else allocate() if allocate else out
    launch = find_launch(plan.line, witness, operation.when == "tuned")
    if launch is None:
        return Call(plan.line, None, declined=True)
    layouts: dict[str, Layout | None] = {name: layout for name, (_, layout) in plan.tensors.items()}
    positions = [position for position, _ in plan.tensors.values()]
    positions += range(len(arrays) + 1, len(arrays) + 1 + len(operation.scalars))
    sources = launch._sources(layouts | dict.fromkeys(operation.scalars))
    order = pick = picker([positions[source] for source in sources])
    if check_scalars := plan.check_scalars:

        def order(values: list[Any]) -> Sequence[Any]:
            check_scalars(tuple(values[-len(operation.scalars) :]))
            return pick(values)

    is_of_one_library = are_of_one_library(arrays if out is None else [*arrays, out])
    return Call(plan.line, launch, False, allocate, order, plan.copies, is_of_one_library)


def _names(operation: Operation, count: int) -> list[str]:
    """For messages: those of `count` arrays, and the output's."""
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
    addresses = [int(READERS[type(array)].read(array)[0]) for array in given]
    alias = None if out is None or addresses[-1] not in addresses[:-1] else addresses.index(addresses[-1])
    offsets = [address & 15 for address in addresses]
    return plan_of(operation, layouts[: len(arrays)], None if out is None else layouts[-1], offsets, alias)


def prepare(key: Hashable, fields: tuple[Any, ...], arrays: Sequence[Any], out: Any) -> Call:
    """Makes the call that `CALLS` lacks."""
    operation, line = Operation(*fields), ""
    if observers and operation.when != "always":
        return Call(line, None, declined=True)
    try:
        plan = _plan(operation, arrays, out)
        line = plan.line
        call = _bind(operation, plan, arrays, out)
    except Error as error:
        if operation.when == "always":
            raise
        if not isinstance(error, InvalidArgumentError):
            warnings.warn(f"warptune leaves a layer to PyTorch: {error}", RuntimeWarning, stacklevel=1)
        call = Call(line, None, declined=True)
    for observe in observers:
        observe(line)
    if not observers:
        if len(CALLS) >= _MAX_CALLS:
            CALLS.clear()
        CALLS[key] = call
    return call


def call_for(fields: tuple[Any, ...], arrays: Sequence[Any], out: Any) -> tuple[Call, list[Any]]:
    """The call, and the addresses of the arrays and of `out`."""
    key: list[Hashable] = [fields]
    addresses = []
    for array in arrays if out is None else (*arrays, out):
        address, layout = READERS[type(array)].read(array)
        addresses.append(address)
        key += layout, address % 16
    if out is not None:
        key.append(addresses.index(address))
    return CALLS.get(whole := tuple(key)) or prepare(whole, fields, arrays, out), addresses


def run(fields: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[float], out: Any) -> Any:
    """Queues an operation, and returns its output. None if it is left to PyTorch."""
    result = out
    given = [*arrays] if out is None else [*arrays, out]
    if any(READERS[type(array)] is FOREIGN for array in given):
        given = borrow_all(given, _names(Operation(*fields), len(arrays)), 0 if out is None else -1, None)
        arrays, out = given[: len(arrays)], None if out is None else given[-1]
    call, values = call_for(fields, arrays, out)
    if call.declined:
        return None
    if not call.is_of_one_library:
        _refuse_gradients(given)
    if out is None:
        result = out = call.allocate()
        values.append(READERS[type(out)].read(out)[0])
    else:
        READERS[type(out)].begin_write("out", out)
    if launch := call.launch:
        # Their library frees the copies in the order of its stream.
        copies = copy_inputs(call.copies, arrays, values) if call.copies else []
        ordered, reader = call.order([*values, *scalars]), READERS[type(out)]
        if call.is_of_one_library:
            queue_launch(launch, ordered, reader, out, reader.stream(out) or 0)
        else:
            queue_in_order(launch, ordered, [*arrays, *copies, out], out)
    return result


def _refuse_gradients(arrays: Sequence[Any]) -> None:
    torch = sys.modules.get("torch")
    if torch and torch.is_grad_enabled() and any(getattr(array, "requires_grad", False) for array in arrays):
        raise InvalidArgumentError("a tensor requires a gradient, so every array must be PyTorch's; convert the others")


def copy_inputs(shapes: dict[int, Shape], arrays: Sequence[Any], addresses: list[Any]) -> list[Any]:
    """Makes the copies that a call needs, and puts their addresses in place of the originals'."""
    copies = []
    for position, shape in shapes.items():
        reader = READERS[type(arrays[position])]
        copies.append(reader.dense(arrays[position], shape))
        addresses[position] = reader.read(copies[-1])[0]
    return copies
