"""A linear layer as the `warptune` program reads it, and what can be told of a model's modules and their paths."""

import dataclasses
import re
from typing import Any

import torch
from transformers.activations import ACT2CLS

_ACTIVATIONS = {kind[0] if isinstance(kind, tuple) else kind: name for name, kind in reversed(ACT2CLS.items())}
_ACTIVATIONS[torch.nn.GELU] = "gelu"


@dataclasses.dataclass
class Layer:
    """client/cli/workloads/linear_layer.h describes the fields."""

    name: str
    n: int
    k: int
    parts: list[list[str]]
    has_bias: bool = False
    weights_by_rows: bool = False
    count: int = 1
    activation: str = ""
    experts: int = 0
    experts_per_token: int = 0
    gate: str = ""
    split: str = "unknown"
    heads: int = 0
    key_heads: int = 0
    key_width: int = 0
    is_vision: bool = False

    @property
    def path(self) -> str:
        return self.parts[0][0]


def parent_of(path: str) -> str:
    return path.rpartition(".")[0]


def summary(paths: list[str]) -> str:
    """The paths, with * for each block's number."""
    return ", ".join(dict.fromkeys(re.sub(r"\.\d+(?=\.|$)", ".*", path) for path in paths))


def is_router(module: Any) -> bool:
    weight = getattr(module, "weight", None)
    return re.search(r"Router|Gate$|Gating", type(module).__name__) is not None and getattr(weight, "ndim", 0) == 2


def size_of(module: Any, *names: str) -> int:
    """The first of these attributes that the module has, or 0."""
    return next((size for name in names if isinstance(size := getattr(module, name, None), int)), 0)


def activation_of(module: Any) -> str:
    """The activation among the module's children, as a config.json names it."""
    found = [child for child in module.children() if type(child) in _ACTIVATIONS]
    if len(found) != 1:
        return f"of {type(module).__name__}"
    return "gelu_new" if getattr(found[0], "approximate", "") == "tanh" else str(_ACTIVATIONS[type(found[0])])
