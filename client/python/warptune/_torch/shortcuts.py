"""Repeats a layer's last call, if its tensors are laid out as they were then.

A decoding model or a small training step is limited by the host, so each check in Python slows the whole step.
PyTorch's own guard compares the tensors' classes, types, devices, sizes, strides and dispatch keys in one native call.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from .._arrays import READERS
from .._dispatch import CALLS, Call, observers
from .._layers import math_of

_MOST_LAYERS = 1 << 14
_READER: Any = READERS[torch.Tensor]
_is_grad_enabled = torch.is_grad_enabled
_function_modes = torch._C._len_torch_function_stack

MISSED = object()


def is_in_function_mode() -> bool:
    """Such a mode knows only PyTorch's own functions, and may change them. That of a default device does not count."""
    return _function_modes() > 0 and any(type(mode) is not DeviceContext for mode in _get_current_function_mode_stack())


class Shortcut:
    """It is also its call's key in `CALLS`, and so ends whenever that call does.

    Args:
        kind: Of the layer's operation.
        conditions: All else that decided the call, but for the tensors, the precision and whether gradients are on.
        tensors: As the layer got them.
    """

    __slots__ = "_conditions", "_device", "_grad_mode", "_is_f32", "_kind", "_matches", "_math"

    def __init__(self, kind: str, conditions: Hashable, tensors: Sequence[Any]) -> None:
        guards = torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        self._matches, self._device, self._grad_mode = guards.check, tensors[0].get_device(), _is_grad_enabled()
        self._kind, self._conditions = kind, conditions
        self._is_f32, self._math = tensors[0].dtype == torch.float32, math_of(kind, torch.float32)

    def run(self, conditions: Hashable, tensors: Sequence[Any]) -> Any:
        """The output, None if the call is left to PyTorch, or MISSED if it is another call."""
        call = CALLS.get(self)
        if (
            call is None
            or self._conditions != conditions
            or not self._matches(*tensors)  # The dispatch keys also tell of autocast, dispatch modes and transforms.
            or self._grad_mode != _is_grad_enabled()
            or (self._is_f32 and self._math != math_of(self._kind, torch.float32))
        ):
            return MISSED
        if call.declined:
            return None
        addresses = [*map(_READER.address, tensors)]
        if (
            (addresses[0] | addresses[1] | addresses[-1]) & 15
            or is_in_function_mode()
            or forward_ad._current_level >= 0
        ):
            return MISSED
        return call.run(tensors, addresses, (), None, _READER, _READER._stream_of(self._device))


SHORTCUTS: dict[tuple[int, str | None], Shortcut] = {}
"""By the layer's id and the epilogue. A shortcut checks all else, so another layer may get that id."""


def remember(key: tuple[int, str | None], kind: str, conditions: Hashable, tensors: Sequence[Any], call: Call) -> None:
    """The call must be declined, or take these very tensors and need no gradient."""
    if observers or any(tensor.data_ptr() & 15 for tensor in tensors):
        return
    if len(SHORTCUTS) >= _MOST_LAYERS:
        SHORTCUTS.clear()
    CALLS.pop(SHORTCUTS.get(key), None)
    shortcut = SHORTCUTS[key] = Shortcut(kind, conditions, tensors)
    CALLS[shortcut] = call
