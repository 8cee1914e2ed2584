"""Tells whether a program has replaced the code of a layer, as LoRA loaders and seamless tiling do.

A kernel computes what the library's own code does, so such a layer must run the replacement instead.
"""

import types
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

_CODE: dict[str, list[tuple[Any, str, Any]]] = {}
"""By a class's name, the functions that a call runs: where each is looked up, its name, and the stock function."""


def _stock(owner: Any, name: str, package: str) -> Any:
    """None if it is replaced already. A wrapper can copy a function's name and module, but not its globals."""
    function = getattr(owner, name)
    if isinstance(function, types.BuiltinFunctionType):
        return function
    return function if getattr(function, "__globals__", {}).get("__name__", "").startswith(f"{package}.") else None


def watch(kind: type, *called: tuple[Any, str]) -> None:
    """Notes the class's `forward`, and the functions that it calls."""
    package = kind.__module__.partition(".")[0]
    _CODE[kind.__name__] = [(*each, _stock(*each, package)) for each in ((kind, "forward"), *called)]


def watch_stand_in(kind: type, original: type) -> None:
    """Also notes those methods on a subclass, which a program reaches as `type(layer)`."""
    code = _CODE[original.__name__]
    code += [(kind, name, getattr(kind, name)) for owner, name, _ in code if owner is original]


def stock_code_of(kind: str) -> Sequence[tuple[Any, str, Any]]:
    """What `is_patched` compares."""
    return _CODE[kind]


def is_patched(kind: str) -> bool:
    """Whether code that all layers of the watched class of this name run has been replaced."""
    for owner, name, stock in _CODE[kind]:  # noqa: SIM110 (a generator would slow each call of a layer)
        if getattr(owner, name) is not stock:
            return True
    return False


watch(nn.Linear, (functional, "linear"))
watch(nn.Conv1d, (nn.Conv1d, "_conv_forward"), (functional, "conv1d"))
watch(nn.Conv2d, (nn.Conv2d, "_conv_forward"), (functional, "conv2d"))
watch(nn.Conv3d, (nn.Conv3d, "_conv_forward"), (functional, "conv3d"))
watch(nn.Sequential)
watch(nn.Identity)
watch(nn.ReLU, (functional, "relu"))
watch(nn.ReLU6, (functional, "hardtanh"))
watch(nn.SiLU, (functional, "silu"))
watch(nn.GELU, (functional, "gelu"))
watch(nn.Sigmoid, (torch, "sigmoid"))
watch(nn.Tanh, (torch, "tanh"))
