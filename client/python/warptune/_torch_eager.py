"""The operations on PyTorch's tensors where nothing is watching: launched directly."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _dispatch
from ._arrays import READERS
from ._dispatch import CALLS
from ._queueing import queue_launch
from ._torch_ops import PLAIN, run_watched

_is_grad_enabled = torch.is_grad_enabled
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing
_READER: Any = READERS[torch.Tensor]


def run_eagerly(fields: tuple[Any, ...], tensors: Sequence[Any], scalars: Sequence[float], out: Any) -> Any:
    """`_dispatch.run`, unrolled for PyTorch, whose dispatcher would cost several times what a launch does."""
    if _dispatch_modes() or _is_transformed() or _is_traced() or forward_ad._current_level >= 0:
        return run_watched(fields, tensors, scalars, out)
    key: list[Any] = [fields]
    values = []
    for tensor in tensors if out is None else (*tensors, out):
        if type(tensor) not in PLAIN or tensor.is_neg() or (tensor.requires_grad and _is_grad_enabled()):
            is_pytorchs = all(isinstance(each, torch.Tensor | None) for each in (*tensors, out))
            return (run_watched if is_pytorchs else _dispatch.run)(fields, tensors, scalars, out)
        try:
            address, device = tensor.data_ptr(), tensor.get_device()
            key += tensor.dtype, tensor.shape, tensor.stride(), device, address & 15
        except RuntimeError:  # It is sparse or nested.
            return run_watched(fields, tensors, scalars, out)
        values.append(address)
    if out is not None:
        key.append(values.index(address))
    call = CALLS.get(whole := tuple(key))
    if call is None:
        if tensor.is_meta:
            return run_watched(fields, tensors, scalars, out)
        call = _dispatch.prepare(whole, fields, tensors, out)
    if call.declined:
        return None
    if out is None:
        out = call.allocate()
        values.append(out.data_ptr())
    else:
        _READER.begin_write("out", out)
    if launch := call.launch:
        held = call.copies and _dispatch.copy_inputs(call.copies, tensors, values)
        values += scalars
        queue_launch(launch, call.order(values), _READER, out, _READER._stream_of(device))
        del held
    return out
