"""A linear layer with a packed weight."""

from typing import Any

import torch
from torch import nn

from .._layers import is_under_autocast
from .._operations.gemm import linear
from .._operations.packed import Activations
from .._packed.weight import PackedWeight


class PackedLinear(nn.Linear):
    """`warptune.linear` as a module. It is an `nn.Linear` so that peft adapts it, but its `weight` holds packed words.

    Args:
        weight: What `warptune.pack` returned.
        bias: It becomes a parameter.
        activations: As for `warptune.linear`.
    """

    def __init__(self, weight: PackedWeight, bias: Any = None, activations: Activations = None) -> None:
        nn.Module.__init__(self)
        self._hold(weight, bias, activations)

    def _hold(self, weight: PackedWeight, bias: Any, activations: Activations) -> None:
        self.out_features, self.in_features = weight.shape[-2:]
        self.packing, self.activations = weight.keys, activations
        self.weight = nn.Parameter(weight.words, requires_grad=False)
        self.bias = bias if bias is None or isinstance(bias, nn.Parameter) else nn.Parameter(bias)
        # As an integer it keeps its digits when the model is cast to 16 bits.
        self.register_buffer("scale_bits", None if weight.scale is None else weight.scale.view(torch.int32))
        self.register_buffer("order", weight.order)

    def packed(self) -> PackedWeight:
        scale = None if self.scale_bits is None else self.scale_bits.view(torch.float32)
        return PackedWeight(self.weight, self.packing, scale, self.order)

    def forward(self, input: Any) -> Any:
        if is_under_autocast(input):
            input = input.to(torch.get_autocast_dtype(input.device.type))
        weight = self.packed()
        if not torch.compiler.is_compiling():
            return linear(input, weight, self.bias, activations=self.activations)
        rows = input.reshape(-1, input.size(-1))  # The backend fuses products of matrices.
        output = linear(rows, weight, self.bias, activations=self.activations)
        return output.view(*input.shape[:-1], output.size(-1))

    def reset_parameters(self) -> None:
        """The weight has no initial value but the checkpoint's."""

    def extra_repr(self) -> str:
        return f"{self.packing}, bias={self.bias is not None}"
