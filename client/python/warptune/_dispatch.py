"""Runs an operation on arrays. After the first call with some layouts, that is one look-up and one native call."""

import operator
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._arrays import READERS, Layout, Reader
from ._client import Client, device_of
from ._errors import Error, InvalidArgumentError
from ._forms import Operation, Shape
from ._launch import Launch, common_device
from ._plans import Plan, plan_of

_MAX_CALLS = 1 << 14


@dataclass(frozen=True, slots=True)
class Call:
    """An operation, ready for arrays of certain layouts."""

    line: str
    launch: Launch | None  # None if the output is empty, or the call is left to PyTorch.
    declined: bool = False
    allocate: Any = None
    order: Any = None  # From the addresses, the scalars, the launch, the stream and 0, to the block's fields.
    copies: dict[int, Shape] | None = None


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
    order = operator.itemgetter(-3, -2, -1, -1, *[positions[source] for source in sources])
    return Call(plan.line, launch, False, allocate, order, plan.copies)


def _plan(operation: Operation, arrays: Sequence[Any], out: Any) -> Plan:
    given = [*arrays] if out is None else [*arrays, out]
    names = [*[f"operand {i + 1}" for i in range(len(arrays) - len(operation.tensors))], *operation.tensors, "out"]
    layouts: list[Layout] = []
    for name, array in zip(names, given, strict=False):
        layout = READERS[type(array)].layout(name, array)
        if layout is None:
            raise InvalidArgumentError(f"{name} is a number; pass an array")
        layouts.append(layout)
    if len({type(READERS[type(array)]) for array in given}) > 1:
        raise InvalidArgumentError("the arrays are of different libraries, and so on different streams; convert them")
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
    call, values = call_for(fields, arrays, out)
    if call.declined:
        return None
    if out is None:
        out = call.allocate()
        values.append(READERS[type(out)].read(out)[0])
    launch, reader = call.launch, READERS[type(out)]
    if launch:
        copies = call.copies and copy_inputs(reader, call.copies, arrays, values)
        values += *scalars, launch._address, reader.stream(out), 0
        if code := launch._run(launch._pack(*call.order(values))):
            raise _native.last_error(code)
        del copies  # Their library frees them in the order of the stream.
    return out


def copy_inputs(reader: Reader, shapes: dict[int, Shape], arrays: Sequence[Any], addresses: list[Any]) -> list[Any]:
    """Makes the copies that a call needs, and puts their addresses in place of the originals'."""
    copies = [reader.dense(arrays[position], shape) for position, shape in shapes.items()]
    for position, copy in zip(shapes, copies, strict=True):
        addresses[position] = reader.read(copy)[0]
    return copies
