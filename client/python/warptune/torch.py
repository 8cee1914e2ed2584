"""Runs a PyTorch model's matrix products and convolutions on tuned kernels. Importing it registers the backend.

model = torch.compile(model, backend="warptune")  # Or, with no compiler: warptune.torch.accelerate(model)
print(warptune.torch.report())
"""

import importlib
from typing import Literal

import torch._dynamo

from ._after_import import after_import
from ._errors import InvalidArgumentError
from ._torch.backend import compile_graph
from ._torch.layers import Conv1d, Conv2d, Conv3d, Linear, Sequential, accelerate, restore
from ._torch.packed_linear import PackedLinear
from ._torch.report import Report, Row, report, routes

__all__ = ["PackedLinear", "Report", "Row", "accelerate", "pack_on_load", "report", "restore", "routes"]
__all__ += ["Conv1d", "Conv2d", "Conv3d", "Linear", "Sequential"]  # A pickled model may name them here.


def pack_on_load(activations: Literal["e4m3"] | None = None) -> None:
    """From now on, transformers' `from_pretrained` loads a quantized checkpoint's layers as `PackedLinear`.

    Args:
        activations: As for `warptune.linear`, in the layers whose weights allow it.
    """
    if activations not in (None, "e4m3"):
        raise InvalidArgumentError(f"activations is {activations!r}; it must be 'e4m3' or None")
    from ._torch.quantizer import take_over

    take_over(activations)


after_import(
    "transformers.integrations.moe", lambda: importlib.import_module("._torch.transformers_experts", __package__)
)
if "warptune" not in torch._dynamo.list_backends():  # An installed package has an entry point for it.
    torch._dynamo.register_backend(compile_graph, "warptune")
