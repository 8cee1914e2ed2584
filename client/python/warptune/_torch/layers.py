"""`accelerate`, and the classes that it gives to a model's layers."""

# mypy: allow-incomplete-defs, allow-untyped-defs

import sys
import types
from typing import Any, TypeVar

import torch
from torch import nn
from torch.jit import is_scripting
from torch.nn import functional

from .._layers import FUSED_INTO, is_fusable, parameters_of, runs_of
from .._stock_code import is_patched, watch_stand_in
from .layer_calls import run_layer
from .shortcuts import UNFUSED, repeat

Model = TypeVar("Model", bound=nn.Module)

ACCELERATED: dict[type, type] = {}
"""The class that stands in for each of PyTorch's."""


class StandIn(type):
    """Makes a class equal to the one that it stands in for. Quantization and `fuse_modules` look layers up by type."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> "StandIn":
        is_direct = not any(isinstance(base, StandIn) for base in bases)  # Others may derive from it.
        # A layer that is made from this class, as peft makes them, runs on PyTorch until it is accelerated.
        added = {"_equal_to": bases[0] if is_direct else None, "_warptune_when": None}
        added |= {"_stands_for": bases[0]} if is_direct else {}
        return super().__new__(cls, name, bases, members | added)

    def __init__(cls, *definition: Any) -> None:
        super().__init__(*definition)
        if original := cls.original():
            ACCELERATED[original] = cls
            watch_stand_in(cls, original)

    def original(cls) -> type | None:
        found: type | None = vars(cls)["_equal_to"]
        return found

    def __eq__(cls, other: object) -> bool:
        return other is cls or (other is not None and other is cls.original())

    def __hash__(cls) -> int:
        return type.__hash__(cls.original() or cls)


# TorchScript compiles these methods without their branches for warptune.


class Linear(nn.Linear, metaclass=StandIn):
    """An accelerated `torch.nn.Linear`."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not is_scripting():
            output = repeat(self, input)
            if output is not None:
                return output
            if is_patched("Linear"):
                return nn.Linear.forward(self, input)
            weight, bias = parameters_of(self)
            output = run_layer(self, "linear", input, weight, bias, None)
            return functional.linear(input, weight, bias) if output is None else output
        return functional.linear(input, self.weight, self.bias)


def forward(self: nn.Module, input: torch.Tensor) -> torch.Tensor:
    """The method of the three convolutions. A bound method is pickled by its function's name."""
    if not is_scripting():
        output = repeat(self, input)
        if output is not None:
            return output
        kind = self._stands_for
        has_its_own = "_conv_forward" in self.__dict__ or type(self)._conv_forward is not kind._conv_forward
        if has_its_own or is_patched(kind.__name__):
            return kind.forward(self, input)
        weight, bias = parameters_of(self)
        output = run_layer(self, "conv", input, weight, bias, None)
        return self._conv_forward(input, weight, bias) if output is None else output
    return self._conv_forward(input, self.weight, self.bias)


def _set_attribute(self: nn.Module, name: str, value: Any) -> None:
    """Quantization begins by setting `qconfig`, and in the end takes only PyTorch's very class of convolution."""
    nn.Module.__setattr__(self, name, value)
    if name == "qconfig" and value is not None:
        restore(self)


class Conv1d(nn.Conv1d, metaclass=StandIn):
    """An accelerated `torch.nn.Conv1d`."""

    forward, __setattr__ = forward, _set_attribute


class Conv2d(nn.Conv2d, metaclass=StandIn):
    """An accelerated `torch.nn.Conv2d`."""

    forward, __setattr__ = forward, _set_attribute


class Conv3d(nn.Conv3d, metaclass=StandIn):
    """An accelerated `torch.nn.Conv3d`."""

    forward, __setattr__ = forward, _set_attribute


class Sequential(nn.Sequential, metaclass=StandIn):
    """A `torch.nn.Sequential` in which a layer and the activation after it are one kernel."""

    def forward(self, input: torch.Tensor):  # TorchScript must infer what the last member returns.
        if not is_scripting():
            return _run_sequence(self, input)
        for member in self:
            input = member(input)
        return input


def _run_sequence(sequence: Any, input: Any) -> Any:
    if is_patched("Sequential"):  # As it is while `capture` runs.
        return nn.Sequential.forward(sequence, input)
    for members, epilogue in runs_of(sequence):
        first, output = members[0], None
        if epilogue is not None and isinstance(first, (Linear, Conv1d, Conv2d, Conv3d)):
            output = repeat(first, input, epilogue)
            if output is None and is_fusable(first, input):
                kind = "linear" if isinstance(first, nn.Linear) else "conv"
                output = run_layer(first, kind, input, *parameters_of(first), epilogue)
        if output is not None and output is not UNFUSED:
            input = output
            continue
        for member in members:
            input = member(input)
    return input


def _set_class(module: Any, kind: type) -> None:
    """The hooks of a `device_map` keep the layer's bound `forward`, which must follow."""
    for name in "forward", "_old_forward":
        if getattr(vars(module).get(name), "__func__", None) is type(module).forward:
            vars(module)[name] = types.MethodType(kind.forward, module)  # type: ignore[attr-defined]
    module.__class__ = kind


def accelerate(model: Model, *, untuned: bool = False) -> Model:
    """Routes a model's linear and convolution layers through warptune, in place, and returns the model.

    Its parameters, hooks and `state_dict` stay as they are. Each call whose problem has been tuned for this GPU runs
    the winner, and any other is left to PyTorch: `report` tells which. In inference, an activation that follows a
    layer in a `Sequential` is fused into it.

    Args:
        model: Any module. Subclasses of the layers are left alone.
        untuned: Also route problems that have not been tuned. They may run slower than in PyTorch.
    """
    if "transformers.pytorch_utils" in sys.modules:
        from . import transformers_layers  # noqa: F401
    for module in model.modules():
        kind = ACCELERATED.get(type(module))
        if kind is Sequential:
            if any(type(member) in FUSED_INTO for member in module):
                _set_class(module, kind)
        elif kind is not None:
            _set_class(module, kind)
            module._warptune_when = "possible" if untuned else "tuned"
    return model


def restore(model: Model) -> Model:
    """Undoes `accelerate`, in place, and returns the model."""
    for module in model.modules():
        kind = type(module)
        if isinstance(kind, StandIn) and (original := kind.original()):
            _set_class(module, original)
            vars(module).pop("_warptune_when", None)
        elif "_warptune_when" in vars(module):  # A parametrization has given it a class of its own.
            module._warptune_when = None
    return model
