"""The accelerated form of transformers' `Conv1D`, which is GPT-2's linear layer. Importing this registers it."""

from typing import Any

from transformers import pytorch_utils

from .layer_calls import run_layer
from .layers import StandIn


class Conv1D(pytorch_utils.Conv1D, metaclass=StandIn):
    """Its weight is (inputs, outputs)."""

    def forward(self, x: Any) -> Any:
        output = run_layer(self, "matmul", x, None)
        return super().forward(x) if output is None else output
