"""What a compiled graph calls. It goes straight to the launcher, past PyTorch's dispatcher."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import torch

from ... import _dispatch
from ..._arrays import READERS
from ..._arrays.layout import Layout, layout_of, span_of
from ..._dispatch import CALLS, Call
from ..._layers import math_of
from ..._operation import Operation, parse_operation
from ..._queueing import queue_launch
from .ladder import Ladder

_READER: Any = READERS[torch.Tensor]
_address_of = torch.Tensor.data_ptr


def _aligned(tensor: Any) -> Any:
    if tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.as_strided([span_of(layout_of(tensor))], [1]).clone().as_strided(tensor.shape, tensor.stride())


def _readable(tensor: Any) -> Any:
    return tensor.view(torch.int8) if tensor.dtype == torch.bool else tensor


def _prepare(key: Any, text: str, math: str | None, tensors: Sequence[Any], out: Any) -> Call:
    """Derives the problem from the real tensors, so that nothing rests on the layouts that Inductor promised."""
    call = _dispatch.bind(parse_operation(text)._replace(math=math), [*map(_readable, tensors)], out)
    assert not call.copies
    CALLS[key] = dataclasses.replace(call, line="")  # It is not one of the eager calls that a report lists.
    return call


def run_product(*arguments: Any, out: Any) -> None:
    """Takes the tensors, then the three constants of `constants_of`."""
    *tensors, site, text, kind = arguments
    addresses = [*map(_address_of, tensors)]
    for address in addresses:
        if address & 15:  # Inductor aligns the inputs that were aligned when it traced them, but not all else.
            return run_product(*map(_aligned, tensors), site, text, kind, out=out)
    # Like ATen's products, it follows the precision that PyTorch is set to now.
    math, device = math_of(kind, torch.float32) if kind else None, out.get_device()
    key = site, math, device
    call = CALLS.get(key) or _prepare(key, text, math, tensors, out)
    addresses.append(_address_of(out))
    assert call.launch
    queue_launch(call.launch, call.order(addresses), _READER, out, _READER._stream_of(device))


@dataclasses.dataclass(frozen=True, slots=True)
class _DynamicCall(Call):
    ladder: Ladder | None = None


def _prepare_ladder(key: Any, operation: Operation, tensors: Sequence[Any], with_rows: str, most_rows: int) -> Call:
    """`tensors` ends with the output, and has at least one row."""
    out, layouts = tensors[-1], [layout_of(_readable(tensor)) for tensor in tensors]
    ladder = Ladder(operation, layouts, [int(position) for position in with_rows.split()], most_rows, out)
    for rung in ladder.rungs:  # A kernel is loaded at its first launch, which a later call must not wait for.
        addresses = rung.order([*map(_address_of, tensors)])
        queue_launch(rung.launch._with_rows(1), addresses, _READER, out, _READER._stream_of(out.get_device()))
    CALLS[key] = call = _DynamicCall("", None, ladder=ladder)
    return call


def run_dynamic_product(*arguments: Any, out: Any) -> None:
    """`run_product` for any number of rows. After its constants come the positions of the tensors that have the rows,
    as words, and the most rows that there can be.
    """
    *tensors, site, text, kind, with_rows, most_rows = arguments
    addresses, rows = [*map(_address_of, tensors)], out.size(0)
    if rows == 0:
        return None
    for address in addresses:
        if address & 15:
            return run_dynamic_product(*map(_aligned, tensors), *arguments[len(tensors) :], out=out)
    math, device = math_of(kind, torch.float32) if kind else None, out.get_device()
    key = site, math, device, most_rows
    call: Any = CALLS.get(key)
    if call is None:
        call = _prepare_ladder(key, parse_operation(text)._replace(math=math), [*tensors, out], with_rows, most_rows)
    addresses.append(_address_of(out))
    for launch, values in call.ladder.launches(rows, addresses):
        queue_launch(launch, values, _READER, out, _READER._stream_of(device))
    return None


def constants_of(operation: Operation, layouts: Sequence[Layout], dtype: Any) -> tuple[str, str, str]:
    """A name for the calls with these layouts, the output's last; the operation; and its kind if `dtype` is f32."""
    site = hashlib.sha256(repr((operation, layouts)).encode()).hexdigest()[:32]
    return site, repr(operation), operation.kind if dtype == torch.float32 else ""
