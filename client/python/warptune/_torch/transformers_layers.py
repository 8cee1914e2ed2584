"""The accelerated form of transformers' `Conv1D`, which is GPT-2's linear layer. Importing this registers it."""

from typing import Any

import torch
from transformers import pytorch_utils

from .._layers import linear_of_gpt2, parameters_of
from .._stock_code import is_patched, watch
from .layer_calls import run_layer
from .layers import StandIn
from .shortcuts import repeat

watch(pytorch_utils.Conv1D, (torch, "addmm"))


class Conv1D(pytorch_utils.Conv1D, metaclass=StandIn):
    """Its weight is (inputs, outputs)."""

    def forward(self, x: Any) -> Any:
        if (output := repeat(self, x)) is not None:
            return output
        if is_patched("Conv1D"):
            return pytorch_utils.Conv1D.forward(self, x)
        weight, bias = parameters_of(self)
        output = run_layer(self, "matmul", x, weight, bias, None)
        return linear_of_gpt2(x, weight, bias) if output is None else output
