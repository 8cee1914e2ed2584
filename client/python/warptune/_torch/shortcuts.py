"""Repeats a layer's last call in native code, if nothing that decided it has changed.

A decoding model or a small training step is limited by the host, so each check in Python slows the whole step. This
module lists the conditions of a call, and client/library/shortcuts.cc checks them. PyTorch's own guard compares the
tensors' classes, types, devices, sizes, strides and dispatch keys, which also tell of dispatch modes and transforms.
"""

import copy
import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import functional
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from .. import _native
from .._arrays import READERS
from .._dispatch import CALLS, Call, observers
from .._errors import FailedPreconditionError
from .._layers import linear_of_gpt2
from .._stock_code import stock_code_of

_MOST_SHORTCUTS = 1 << 14
_READER: Any = READERS[torch.Tensor]
_function_modes = torch._C._len_torch_function_stack
_NAMES = "is_nested", "_parameters", "weight", "bias"
_GEOMETRY = "stride", "padding", "dilation", "groups"
_OVERRIDES = "weight", "bias", "_conv_forward"

Probe = tuple[Callable[..., Hashable], tuple[Any, ...]]
"""A function and its arguments, which must keep giving the same result."""

UNFUSED = object()
"""What a shortcut with an epilogue gives if the layer and its activation must run apart."""


class _Shortcut(NamedTuple):
    run: Callable[[Any, Any], Any]
    guard: Callable[..., bool]
    call: Call
    token: object  # The call's key in `CALLS`, so that the shortcut ends whenever that call does.


# By the layer's id and the epilogue. A shortcut checks all else, so another layer may get that id.
_OF_LAYERS: dict[tuple[int, str | None], Callable[[Any, Any], Any]] = {}
# Layers that make the same call share a shortcut, which then stays in the CPU's caches.
_SHARED: dict[Hashable, _Shortcut] = {}
# A key in `CALLS`. Once that is cleared, the shortcuts have ended and must let go of their launches.
_IS_CURRENT = object()


def is_in_function_mode() -> bool:
    """Such a mode knows only PyTorch's own functions, and may change them. That of a default device does not count."""
    return _function_modes() > 0 and any(type(mode) is not DeviceContext for mode in _get_current_function_mode_stack())


def repeat(layer: Any, x: Any, epilogue: str | None = None) -> Any:
    """The layer's output, from warptune or from PyTorch as the last time. None if this is another call."""
    if is_dynamo_compiling():
        return None
    shortcut = _OF_LAYERS.get((id(layer), epilogue))
    return shortcut and shortcut(layer, x)


def _launcher(call: Call, tensors: Sequence[Any]) -> Callable[..., Any]:
    launch, count, device = call.launch, len(tensors), tensors[0].get_device()
    if launch and not launch.workspace_bytes and not call.copies:
        order = tuple(call.order([*range(count + 1)]))
        assert len(order) == count + 1
        state = _READER.address, call.allocate, _READER._stream_of, device, launch._run, launch._address, order
        return _native.python_function("launch", (*state, count > 2, launch))

    def run(*given: Any) -> Any:
        addresses = [*map(_READER.address, given[:count])]
        if (addresses[0] | addresses[1] | addresses[-1]) & 15:
            return None
        return call.run(given[:count], addresses, (), None, _READER, _READER._stream_of(device))

    return run


def _in_pytorch(layer: Any, kind: str, epilogue: str | None) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The function that runs a declined call, and its arguments after the input, the weight and the bias."""
    if epilogue:
        return lambda *_: UNFUSED, ()
    if kind == "conv":
        geometry = tuple(copy.copy(getattr(layer, name)) for name in _GEOMETRY)
        return getattr(functional, f"conv{layer.weight.dim() - 2}d"), geometry
    return functional.linear if kind == "linear" else linear_of_gpt2, ()


def _settings_of(layer: Any, kind: str) -> tuple[Any, ...]:
    """Each name, whether the layer has it, and a copy of its value, which may be a list."""
    members = vars(layer)
    names = "_warptune_when", *_OVERRIDES, *((*_GEOMETRY, "padding_mode") if kind == "conv" else ())
    return tuple(each for name in names for each in (name, name in members, copy.copy(members.get(name))))


def _has_plain_parameters(layer: Any, tensors: Sequence[Any]) -> bool:
    """Pruning and parametrizations compute the weight anew for each call, which a shortcut would not."""
    own, given = layer._parameters, zip(("weight", "bias"), (*tensors[1:], None), strict=False)
    if type(own) not in (dict, OrderedDict) or not vars(layer).keys().isdisjoint(_OVERRIDES):
        return False
    return all(name in own and own[name] is tensor for name, tensor in given)


def _new_shortcut(
    layer: Any, kind: str, epilogue: str | None, tensors: Sequence[Any], results: Sequence[Any], call: Call
) -> _Shortcut:
    guard = torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
    settings, token = _settings_of(layer, kind), object()
    attributes = [*stock_code_of(layer._stands_for.__name__)]
    if kind == "conv":  # The layer may have been given a subclass.
        attributes.append((type(layer), "_conv_forward", layer._stands_for._conv_forward))
    results = [*results, (CALLS.__contains__, (token,), True)]
    if call.declined:
        action, extras = _in_pytorch(layer, kind, epilogue)
    else:
        action, extras = _launcher(call, tensors), ()
        attributes.append((forward_ad, "_current_level", -1))
        results.append((is_in_function_mode, (), False) if _function_modes() else (_function_modes, (), 0))
    triples = tuple(itertools.chain(*attributes)), tuple(itertools.chain(*results))
    types = type(layer), type(tensors[0]), type(layer._parameters)
    state = *types, _NAMES, settings, *triples, len(tensors) > 2, guard, action, extras
    return _Shortcut(_native.python_function("shortcut", state), guard, call, token)


def remember(
    layer: Any, kind: str, epilogue: str | None, tensors: Sequence[Any], probes: Sequence[Probe], call: Call
) -> None:
    """Makes a call the layer's shortcut.

    Args:
        layer: An accelerated one.
        kind: Of its operation.
        epilogue: That of the activation which is fused into it.
        tensors: As the layer got them.
        probes: What else decided the call.
        call: It must be declined, or take these very tensors and need no gradient.
    """
    if observers or any(tensor.data_ptr() & 15 for tensor in tensors) or not _has_plain_parameters(layer, tensors):
        return
    if _IS_CURRENT not in CALLS or max(len(_OF_LAYERS), len(_SHARED)) >= _MOST_SHORTCUTS:
        _OF_LAYERS.clear()
        _SHARED.clear()
        CALLS[_IS_CURRENT] = Call("", None)
    results = tuple((function, arguments, function(*arguments)) for function, arguments in probes)
    flags = tuple((type(tensor), tensor.requires_grad, tensor.is_inference()) for tensor in tensors)
    modes = bool(_function_modes()), torch.is_inference_mode_enabled()
    key = id(type(layer)), id(call), epilogue, repr(_settings_of(layer, kind)), results, flags, modes
    known = _SHARED.get(key)
    if not (known and known.token in CALLS and known.guard(*tensors)):
        CALLS.pop(known and known.token, None)
        try:
            known = _SHARED[key] = _new_shortcut(layer, kind, epilogue, tensors, results, call)
        except FailedPreconditionError:  # The library is missing, as the call's warning has said.
            return
        CALLS[known.token] = call
    _OF_LAYERS[id(layer), epilogue] = known.run
