"""Launches an operation on PyTorch's tensors directly, unless autograd, a tracer or a transform must see it."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _dispatch
from .._arrays import READERS
from .._dispatch import CALLS, Call
from .._layers import PLAIN
from .._operation import Operation
from .custom_ops import run_watched

_is_grad_enabled = torch.is_grad_enabled
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing
_READER: Any = READERS[torch.Tensor]


def run_eagerly(
    operation: Operation, tensors: Sequence[Any], scalars: Sequence[float], out: Any, made: list[Call] | None = None
) -> Any:
    """Like `_dispatch.run`. It reads the tensors inline, because a call of their reader for each would be slower.

    A direct call is appended to `made`.
    """
    if _dispatch_modes() or _is_transformed() or _is_traced() or forward_ad._current_level >= 0:
        return run_watched(operation, tensors, scalars, out)
    key: Hashable = operation  # To nest tuples is faster than to join them.
    values = []
    for tensor in tensors if out is None else (*tensors, out):
        if type(tensor) not in PLAIN or tensor.is_neg() or (tensor.requires_grad and _is_grad_enabled()):
            is_pytorchs = all(isinstance(each, torch.Tensor | None) for each in (*tensors, out))
            return (run_watched if is_pytorchs else _dispatch.run)(operation, tensors, scalars, out)
        try:
            address, device = tensor.data_ptr(), tensor.get_device()
            key = key, tensor.dtype, tensor.shape, tensor.stride(), device, address & 15
        except RuntimeError:  # It is sparse or nested.
            return run_watched(operation, tensors, scalars, out)
        # Autograd makes such tensors, and the dispatcher gives them memory.
        if not address and tensor._is_zerotensor():
            return run_watched(operation, tensors, scalars, out)
        values.append(address)
    if out is not None:
        key = key, values.index(address)  # Which input it is, if any.
    call = CALLS.get(key)
    if call is None:
        if tensor.is_meta:
            return run_watched(operation, tensors, scalars, out)
        call = _dispatch.prepare(key, operation, tensors, out)
    if made is not None:
        made.append(call)
    return None if call.declined else call.run(tensors, values, scalars, out, _READER, _READER._stream_of(device))
