"""What a compiled graph calls. It goes straight to the launcher, past PyTorch's dispatcher."""

import dataclasses
import secrets
from collections.abc import Sequence
from typing import Any

import torch

from ... import _dispatch
from ..._arrays import READERS
from ..._arrays.layout import layout_of, span_of
from ..._dispatch import CALLS, Call
from ..._layers import math_of
from ..._operation import Operation, parse_operation
from ..._queueing import queue_launch

_READER: Any = READERS[torch.Tensor]
_address_of = torch.Tensor.data_ptr


def _aligned(tensor: Any) -> Any:
    if tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.as_strided([span_of(layout_of(tensor))], [1]).clone().as_strided(tensor.shape, tensor.stride())


def _prepare(key: Any, text: str, math: str | None, tensors: Sequence[Any], out: Any) -> Call:
    """Derives the problem from the real tensors, so that nothing rests on the layouts that Inductor promised."""
    readable = [tensor.view(torch.int8) if tensor.dtype == torch.bool else tensor for tensor in tensors]
    call = _dispatch.bind(parse_operation(text)._replace(math=math), readable, out)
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


def constants_of(operation: Operation, dtype: Any) -> tuple[str, str, str]:
    """A name for one new call site, whose layouts never change; the operation; and its kind if `dtype` is f32."""
    return secrets.token_hex(8), repr(operation), operation.kind if dtype == torch.float32 else ""
